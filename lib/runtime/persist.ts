import { isTransient } from '../client/errors.js';
import { type Backoff, keepTrying } from '../support/time.js';
import type { Gate } from './readiness.js';
import type { Runtime } from './runtime.js';

/** Retries `attempt` after transient errors, and reports each. Any other error is thrown. */
export function persist<T>(
  { report }: Pick<Runtime, 'report'>,
  { signal, gate }: { signal: AbortSignal; gate?: Gate },
  attempt: () => Promise<T>,
  isAlsoTransient: (error: unknown) => boolean = () => false,
  backoff?: Backoff,
): Promise<T> {
  const onFailure = (error: unknown): void => {
    if (!isTransient(error) && !isAlsoTransient(error)) throw error;
    gate?.delayedBy(error);
    report(error);
  };
  return keepTrying(attempt, signal, onFailure, backoff);
}
