import { decodeObject, undecodable } from '../resources/decode.js';
import { apiVersionOf, describeObject, type KubeObject, type Manifest, type ObjectMeta } from '../resources/object.js';
import { checkResource, isResource, type Resource, type ResourceType } from '../resources/resource.js';
import { checkFunction, checkKeys } from '../support/arguments.js';
import { invalidArgument, quote, RxkubeError } from '../support/errors.js';
import { isRecord } from '../support/json.js';
import type { Api } from './api.js';
import { boundToUid, dryRunOf, metadataOf, patchCall, resourceOf } from './arguments.js';
import { type ApiCall, APPLY_PATCH } from './call.js';
import type {
  ApplyOptions,
  Client,
  DeleteOptions,
  ListOptions,
  PatchOptions,
  Target,
  UpdateOptions,
  WriteOptions,
} from './client.js';
import type { Discovery } from './discovery.js';
import { hasStatus } from './errors.js';
import { listPages, namespacesOf } from './list.js';
import { type MergePatch, requestIfPresent, type Rewrite, rewrite, throughStatus } from './rewrite.js';

export interface ClientSettings {
  api: Api;
  discovery: Discovery;
  namespaces?: readonly string[];
  report: (error: Error) => void;
}

/** Ties a client to one handler call or review. */
export interface ClientBinding {
  signal?: AbortSignal;
  /** Told of each stored write, and of the fields that it set if they are known. */
  onWrite?: (written: KubeObject, fields: unknown) => void;
}

interface Address {
  type: ResourceType;
  name?: string;
  namespace?: string;
  signal?: AbortSignal;
}

