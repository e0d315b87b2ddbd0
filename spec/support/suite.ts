import { inspect } from 'node:util';
import * as uvu from 'uvu';
import { announceStep } from './runner/channel.js';
import { DEFAULT_TIMEOUT_MS } from './runner/protocol.js';

type Body = () => unknown;

interface Limits {
  readonly timeoutMs?: number;
}

interface Hook {
  (body: Body): void;
  each(body: Body): void;
}

export interface Test {
  (name: string, body: Body, limits?: Limits): void;
  only(name: string, body: Body, limits?: Limits): void;
  skip(name: string, body?: Body, limits?: Limits): void;
  before: Hook;
  after: Hook;
  run(): void;
}

const fileCleanups: Body[] = [];
let testCleanups: Body[] | undefined;
const neverRun = new Set<uvu.Test>();

/** Runs `cleanup` after the current test, whatever its outcome; outside a test, after the file. The latest runs first. */
export function defer(cleanup: Body): void {
  (testCleanups ?? fileCleanups).push(cleanup);
}

/** uvu's `test`, with a time limit on every test and hook. End the file with `test.run()`. */
export function suite(title: string, { timeoutMs = DEFAULT_TIMEOUT_MS }: Limits = {}): Test {
  const inner = uvu.suite(title);

  const declare =
    (register: (name: string, body: uvu.Callback) => void) => (name: string, body: Body, limits?: Limits) => {
      neverRun.add(inner);
      register(name, () => runTest(name, body, limits?.timeoutMs ?? timeoutMs));
    };

  const hook = (kind: 'before' | 'after'): Hook => {
    const guarded = (body: Body) => () =>
      runStep(`${title}: ${kind} hook`, body, timeoutMs).catch(error => {
        // uvu swallows what most hooks throw.
        console.error(`The ${kind} hook of "${title}" failed:`, error);
        throw error;
      });
    return Object.assign((body: Body) => inner[kind](guarded(body)), {
      each: (body: Body) => inner[kind].each(guarded(body)),
    });
  };

  return Object.assign(declare(inner), {
    only: declare((name, body) => {
      if (process.env.CI) throw new Error(`test.only("${name}") would hide the other tests from CI.`);
      inner.only(name, body);
    }),
    skip: (name: string) => inner.skip(name),
    before: hook('before'),
    after: hook('after'),
    run() {
      neverRun.delete(inner);
      inner.run();
    },
  });
}

/** For the runner, once every suite has finished. */
export async function finishFile(): Promise<void> {
  const errors = await runCleanups('the file', fileCleanups);
  if (neverRun.size > 0) errors.push(new Error('Some tests never ran: test.run() must follow the last one.'));
  for (const error of errors) console.error(error);
  if (errors.length > 0) process.exitCode = 1;
}

async function runTest(name: string, body: Body, timeoutMs: number): Promise<void> {
  const cleanups = (testCleanups = []);
  const errors: unknown[] = [];
  await runStep(name, body, timeoutMs).catch(error => errors.push(error));
  errors.push(...(await runCleanups(name, cleanups)));
  testCleanups = undefined;
  for (const error of errors.slice(1)) console.error(`Also, while cleaning up after "${name}":`, error);
  if (errors.length > 0) throw errors[0];
}

async function runCleanups(owner: string, cleanups: Body[]): Promise<unknown[]> {
  const errors: unknown[] = [];
  for (let cleanup = cleanups.pop(); cleanup; cleanup = cleanups.pop()) {
    await runStep(`cleanup after ${owner}`, cleanup, DEFAULT_TIMEOUT_MS).catch(error => errors.push(error));
  }
  return errors;
}

async function runStep(name: string, body: Body, timeoutMs: number): Promise<void> {
  announceStep(name, timeoutMs);
  let timer: NodeJS.Timeout | undefined;
  const timeUp = new Promise((_, reject) => {
    timer = setTimeout(() => reject(new Error(`"${name}" timed out after ${timeoutMs} ms`)), timeoutMs);
  });
  try {
    await Promise.race([timeUp, body()]);
  } catch (thrown) {
    // uvu's reporter crashes, silently, on anything but an Error.
    throw thrown instanceof Error ? thrown : new Error(`Failed with ${inspect(thrown)}`);
  } finally {
    clearTimeout(timer);
  }
}
