import type { ObjectMeta } from '../resources/object.js';
import { knownResource, type Resource } from '../resources/resource.js';
import { invalidArgument, quote } from '../support/errors.js';
import { isRecord } from '../support/json.js';
import { type ApiCall, JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH } from './call.js';
import type { PatchOptions, Target, WriteOptions } from './client.js';
import type { Discovery } from './discovery.js';
import type { MergePatch } from './rewrite.js';

export async function resourceOf(discovery: Discovery, object: unknown): Promise<Resource> {
  if (isRecord(object) && typeof object.apiVersion === 'string' && typeof object.kind === 'string') {
    return knownResource(await discovery.resolveKind(object.apiVersion, object.kind));
  }
  throw invalidArgument(
    `The client cannot tell the kind of ${quote(object)}`,
    'Give it an apiVersion and a kind, or pass a resource first.',
  );
}

export function metadataOf(target: Target): Partial<ObjectMeta> {
  if (typeof target === 'string') return { name: target };
  if (!isRecord(target))
    throw invalidArgument(`${quote(target)} names no object`, 'Pass a name, { name, namespace } or an object.');
  const { name, namespace, uid } = (target.metadata ?? { ...target, uid: undefined }) as Partial<ObjectMeta>;
  return namespace === undefined ? { name, uid } : { name, namespace, uid };
}

export function dryRunOf({ dryRun }: WriteOptions): ApiCall['query'] {
  return { dryRun: dryRun ? 'All' : undefined };
}

export function patchCall(body: unknown, options: PatchOptions): Pick<ApiCall, 'verb' | 'contentType' | 'query'> {
  if (typeof body !== 'object' || body === null) {
    throw invalidArgument(
      `The patch is ${quote(body)}`,
      'Pass an object to merge, or an array of JSON Patch operations.',
    );
  }
  const contentType = Array.isArray(body) ? JSON_PATCH : options.strategic ? STRATEGIC_PATCH : MERGE_PATCH;
  return { verb: 'patch', contentType, query: dryRunOf(options) };
}

export function boundToUid(patch: object, uid: string): object {
  if (Array.isArray(patch)) return [{ op: 'test', path: '/metadata/uid', value: uid }, ...(patch as unknown[])];
  return { ...patch, metadata: { ...(patch as MergePatch).metadata, uid } };
}
