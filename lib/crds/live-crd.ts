import { requestIfPresent, rewrite } from '../client/rewrite.js';
import { CustomResourceDefinition } from '../resources/built-in.js';
import type { KubeObject } from '../resources/object.js';
import type { ResourceType } from '../resources/resource.js';
import type { Runtime } from '../runtime/runtime.js';
import { type Crd, type CrdConversion, servedVersionsOf, storageVersionOf } from '../schema/crd.js';
import { hasCode, RxkubeError } from '../support/errors.js';
import { deepEqual } from '../support/json.js';
import { sleep } from '../support/time.js';

/** A CRD as the cluster has it. */
export interface LiveCrd extends KubeObject {
  spec: Crd['spec'];
  status?: {
    storedVersions?: string[] | null;
    conditions?: { type: string; status: string; message?: string }[] | null;
  };
}

export const CRD_TYPE = CustomResourceDefinition.type!;

/** An API server takes up a changed CRD a moment after it has stored it, and nothing shows when. */
export const UPTAKE_MS = 250;

export function readCrd({ api }: Runtime, name: string, signal: AbortSignal): Promise<LiveCrd | undefined> {
  return requestIfPresent<LiveCrd>(api, { verb: 'get', type: CRD_TYPE, name, signal });
}

export async function requireCrd(runtime: Runtime, name: string, signal: AbortSignal): Promise<LiveCrd> {
  const crd = await readCrd(runtime, name, signal);
  if (crd) return crd;
  const remedy = 'Install it, or check that the resource is a custom one.';
  throw new RxkubeError('unknown-resource', `The cluster has no CustomResourceDefinition ${name}`, remedy);
}

export function storageTypeOf(crd: Pick<Crd, 'spec'>): ResourceType {
  const { group, names, scope } = crd.spec;
  const version = storageVersionOf(crd);
  return { group, version, kind: names.kind, plural: names.plural, namespaced: scope === 'Namespaced' };
}

/**
 * Changes `spec.conversion` and nothing else, so the rest of the CRD stays with whoever installed it. Resolves once
 * the API server has taken it up.
 */
export async function setConversion(
  { api }: Runtime,
  crd: LiveCrd,
  wanted: CrdConversion,
  signal: AbortSignal,
): Promise<void> {
  const { url = null, service = null, caBundle = null } = wanted.webhook?.clientConfig ?? {};
  const conversion = { ...wanted, webhook: { ...wanted.webhook, clientConfig: { url, service, caBundle } } };
  const written = await rewrite(api, {
    type: CRD_TYPE,
    object: crd,
    patchFor: current =>
      deepEqual((current as LiveCrd).spec.conversion, wanted) ? undefined : { spec: { conversion } },
    signal,
  });
  if (written?.before !== written?.after) await sleep(UPTAKE_MS, signal);
}

export function storedVersionsOf({ status }: LiveCrd): string[] {
  return status?.storedVersions ?? [];
}

/** Whether discovery, and so kubectl and our watches, have caught up with the CRD's versions. */
export async function isDiscovered({ discovery }: Runtime, crd: LiveCrd): Promise<boolean> {
  const wanted = servedVersionsOf(crd);
  const type = storageTypeOf(crd);
  const isStorageServed = wanted.includes(type.version);
  try {
    const { served, storage } = await discovery.versions(isStorageServed ? type : { ...type, version: wanted[0]! });
    return String(served.toSorted()) === String(wanted.toSorted()) && (!isStorageServed || storage === type.version);
  } catch (error) {
    if (hasCode(error, 'unknown-resource') || hasCode(error, 'not-found')) return false;
    throw error;
  }
}
