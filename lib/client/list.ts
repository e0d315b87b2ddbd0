import { apiVersionOf, type KubeObject } from '../resources/object.js';
import type { ResourceType } from '../resources/resource.js';
import { RxkubeError } from '../support/errors.js';
import { isRecord, type JsonRecord } from '../support/json.js';
import { backoffMs, sleep } from '../support/time.js';
import type { Api } from './api.js';
import { type ApiCall, describeCall } from './call.js';
import { ConnectionError } from './errors.js';
import { ListReader, MAX_OBJECT_BYTES } from './list-reader.js';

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
  /** Empty until a whole answer has been read, and always for an API that has no versions, such as metrics.k8s.io. */
  resourceVersion: string;
}

export interface Paging {
  /** The most objects to ask for at once. */
  limit?: number;
  /** Objects are handed over once this much JSON has been read, even in the middle of an answer. */
  pageBytes?: number;
  /** How long the server may be silent. */
  timeoutMs?: number;
  /** `false` for a caller that has its own schedule. */
  retry?: boolean;
}

const NAMESPACES: ResourceType = {
  group: '',
  version: 'v1',
  plural: 'namespaces',
  kind: 'Namespace',
  namespaced: false,
};

const PAGE_SIZE = 500;
const PAGE_BYTES = 16 * 1024 * 1024;
// A string of more than 128 kB gets memory pages of its own, which costs more than larger chunks save.
const CHUNK_BYTES = 64 * 1024;
const CUT_RETRIES = 2;
// The server gives up on a list after a minute, and its own error says more than ours.
const LIST_TIMEOUT_MS = 65_000;
// A watch waits for such a lookup, so a dead connection must not hold it for long.
export const LOOKUP_TIMEOUT_MS = 10_000;

export function acceptMetadata(as: 'PartialObjectMetadata' | 'PartialObjectMetadataList'): string {
  return `application/json;as=${as};g=meta.k8s.io;v=v1,application/json`;
}

/** One consistent list, in pages of a bounded size. It rejects with a 410 if the pages are read too slowly. */
export async function* listPages(
  api: Api,
  scope: Scope,
  signal?: AbortSignal,
  { limit = PAGE_SIZE, pageBytes = PAGE_BYTES, timeoutMs = LIST_TIMEOUT_MS, retry }: Paging = {},
): AsyncGenerator<Page> {
  const { type, namespace, labelSelector, fieldSelector, metadataOnly } = scope;
  const accept = metadataOnly ? acceptMetadata('PartialObjectMetadataList') : undefined;
  let cursor: Cursor = { limit };
  do {
    const query = { limit: Math.min(limit, cursor.limit), labelSelector, fieldSelector, continue: cursor.continue };
    cursor = yield* readAnswer(
      api,
      { verb: 'list', type, namespace, query, accept, signal, timeoutMs, retry },
      pageBytes,
    );
  } while (cursor.continue);
}

/** How to ask for the rest of a list. */
interface Cursor {
  limit: number;
  continue?: string;
}

