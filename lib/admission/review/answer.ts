import type { PatchOperation } from './json-patch.js';
import type { Denial } from './verdict.js';
import type { WireReview } from '../wire.js';

/** All that one or more pipelines said about a request. */
export interface Answer {
  readonly allowed: boolean;
  /** Every denial in one line, as kubectl shows it. */
  readonly message?: string;
  readonly code?: number;
  readonly denials: readonly Denial[];
  readonly warnings: readonly string[];
  readonly patch?: readonly PatchOperation[];
  /** The object that the patch leads to. */
  readonly mutated?: unknown;
  /** Why the pipeline gave no proper answer. It is among the denials too. */
  readonly error?: Error;
}

export const ALLOWED: Answer = Object.freeze({
  allowed: true,
  denials: Object.freeze([]),
  warnings: Object.freeze([]),
});

// 422 is left without its reason and causes: given those, kubectl shows neither the message nor the webhook's name.
const REASONS: Record<number, string> = {
  400: 'BadRequest',
  403: 'Forbidden',
  409: 'Conflict',
  429: 'TooManyRequests',
  500: 'InternalError',
};

export function answerOf(denials: readonly Denial[], warnings: readonly string[] = []): Answer {
  if (denials.length === 0) return warnings.length === 0 ? ALLOWED : { allowed: true, denials, warnings };
  const lines = denials.map(({ field, message }) => (field ? `${field}: ${message}` : message));
  const code = denials.find(denial => denial.code !== undefined)?.code ?? 403;
  return { allowed: false, message: [...new Set(lines)].join('; '), code, denials, warnings };
}

/** A fault of the pipeline or the operator is a denial too, whatever the failure policy. */
export function failedAnswer(error: Error, { denials, warnings }: Answer = ALLOWED): Answer {
  return { ...answerOf([...denials, { message: error.message, code: 500 }], warnings), error };
}

export function joinAnswers(answers: readonly Answer[]): Answer {
  if (answers.length === 1) return answers[0]!;
  return answerOf(
    answers.flatMap(({ denials }) => denials),
    answers.flatMap(({ warnings }) => warnings),
  );
}

export function encodeAnswer(
  { apiVersion, request: { uid } }: WireReview,
  { allowed, message, code = 403, denials, warnings, patch }: Answer,
  stringify: (value: unknown) => string,
): string {
  const response: Record<string, unknown> = { uid, allowed };
  if (!allowed) {
    const causes = denials.map(({ field, message }) => ({ field, message }));
    response.status = { code, reason: REASONS[code], message, details: code === 422 ? undefined : { causes } };
  }
  // The API server drops a warning that has a control character.
  if (warnings.length > 0) response.warnings = warnings.map(text => text.replace(/\p{Cc}+/gu, ' '));
  if (patch?.length) {
    response.patchType = 'JSONPatch';
    response.patch = Buffer.from(stringify(patch)).toString('base64');
  }
  return JSON.stringify({ apiVersion, kind: 'AdmissionReview', response });
}
