export type { Check } from './checks.js';
export type { AdmissionOptions } from './declaration.js';
export type { DeleteGuard } from './guard.js';
export type { MutationStep } from './mutation.js';
export type { AdmissionRequest } from './request.js';
export type { AnsweredReview } from './served-pipeline.js';
export { allow, type Decision, type Denial, deny, type Mutation, type Verdict, warn } from './verdict.js';
export type { Operation } from './wire.js';
