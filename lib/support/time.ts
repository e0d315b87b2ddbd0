import { MAX_DELAY_MS } from './arguments.js';

export interface Backoff {
  initialMs: number;
  maxMs: number;
  factor: number;
}

const RECONNECT: Backoff = { initialMs: 200, maxMs: 10_000, factor: 2 };

/** The wait after the given number of failures in a row, with up to a fifth of jitter. */
export function backoffMs(failures: number, { initialMs, maxMs, factor }: Backoff = RECONNECT): number {
  const grown = initialMs * factor ** Math.min(failures - 1, 100);
  return Math.min(grown * (1 + Math.random() / 5), maxMs, MAX_DELAY_MS);
}

type Signals = (AbortSignal | undefined)[];

/** Resolves after `ms`, or as soon as a signal aborts. It never rejects. */
export function sleep(ms: number, ...signals: Signals): Promise<void> {
  return waitAtMost(undefined, ms, ...signals);
}

/** Resolves when `work` settles, `ms` have passed or a signal aborts, whichever is first. */
export function waitAtMost(work: Promise<unknown> | undefined, ms: number, ...signals: Signals): Promise<void> {
  return new Promise(resolve => {
    const finish = (): void => {
      clearTimeout(timer);
      for (const signal of signals) signal?.removeEventListener('abort', finish);
      resolve();
    };
    const timer = setTimeout(finish, Math.min(ms, MAX_DELAY_MS));
    work?.then(finish, finish);
    for (const signal of signals) signal?.addEventListener('abort', finish);
    if (signals.some(signal => signal?.aborted)) finish();
  });
}

/** Repeats `attempt` with backoff until it succeeds. `onFailure` may throw to give up; so does an abort. */
export async function keepTrying<T>(
  attempt: () => Promise<T>,
  signal: AbortSignal,
  onFailure: (error: unknown) => void,
  backoff?: Backoff,
): Promise<T> {
  for (let failures = 1; ; failures++) {
    signal.throwIfAborted();
    try {
      return await attempt();
    } catch (error) {
      signal.throwIfAborted();
      onFailure(error);
      await sleep(backoffMs(failures, backoff), signal);
    }
  }
}
