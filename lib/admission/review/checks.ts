import { concat, from, mergeMap, type Observable, of, throwError } from 'rxjs';
import { invalidArgument, quote, toError } from '../../support/errors.js';
import { type AdmissionRequest, admissionLinkOf } from './request.js';
import { type Eventually, settle } from './settle.js';
import { ANSWER, type Decision, decisionsOf, isAnswer, type Verdict } from './verdict.js';

/** What a check finds: a decision, anything falsy for nothing, or a list of these. */
export type Findings = Decision | false | null | undefined | void | 0 | '' | readonly Findings[];

/** One rule of `validate`. */
export type Check<Request = AdmissionRequest> = (request: Request) => Eventually<Findings>;

class Failure {
  constructor(readonly error: unknown) {}
}

/** Runs all checks at once. If one fails, what the others found is emitted before the error. */
export function runChecks<R extends AdmissionRequest>(checks: readonly Check<R>[], request: R): Observable<Verdict> {
  const { deadline } = admissionLinkOf(request, 'validate()').context;
  const results = checks.map(check => {
    try {
      const result = settle(check(request), deadline);
      return result instanceof Promise ? result.catch((error: unknown) => new Failure(error)) : result;
    } catch (error) {
      return new Failure(error);
    }
  });
  if (!results.some(result => result instanceof Promise)) return gather(results);
  return from(Promise.all(results)).pipe(mergeMap(gather));
}

function gather(results: unknown[]): Observable<Verdict> {
  const decisions: Decision[] = [];
  let failure: Failure | undefined;
  const add = (result: unknown): void => {
    if (!result) return;
    if (isAnswer(result)) decisions.push(...decisionsOf(result));
    else if (Array.isArray(result)) result.forEach(add);
    else failure ??= result instanceof Failure ? result : new Failure(notAFinding(result));
  };
  results.forEach(add);
  const verdict$ = of<Verdict>({ [ANSWER]: true, type: 'validated', decisions });
  if (!failure) return verdict$;
  const error = toError(failure.error);
  return concat(
    verdict$,
    throwError(() => error),
  );
}

/** `true` could mean "valid" as well as "violated", and a string could be data from a Secret. */
function notAFinding(result: unknown): Error {
  return invalidArgument(
    `A check returned ${typeof result === 'string' ? 'a string' : quote(result)}`,
    'Return deny(message), warn(message), a list of them, or something falsy.',
  );
}
