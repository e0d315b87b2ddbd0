export type { DeliveryContext } from './delivering.js';
export type { Handler, HandlerContext } from './handlers/context.js';
export type { EventOptions } from './handlers/events.js';
export type { HandlerResult } from './handlers/result.js';
export type { ActionOptions, RetryOptions } from './options.js';
export type { Cause, Outcome } from './outcome.js';
export type { Difference } from './state/diff.js';