async function* readAnswer(api: Api, call: ApiCall, pageBytes: number, cuts = 0): AsyncGenerator<Page, Cursor> {
  const reader = new ListReader();
  const items: JsonRecord[] = [];
  let [bytes, handedBytes, handedItems] = [0, 0, 0];
  const takeItems = (): KubeObject[] => {
    if (!items.every(item => isRecord(item.metadata))) throw notAList(call);
    [handedBytes, handedItems] = [bytes, handedItems + items.length];
    return items.splice(0).map(item => withKind(item as unknown as KubeObject, call.type!));
  };

  const body = await api.stream(call);
  const silence = setTimeout(() => body.destroy(new Error(`nothing came within ${call.timeoutMs} ms`)), call.timeoutMs);
  try {
    for await (const chunk of inLargeChunks(body, () => silence.refresh())) {
      bytes += chunk.length;
      reader.push(chunk, items);
      if (reader.problem) throw reader.problem === 'too-large' ? tooLarge(call) : notAList(call);
      if (items.length > 0 && bytes - handedBytes >= pageBytes) yield { items: takeItems(), resourceVersion: '' };
    }
  } catch (error) {
    call.signal?.throwIfAborted();
    if (error instanceof RxkubeError) throw error;
    if (handedItems > 0 || cuts === CUT_RETRIES || call.retry === false)
      throw new ConnectionError(call, (await api.cluster()).server, error);
    await sleep(backoffMs(cuts + 1), call.signal);
    return yield* readAnswer(api, call, pageBytes, cuts + 1);
  } finally {
    clearTimeout(silence);
  }

  const list = reader.end() ?? {};
  const metadata = (list.metadata ?? {}) as { resourceVersion?: string; continue?: string };
  // Another answer, if it were taken for an empty list, would look like the deletion of everything.
  const isList = metadata.resourceVersion || String(list.kind).endsWith('List');
  if (!isList || !(list.items === null || Array.isArray(list.items))) throw notAList(call);
  yield { items: takeItems(), resourceVersion: metadata.resourceVersion ?? '' };
  // Large objects are asked for in smaller numbers, so that the server can send each answer in time.
  return { continue: metadata.continue, limit: Math.ceil((PAGE_BYTES * (handedItems || 1)) / bytes) };
}

/** The reader is fastest on chunks that hold many items. */
async function* inLargeChunks(body: AsyncIterable<Buffer>, onData: () => void): AsyncGenerator<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of body) {
    onData();
    chunks.push(chunk);
    if ((bytes += chunk.length) < CHUNK_BYTES) continue;
    bytes = 0;
    yield Buffer.concat(chunks.splice(0));
  }
  yield Buffer.concat(chunks);
}

function notAList(call: ApiCall): RxkubeError {
  const remedy = 'Check any proxy in front of the API server.';
  return new RxkubeError('bad-answer', `Could not ${describeCall(call)}: the answer is not a list`, remedy);
}

export function tooLarge(call: ApiCall): RxkubeError {
  return new RxkubeError(
    'too-large',
    `Could not ${describeCall(call)}: one object is more than ${MAX_OBJECT_BYTES / 2 ** 20} MiB of JSON`,
    'Make that object smaller, leave it out with a selector, or watch with metadataOnly.',
  );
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
  const pages = listPages(api, narrowedTo(name, scope), signal, { timeoutMs: LOOKUP_TIMEOUT_MS });
  for await (const { items } of pages) if (items[0]) return items[0];
  return undefined;
}

export function narrowedTo(name: string, scope: Scope): Scope {
  const byName = `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`;
  return { ...scope, fieldSelector: scope.fieldSelector ? `${scope.fieldSelector},${byName}` : byName };
}

/** The namespaces to ask in turn. `undefined` stands for the whole cluster. */
export function namespacesOf(
  type: ResourceType,
  chosen: string | readonly string[] | undefined,
  operatorWide: readonly string[] | undefined,
): (string | undefined)[] {
  return type.namespaced ? [...new Set([chosen ?? operatorWide].flat())] : [undefined];
}

/** Like `namespacesOf`, but where none is chosen it also applies the operator's `namespaceSelector`. */
export async function namespacesFor(
  api: Api,
  type: ResourceType,
  chosen: string | readonly string[] | undefined,
  { namespaces, namespaceSelector }: { namespaces?: readonly string[]; namespaceSelector?: string },
  signal?: AbortSignal,
): Promise<(string | undefined)[]> {
  if (!type.namespaced || chosen !== undefined || !namespaceSelector) return namespacesOf(type, chosen, namespaces);
  const names: string[] = [];
  const scope = { type: NAMESPACES, labelSelector: namespaceSelector, metadataOnly: true };
  for await (const { items } of listPages(api, scope, signal)) names.push(...items.map(item => item.metadata.name));
  return names.filter(name => namespaces?.includes(name) ?? true);
}
