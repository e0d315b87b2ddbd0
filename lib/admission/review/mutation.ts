import { from, type Observable, of } from 'rxjs';
import type { KubeObject } from '../../resources/object.js';
import { invalidArgument } from '../../support/errors.js';
import { deepFreeze, isRecord } from '../../support/json.js';
import { cloneJson } from './json-patch.js';
import { type AdmissionRequest, admissionLinkOf } from './request.js';
import { settle } from './settle.js';
import { ANSWER, decisionsOf, isAnswer, type Mutation } from './verdict.js';

/** One step of `mutate`. It changes the draft in place, and may return `deny` or `warn`, at once or later. */
export type MutationStep<Request extends AdmissionRequest = AdmissionRequest> = (
  draft: Request['object'],
  request: Request,
) => unknown;

/** Merged `mutate`s take turns, each on a copy of what the last one left, so their changes add up. */
export function runSteps<R extends AdmissionRequest>(
  steps: readonly MutationStep<R>[],
  request: R,
): Observable<Mutation> {
  const link = admissionLinkOf(request, 'mutate()');

  const start = (last: Mutation | undefined): Mutation | Promise<Mutation> => {
    // A step that changed the original by mistake would get a patch that says the opposite.
    const draft = cloneJson(last?.draft ?? deepFreeze(link.original));
    return proceed({ [ANSWER]: true, type: 'mutated', decisions: [], draft, turn: last ? last.turn + 1 : 0 }, 0);
  };
  const proceed = (mutation: Mutation, index: number): Mutation | Promise<Mutation> => {
    const step = steps[index];
    if (!step) return mutation;
    const result = settle(step(mutation.draft as KubeObject, request), link.context.deadline);
    const next = (value: unknown): Mutation | Promise<Mutation> => proceed(withResult(mutation, value), index + 1);
    return result instanceof Promise ? result.then(next) : next(result);
  };

  const last = link.mutation;
  const mutation = last instanceof Promise ? last.then(start) : start(last);
  if (!(mutation instanceof Promise)) return of((link.mutation = mutation));
  link.mutation = mutation.catch(() => last);
  return from(mutation);
}

/** An arrow's stray value means nothing. But dropping a denial or a changed copy in silence would admit by accident. */
function withResult(mutation: Mutation, result: unknown): Mutation {
  if (Array.isArray(result)) return (result as unknown[]).reduce(withResult, mutation);
  if (isAnswer(result)) return { ...mutation, decisions: [...mutation.decisions, ...decisionsOf(result)] };
  if (result === mutation.draft || !isCopyOf(mutation.draft as KubeObject, result)) return mutation;
  // It cannot be taken for the draft: it may as well be the stored object, from a call to `client`.
  throw invalidArgument('A step returned a copy of the object', 'Change the draft in place, and return nothing.');
}

function isCopyOf({ kind, metadata }: KubeObject, value: unknown): boolean {
  return isRecord(value) && value.kind === kind && isRecord(value.metadata) && value.metadata.name === metadata.name;
}
