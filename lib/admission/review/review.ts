import { of } from 'rxjs';
import { decodeObject, type Fault } from '../../resources/decode.js';
import { keyOf } from '../../resources/object.js';
import { messageOf, RxkubeError } from '../../support/errors.js';
import { type Folded, foldPipeline } from '../../webhooks/fold.js';
import { ALLOWED, type Answer, answerOf, failedAnswer } from './answer.js';
import type { Declaration } from '../declaration.js';
import { isOwnBookkeeping } from './exemption.js';
import { diff } from './json-patch.js';
import { AdmissionLink, createRequest, type ReviewContext } from './request.js';
import { decisionsOf, type Denial, isAnswer, type Mutation } from './verdict.js';
import type { WireRequest } from '../wire.js';

/** Runs one request through a pipeline and folds all that it emits into one answer. It needs no server or cluster. */
export function review(declaration: Declaration, wire: WireRequest, context: ReviewContext): Answer | Promise<Answer> {
  if (isOwnBookkeeping(wire, { name: context.operator, namedFinalizers: context.namedFinalizers })) return ALLOWED;
  const { resource, pipeline } = declaration;
  const link = new AdmissionLink(wire, context, declaration);
  let object = link.original;
  let previous = (wire.operation === 'UPDATE' && wire.oldObject) || undefined;
  if (resource.codec && (!wire.subResource || object.kind === (context.kind ?? resource.type?.kind))) {
    const decoded = decodeObject(resource, object);
    if (decoded.faults && wire.operation !== 'DELETE') return misfit(declaration, wire, decoded.faults);
    object = decoded.object ?? object;
    previous &&= decodeObject(resource, previous).object ?? previous;
  }
  const request = createRequest(wire, context, link, object, previous);
  const folded = foldPipeline(() => pipeline(of(request)), context.deadline);
  return folded instanceof Promise
    ? folded.then(all => conclude(declaration, link, all))
    : conclude(declaration, link, folded);
}

function conclude(declaration: Declaration, link: AdmissionLink, { values, end, error: cause }: Folded): Answer {
  const denials: Denial[] = [];
  const warnings: string[] = [];
  let mutation: Mutation | undefined;
  let hasStray = false;
  for (const value of values) {
    if (!isAnswer(value)) hasStray = true;
    else {
      if (value.type === 'mutated' && value.turn >= (mutation?.turn ?? 0)) mutation = value;
      for (const decision of decisionsOf(value)) {
        if (decision.type === 'warn') warnings.push(decision.message);
        if (decision.type !== 'deny') continue;
        // `kubectl drain` retries on 429, and gives up on anything else.
        const { message, field, code = link.wire.eviction ? 429 : undefined } = decision;
        denials.push({ message, ...(field !== undefined && { field }), ...(code !== undefined && { code }) });
      }
    }
  }
  const answer = answerOf(denials, warnings);
  const fail = (code: string, problem: string, remedy: string, because?: unknown): Answer => {
    const who = `The ${declaration.type} pipeline "${declaration.name}" of ${link.context.operator}`;
    const { kind, metadata } = link.original;
    const name = metadata.name ?? `${metadata.generateName ?? ''}*`;
    const what = `${link.wire.operation} of ${kind} ${keyOf({ ...metadata, name })}`;
    return failedAnswer(new RxkubeError(code, `${who}, on ${what}, ${problem}`, remedy, { cause: because }), answer);
  };

  if (end === 'error') return fail('pipeline-failed', `failed: ${messageOf(cause)}`, MEND, cause);
  if (end === 'timeout') {
    return values.length === 0
      ? fail(
          'pipeline-timeout',
          `timed out after ${link.context.deadline.ms} ms`,
          'Answer sooner, or raise timeoutSeconds.',
        )
      : fail('pipeline-timeout', 'answered but timed out without completing', 'End any endless source with take(1).');
  }
  if (hasStray)
    return fail('no-answer', 'emitted something that is no answer', 'End it with validate, mutate or guardDelete.');
  if (values.length === 0 && !link.passedOver) {
    return fail(
      'no-answer',
      'ended with no answer',
      "To let requests pass, select with when() in place of RxJS's filter, or add defaultIfEmpty(allow()).",
    );
  }
  if (!mutation || !answer.allowed) return answer;
  if (declaration.type === 'validating') return fail('pipeline-failed', 'tried to mutate', 'Use op.mutating.');
  try {
    const patch = diff(link.original, mutation.draft);
    if (patch.length > 0 && link.wire.operation === 'DELETE') {
      return fail('pipeline-failed', 'tried to mutate', 'A DELETE has no new object; write with request.client.');
    }
    // A value that cannot be written, such as a cycle, should fail here, where the pipeline can be named.
    JSON.stringify(patch, (_, value: unknown) => (typeof value === 'bigint' ? 0 : value));
    return { ...answer, patch, mutated: mutation.draft };
  } catch (error) {
    return fail('pipeline-failed', 'left a draft that is not JSON', MEND, error);
  }
}

const MEND = 'The request is denied until the pipeline handles it.';

function misfit({ resource: { type } }: Declaration, wire: WireRequest, faults: Fault[]): Answer {
  const denials: Denial[] = faults.map(({ field, message }) => (field ? { field, message } : { message }));
  if (type && type.version !== wire.resource.version) {
    const remedy = `list only ${type.version} in the webhook's rule, with matchPolicy: Equivalent`;
    denials.push({ message: `the object came as ${wire.resource.version}; ${remedy}` });
  }
  return answerOf(denials);
}
