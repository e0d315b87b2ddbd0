import type { Client } from '../../client/client.js';
import { type ClientBinding, createClient } from '../../client/create-client.js';
import { keyOf, type KubeObject } from '../../resources/object.js';
import type { Runtime } from '../../runtime/runtime.js';
import { childController } from '../../support/abort.js';
import { RxkubeError, toError } from '../../support/errors.js';
import { lazyMembers } from '../../support/lazy-members.js';
import { type Log, logWith } from '../../support/logger.js';
import type { Difference } from '../state/diff.js';
import { applyChild } from './children.js';
import type { HandlerContext } from './context.js';
import { EventRecorder } from './events.js';
import { settle } from './result.js';

export interface CallInput {
  object: KubeObject;
  previous?: KubeObject;
  diff?: readonly Difference[];
  attempt: number;
  onWrite?: ClientBinding['onWrite'];
}

/** One call of a user's handler. Most use little of their context, so each part of it is made when first asked for. */
export class Call {
  /** Settles when the handler has, even if we stopped waiting before. */
  ended?: Promise<unknown>;

  private handlerAbort?: AbortController;
  private clientAbort?: AbortController;
  private boundClient?: Client;
  private boundLog?: Log;
  private cancelled?: Error;
  private abandoned?: Error;
  private stopWaiting?: (reason: Error) => void;

  constructor(
    private readonly runtime: Runtime,
    private readonly action: string,
    private readonly input: CallInput,
  ) {}

  get log(): Log {
    const { kind, metadata } = this.input.object;
    return (this.boundLog ??= logWith(this.runtime.logger, { action: this.action, kind, object: keyOf(metadata) }));
  }

  get wasAbandoned(): boolean {
    return this.abandoned !== undefined;
  }

  /** Resolves with what the handler returned, unwrapped. Rejects as soon as the call is abandoned. */
  run(handler: (context: HandlerContext<KubeObject>) => unknown, timeoutMs: number): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => this.abandon(timedOut(timeoutMs)), timeoutMs);
      this.stopWaiting = reason => {
        clearTimeout(timer);
        reject(reason);
      };
      this.ended = this.invoke(handler).then(
        value => {
          clearTimeout(timer);
          resolve(value);
        },
        (thrown: unknown) => this.stopWaiting?.(toError(thrown)),
      );
    });
  }

  /** Tells the handler that its work is no longer needed, but lets it finish. */
  cancel(reason: Error): void {
    this.cancelled ??= reason;
    this.handlerAbort?.abort(reason);
  }

  /** Also cuts off its client, and stops waiting for it. */
  abandon(reason: Error): void {
    this.abandoned ??= reason;
    this.stopWaiting?.(reason);
    this.clientAbort?.abort(reason);
    this.cancel(reason);
  }

  get signal(): AbortSignal {
    return (this.handlerAbort ??= abortedIf(this.cancelled)).signal;
  }

  get client(): Client {
    const { signal } = (this.clientAbort ??= abortedIf(this.abandoned));
    return (this.boundClient ??= createClient(this.runtime, { signal, onWrite: this.input.onWrite }));
  }

  private invoke(handler: (context: HandlerContext<KubeObject>) => unknown): Promise<unknown> {
    const { object, previous, diff = [], attempt } = this.input;
    const context: Omit<HandlerContext<KubeObject>, 'signal' | 'client' | 'log'> & { [CALL]: Call } = {
      object,
      previous,
      diff,
      attempt,
      apply: child => applyChild(this.client, this.runtime.discovery, object, child),
      event: (reason, message, options) => this.runtime.part(EventRecorder).record(object, reason, message, options),
      [CALL]: this,
    };
    try {
      return settle(handler(withLazyMembers(context)), () => this.signal);
    } catch (thrown) {
      return Promise.reject(toError(thrown));
    }
  }
}

const CALL = Symbol('rxkube.call');

const withLazyMembers = lazyMembers<{ [CALL]: Call }, Pick<Call, 'signal' | 'client' | 'log'>>({
  signal: context => context[CALL].signal,
  client: context => context[CALL].client,
  log: context => context[CALL].log,
});

function abortedIf(reason: Error | undefined): AbortController {
  const controller = childController();
  if (reason) controller.abort(reason);
  return controller;
}

function timedOut(ms: number): RxkubeError {
  const problem = `The handler timed out after ${ms} ms`;
  return new RxkubeError('timeout', problem, 'Pass its `signal` to what it awaits, or raise timeoutMs.');
}
