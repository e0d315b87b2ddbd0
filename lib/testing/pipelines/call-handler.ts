import { applyChild } from '../../actions/handlers/children.js';
import type { Handler } from '../../actions/handlers/context.js';
import { type HandlerResult, resultOf, settle } from '../../actions/handlers/result.js';
import { progressSince } from '../../actions/state/stored-state.js';
import type { Discovery } from '../../client/discovery.js';
import * as builtIn from '../../resources/built-in.js';
import type { KubeObject, UnknownObject } from '../../resources/object.js';
import type { Resource } from '../../resources/resource.js';
import { checkFunction, checkKeys } from '../../support/arguments.js';
import { decoded } from './change.js';
import { clientWith, offlineRuntime, type StandIns } from './no-cluster.js';
import { buildObject, type Sketch } from './object.js';

/** What `callHandler` calls a handler with. */
export interface HandlerInput<T> {
  object: Sketch<T>;
  /** The `diff` is computed from it. */
  previous?: Sketch<T>;
  /** Default 1. */
  attempt?: number;
  signal?: AbortSignal;
  client?: StandIns;
}

/** What a handler returned, and what it did through its context. */
export interface HandlerRecord extends HandlerResult {
  /** The children that it applied, with their namespace and owner reference. */
  applied: UnknownObject[];
  events: { type: 'Normal' | 'Warning'; reason: string; message: string }[];
}

const scopes: Pick<Discovery, 'resolveKind'> = {
  resolveKind: (_, kind) => {
    const namespaced = Object.values(builtIn).find(({ type }) => type?.kind === kind)?.type?.namespaced ?? true;
    return Promise.resolve({ namespaced }) as ReturnType<Discovery['resolveKind']>;
  },
};

/**
 * Calls a handler of `handle` or `reconcile` once, with no cluster. It rejects if the handler fails, in any of the
 * ways that an action takes for a failure.
 *
 * @example
 * ```ts
 * const { status, applied } = await callHandler(Site, deploySite, { object: { spec: { host: 'a.example.com' } } });
 * ```
 */
export async function callHandler<T extends KubeObject, Previous = T | undefined>(
  resource: Resource<T>,
  handler: Handler<NoInfer<T>, Previous>,
  input: NoInfer<HandlerInput<T>>,
): Promise<HandlerRecord> {
  checkFunction('The handler of callHandler()', handler);
  checkKeys('callHandler()', input, ['object', 'previous', 'attempt', 'signal', 'client']);
  const { attempt = 1, signal = new AbortController().signal } = input;
  const previous = input.previous && decoded(resource, buildObject(resource, input.previous));
  const object = decoded(resource, buildObject(resource, input.object));
  const { log } = offlineRuntime();
  const record: HandlerRecord = { applied: [], events: [] };
  const recorder = clientWith({ apply: (child: UnknownObject) => (record.applied.push(child), child) });

  const returned = handler({
    object,
    previous: previous as Previous,
    diff: previous ? progressSince(previous, object).diff : [],
    attempt,
    signal,
    log,
    client: clientWith(input.client),
    apply: child => applyChild(recorder, scopes as Discovery, object, child),
    event: (reason, message, { type = 'Normal' } = {}) =>
      Promise.resolve(void record.events.push({ type, reason, message })),
  });
  return { ...resultOf(await settle(returned, () => signal), () => log), ...record };
}
