import type { Client } from '../../client/client.js';
import type { KubeObject, Manifest, UnknownObject } from '../../resources/object.js';
import type { Log } from '../../support/logger.js';
import type { Difference } from '../state/diff.js';
import type { EventOptions } from './events.js';
import type { HandlerResult } from './result.js';

/** What a handler is called with. */
export interface HandlerContext<T extends KubeObject, Previous = T | undefined> {
  /** The latest state, frozen. It is never older than this action's own last write. */
  readonly object: T;
  /** What was last handled. After a restart it has no status, and lacks a large or secret value that has changed. */
  readonly previous: Previous;
  /** From `previous` to `object`, in content, labels and annotations. */
  readonly diff: readonly Difference[];
  /** Counts from 1. */
  readonly attempt: number;
  /** Aborts on a timeout, a lost lease, a stop, or when the object is gone. */
  readonly signal: AbortSignal;
  /** Like `op.client`, but it stops with the call, and its patches of `object` do not wake this action. */
  readonly client: Client;
  /** Server-side apply of a child that `object` owns. */
  readonly apply: (child: Manifest) => Promise<UnknownObject>;
  /** The operator's logger, with the action and the object on every line. */
  readonly log: Log;
  /** Records a Kubernetes Event about `object`. It never rejects. */
  readonly event: (reason: string, message: string, options?: EventOptions) => Promise<void>;
}

/** It may return a `HandlerResult`, directly or in a Promise, an Observable or a TaskEither. Other values are ignored. */
export type Handler<T extends KubeObject, Previous = T | undefined> = (
  context: HandlerContext<T, Previous>,
) => HandlerResult | NonNullable<unknown> | null | void | undefined;
