import { apiVersionOf, type KubeObject } from '../resources/object.js';
import type { ResourceType } from '../resources/resource.js';
import { RxkubeError } from '../support/errors.js';
import type { Api } from './api.js';
import { describeCall } from './call.js';

/** A part of a resource, as the server selects it. */
export interface Scope {
  type: ResourceType;
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
  metadataOnly?: boolean;
}

export interface Page {
  items: KubeObject[];
  resourceVersion: string;
}

interface List {
  metadata?: { resourceVersion?: string; continue?: string };
  items?: KubeObject[] | null;
}

const PAGE_SIZE = 500;
// The server gives up on a list after a minute, and its own error says more than ours.
const LIST_TIMEOUT_MS = 65_000;
// A watch waits for such a lookup, so a dead connection must not hold it for long.
const LOOKUP_TIMEOUT_MS = 10_000;

export function acceptMetadata(as: 'PartialObjectMetadata' | 'PartialObjectMetadataList'): string {
  return `application/json;as=${as};g=meta.k8s.io;v=v1,application/json`;
}

/** One consistent list, a page at a time. It rejects with a 410 if the pages are read too slowly. */
export async function* listPages(
  api: Api,
  scope: Scope,
  signal?: AbortSignal,
  timeoutMs = LIST_TIMEOUT_MS,
): AsyncGenerator<Page> {
  const { type, namespace, labelSelector, fieldSelector, metadataOnly } = scope;
  const accept = metadataOnly ? acceptMetadata('PartialObjectMetadataList') : undefined;
  let next: string | undefined;
  do {
    const query = { limit: PAGE_SIZE, labelSelector, fieldSelector, continue: next };
    const call = { verb: 'list', type, namespace, query, accept, signal, timeoutMs } as const;
    const { metadata, items } = await api.request<List>(call);
    // Taken for an empty list, a stray answer would look like the deletion of everything.
    if (!metadata?.resourceVersion || !(items === null || Array.isArray(items))) {
      const remedy = 'Check any proxy in front of the API server.';
      throw new RxkubeError('bad-answer', `Could not ${describeCall(call)}: the answer is not a list`, remedy);
    }
    yield { items: (items ?? []).map(item => withKind(item, type)), resourceVersion: metadata.resourceVersion };
    next = metadata.continue;
  } while (next);
}

/** Items of a built-in kind come without their kind, and metadata-only ones with another. */
export function withKind(object: KubeObject, { group, version, kind }: ResourceType): KubeObject {
  if (object.kind !== kind) Object.assign(object, { apiVersion: apiVersionOf(group, version), kind });
  return object;
}

/** Reads one object through its scope's selectors, with the `list` verb that every watcher has. */
export async function findInScope(
  api: Api,
  scope: Scope,
  name: string,
  signal?: AbortSignal,
): Promise<KubeObject | undefined> {
  const byName = `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`;
  const fieldSelector = scope.fieldSelector ? `${scope.fieldSelector},${byName}` : byName;
  for await (const { items } of listPages(api, { ...scope, fieldSelector }, signal, LOOKUP_TIMEOUT_MS))
    if (items[0]) return items[0];
  return undefined;
}

/** The namespaces to ask in turn. `undefined` stands for the whole cluster. */
export function namespacesOf(
  type: ResourceType,
  chosen: string | readonly string[] | undefined,
  operatorWide: readonly string[] | undefined,
): (string | undefined)[] {
  return type.namespaced ? [...new Set([chosen ?? operatorWide].flat())] : [undefined];
}