export function createClient(settings: ClientSettings, { signal, onWrite }: ClientBinding = {}): Client {
  const { api, discovery, namespaces, report } = settings;

  async function locate(resource: Resource, { name, namespace }: Partial<ObjectMeta>): Promise<Address> {
    const type = await discovery.resolve(resource);
    return {
      type,
      name,
      signal,
      namespace: type.namespaced ? (namespace ?? (await api.cluster()).namespace) : undefined,
    };
  }

  /** Lets a method take `(object, ...rest)` as well as a resource first. */
  function orObject<Rest extends unknown[], R>(method: (resource: Resource, ...rest: Rest) => Promise<R>) {
    return async (...given: unknown[]): Promise<never> => {
      const resource = isResource(given[0]) ? (given.shift() as Resource) : await resourceOf(discovery, given[0]);
      return method(resource, ...(given as Rest)) as Promise<never>;
    };
  }

  /** The write has happened, so an answer that fails the codec is no failure of the call. */
  function written(resource: Resource, raw: KubeObject, fields: unknown, { dryRun }: WriteOptions): KubeObject {
    if (!dryRun) onWrite?.(structuredClone(raw), fields);
    return decodeObject(resource, raw).object ?? raw;
  }

  async function put(resource: Resource, body: Manifest, options: ApplyOptions, how: ApiCall): Promise<KubeObject> {
    if (!isRecord(body)) throw invalidArgument(`The object to write is ${quote(body)}`, 'Pass an object.');
    const { name, namespace = options.namespace } = (body.metadata ?? {}) as Partial<ObjectMeta>;
    const address = await locate(resource, { name, namespace });
    const { group, version, kind } = address.type;
    const whole = { ...body, apiVersion: body.apiVersion ?? apiVersionOf(group, version), kind: body.kind ?? kind };
    const query = { ...how.query, ...dryRunOf(options) };
    return written(resource, await api.request({ ...address, ...how, query, body: whole }), whole, options);
  }

  async function patch(
    resource: Resource,
    target: Target,
    body: object,
    options: PatchOptions = {},
  ): Promise<KubeObject> {
    checkKeys('client.patch', options, ['dryRun', 'strategic']);
    const { uid, ...name } = metadataOf(target);
    const call = { ...(await locate(resource, name)), ...patchCall(body, options) };
    const raw = await api.request<KubeObject>({ ...call, body: uid ? boundToUid(body, uid) : body });
    return written(resource, raw, Array.isArray(body) ? undefined : body, options);
  }

  async function patchStatus(
    resource: Resource,
    target: Target,
    status: object,
    options: PatchOptions = {},
  ): Promise<KubeObject> {
    checkKeys('client.patchStatus', options, ['dryRun', 'strategic']);
    if (!isRecord(status)) throw invalidArgument(`The status is ${quote(status)}`, 'Pass the fields to merge.');
    // `{ status: {...} }` is how kubectl takes it.
    const body = isRecord(status.status) && Object.keys(status).length === 1 ? status : { status };
    const { uid, ...name } = metadataOf(target);
    const call = { ...(await locate(resource, name)), ...patchCall(body, options) };
    const raw = await throughStatus(discovery, call.type, async subresource => {
      if (!uid) return api.request<KubeObject>({ ...call, subresource, body });
      return (await rewrite(api, { ...call, subresource, object: target as KubeObject, patchFor: () => body }))?.after;
    });
    if (raw) return written(resource, raw, body, options);
    throw new RxkubeError('not-found', `${describeObject(target as KubeObject)} is gone`, 'Leave its status be.');
  }

  return {
    async get<T extends KubeObject>(resource: Resource<T>, target: Target, namespace?: string) {
      checkResource('client.get', resource);
      const { uid, ...name } = metadataOf(target);
      const raw = await requestIfPresent(api, { ...(await locate(resource, { namespace, ...name })), verb: 'get' });
      if (!raw || (uid && uid !== raw.metadata.uid)) return undefined;
      const { object, faults } = decodeObject(resource, raw);
      if (faults) throw undecodable(raw, faults, 'Correct the object, or the codec.');
      return object;
    },

    async list<T extends KubeObject>(resource: Resource<T>, options: ListOptions = {}) {
      checkResource('client.list', resource);
      checkKeys('client.list', options, ['namespace', 'labelSelector', 'fieldSelector']);
      const type = await discovery.resolve(resource);
      const objects: T[] = [];
      for (const namespace of namespacesOf(type, options.namespace, namespaces)) {
        for await (const { items } of listPages(api, { ...options, type, namespace }, signal)) {
          for (const raw of items) {
            const { object, faults } = decodeObject(resource, raw);
            if (faults)
              report(undecodable(raw, faults, 'It is left out of the list. Correct the object, or the codec.'));
            else objects.push(object);
          }
        }
      }
      return objects;
    },

    create: orObject((resource, body: Manifest, options: ApplyOptions = {}) => {
      checkKeys('client.create', options, ['dryRun', 'namespace']);
      return put(resource, body, options, { verb: 'create' });
    }),

    apply: orObject((resource, body: Manifest, options: ApplyOptions = {}) => {
      checkKeys('client.apply', options, ['dryRun', 'namespace', 'force', 'fieldManager']);
      const { force = true, fieldManager } = options;
      const query = fieldManager ? { force, fieldManager } : { force };
      return put(resource, body, options, { verb: 'patch', contentType: APPLY_PATCH, query });
    }),

    update: orObject(
      async (resource, object: KubeObject, patchFor: Rewrite['patchFor'], options: UpdateOptions = {}) => {
        checkKeys('client.update', options, ['dryRun', 'strategic', 'subresource']);
        checkFunction('The second argument of client.update', patchFor);
        const call = { ...(await locate(resource, object.metadata)), ...patchCall({}, options) };
        let fields: MergePatch | undefined;
        const decide = (current: KubeObject): MergePatch | undefined => (fields = patchFor(current));
        const result = await rewrite(api, { ...call, subresource: options.subresource, object, patchFor: decide });
        return result && written(resource, result.after, fields, options);
      },
    ),

    patch: orObject(patch),
    patchStatus: orObject(patchStatus),

    delete: orObject(async (resource, target: Target, options: DeleteOptions = {}) => {
      checkKeys('client.delete', options, ['dryRun', 'ifUnchanged', 'gracePeriodSeconds', 'propagationPolicy']);
      const { uid, ...name } = metadataOf(target);
      const { dryRun, ifUnchanged, ...rest } = options;
      if (ifUnchanged && !uid)
        throw invalidArgument('ifUnchanged has no state to compare', 'Pass the object, not its name.');
      const resourceVersion = ifUnchanged ? (target as KubeObject).metadata.resourceVersion : undefined;
      const body = { ...rest, dryRun: dryRun ? ['All'] : undefined, preconditions: uid && { uid, resourceVersion } };
      try {
        return (await requestIfPresent(api, { ...(await locate(resource, name)), verb: 'delete', body })) !== undefined;
      } catch (error) {
        if (uid && hasStatus(error, 409) && error.message.includes(uid)) return false;
        throw error;
      }
    }),
  };
}
