import { isObservable, lastValueFrom, fromEvent, takeUntil } from 'rxjs';
import { checkNumber } from '../../support/arguments.js';
import { unwrapEither } from '../../support/either.js';
import { isRecord, type JsonRecord } from '../../support/json.js';
import type { Log } from '../../support/logger.js';

/** What a handler may return, directly or in a Promise, an Observable or a TaskEither. */
export interface HandlerResult {
  /** Merged into the object's status. `null` removes a field. */
  status?: object;
  /** Calls the handler again after this long, unless something else does so first. */
  requeueAfterMs?: number;
}

/** Unwraps a Promise, an Observable (its last value), a Task and an Either. A `Left` is a failure. */
export async function settle(returned: unknown, signal: () => AbortSignal): Promise<unknown> {
  let value = await returned;
  if (typeof value === 'function' && value.length === 0) value = await (value as () => unknown)();
  if (isObservable(value)) {
    signal().throwIfAborted();
    value = await lastValueFrom(value.pipe(takeUntil(fromEvent(signal(), 'abort'))), { defaultValue: undefined });
    signal().throwIfAborted();
  }
  return unwrapEither(value);
}

/** `handler: () => apply(child)` and `() => fetch(url)` return things with a `status` that is not meant for us. */
export function resultOf(value: unknown, log: () => Log): HandlerResult {
  if (!isRecord(value) || 'metadata' in value || 'kind' in value || typeof value.status === 'number') return {};
  const { status, requeueAfterMs, ...others } = value;
  if (Object.keys(others).length === 0 && (status === undefined || isRecord(status))) {
    checkNumber('The requeueAfterMs that the handler returned', requeueAfterMs, { min: 0 });
    return value satisfies JsonRecord;
  }
  if (status !== undefined || Object.keys(value).some(key => key.startsWith('requeue'))) {
    log().warn(
      { keys: Object.keys(value).slice(0, 10) },
      'What the handler returned was ignored. A result has only `status`, which is an object, and `requeueAfterMs`.',
    );
  }
  return {};
}
