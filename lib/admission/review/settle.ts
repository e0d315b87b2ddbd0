import { isObservable, type Observable } from 'rxjs';
import { unwrapEither } from '../../support/either.js';
import { toError } from '../../support/errors.js';
import type { Deadline } from '../../webhooks/deadline.js';
import { foldPipeline } from '../../webhooks/fold.js';

/** A value, given at once or later. A function is a Task or a TaskEither. */
export type Eventually<T> =
  T | PromiseLike<T> | Observable<T> | (() => Promise<T | { _tag: 'Right'; right: T } | { _tag: 'Left' }>);

/** The outcome of a user's function: a promise only if it must be waited for. An observable gives a list. */
export function settle(result: unknown, deadline: Deadline): unknown {
  if (!result) return result;
  if (typeof result === 'function') return Promise.resolve((result as () => unknown)()).then(unwrapEither);
  if (typeof (result as PromiseLike<unknown>).then === 'function') {
    return Promise.resolve(result).then(value => settle(value, deadline));
  }
  if (!isObservable(result)) return unwrapEither(result);
  return Promise.resolve(foldPipeline(() => result, deadline)).then(({ values, end, error }) => {
    if (end === 'complete') return values;
    throw toError(end === 'error' ? error : deadline.signal.reason);
  });
}
