import { isTransient } from '../client/errors.js';
import { keepTrying } from '../support/time.js';
import type { Gate } from './readiness.js';
import type { Runtime } from './runtime.js';

/** Repeats `attempt` through faults that pass by themselves, and reports them. Any other is thrown. */
export function persist<T>(
  runtime: Runtime,
  { signal, gate }: { signal: AbortSignal; gate?: Gate },
  attempt: () => Promise<T>,
  alsoPasses: (error: unknown) => boolean = () => false,
): Promise<T> {
  return keepTrying(attempt, signal, error => {
    if (!isTransient(error) && !alsoPasses(error)) throw error;
    gate?.delayedBy(error);
    runtime.report(error);
  });
}
