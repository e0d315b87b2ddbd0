import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';

/** Options of `waitFor`. */
export interface WaitOptions {
  /** How long to keep trying. Default: 20 seconds. */
  readonly timeoutMs?: number;
  /** The pause between two reads. Default: 10 ms at first, growing to 200 ms. */
  readonly intervalMs?: number;
  /** What is awaited, in words that complete "waiting for ...". */
  readonly description?: string;
}

type Truthy<T> = Exclude<T, false | 0 | 0n | '' | null | undefined>;
type Attempt<T> = { readonly value: T; readonly accepted: boolean } | { readonly error: unknown };

/**
 * Reads again and again until the value is accepted (by default: until it is truthy), and returns that value.
 * An error from `read` or `accept` counts as "not yet". On timeout, the error says what was last seen.
 *
 * @example
 * const phase = await waitFor(
 *   () => cluster.kubectl('get', 'site', 'blog', '-o', 'jsonpath={.status.phase}'),
 *   phase => phase === 'Ready',
 * );
 */
export function waitFor<T>(
  read: () => T | PromiseLike<T>,
  accept?: undefined,
  options?: WaitOptions,
): Promise<Truthy<T>>;
export function waitFor<T, U extends T>(
  read: () => T | PromiseLike<T>,
  accept: (value: T) => value is U,
  options?: WaitOptions,
): Promise<U>;
export function waitFor<T>(
  read: () => T | PromiseLike<T>,
  accept: (value: T) => unknown,
  options?: WaitOptions,
): Promise<T>;
export async function waitFor<T>(
  read: () => T | PromiseLike<T>,
  accept: (value: T) => unknown = Boolean,
  { timeoutMs = 20_000, intervalMs, description = 'a condition' }: WaitOptions = {},
): Promise<T> {
  const finished = new AbortController();
  const timeUp = sleep(timeoutMs, undefined, { signal: finished.signal }).catch(() => undefined);
  let last: Attempt<T> | undefined;
  try {
    for (let pauseMs = 10; ; pauseMs = Math.min(pauseMs * 1.5, 200)) {
      // Racing the read keeps the time limit even when a read never settles.
      const current = await Promise.race([timeUp, attempt(read, accept)]);
      if (!current) break;
      if ('value' in current && current.accepted) return current.value;
      last = current;
      if (!(await Promise.race([timeUp, sleep(intervalMs ?? pauseMs, true, { signal: finished.signal })]))) break;
    }
  } finally {
    finished.abort();
  }
  throw new Error(
    `Timed out after ${timeoutMs} ms waiting for ${description}. ${describe(last)}`,
    last && 'error' in last ? { cause: last.error } : undefined,
  );
}

async function attempt<T>(read: () => T | PromiseLike<T>, accept: (value: T) => unknown): Promise<Attempt<T>> {
  try {
    const value = await read();
    return { value, accepted: Boolean(await accept(value)) };
  } catch (error) {
    return { error };
  }
}

function describe(last: Attempt<unknown> | undefined): string {
  if (!last) return 'The first read never finished.';
  if ('value' in last) return `Last value: ${inspect(last.value, { depth: 6, maxArrayLength: 20 })}`;
  return `Last error: ${last.error instanceof Error ? last.error.message : inspect(last.error)}`;
}
