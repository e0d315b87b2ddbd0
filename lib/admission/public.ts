export type { Check } from './review/checks.js';
export type { AdmissionOptions } from './declaration.js';
export type { DeleteGuard } from './review/guard.js';
export type { MutationStep } from './review/mutation.js';
export type { AdmissionRequest } from './review/request.js';
export type { AnsweredReview } from './served-pipeline.js';
export { allow, type Decision, type Denial, deny, type Mutation, type Verdict, warn } from './review/verdict.js';
export type { Operation } from './wire.js';
