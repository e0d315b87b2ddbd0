import { rewrite } from '../client/rewrite.js';
import { CRD_TYPE, type LiveCrd, replacing, UPTAKE_MS } from '../crds/live-crd.js';
import type { Runtime } from '../runtime/runtime.js';
import type { CrdConversion } from '../schema/crd.js';
import { deepEqual } from '../support/json.js';
import { sleep } from '../support/time.js';
import type { ClientConfig } from '../webhooks/address.js';

export function conversionPath(crdName: string): string {
  return `/convert/${crdName}`;
}

/** The `spec.conversion` of a CRD that is converted at this address. */
export function conversionSettings(clientConfig: ClientConfig): CrdConversion {
  // With the API server's default filled in, what we want can be compared with what it has.
  const service = clientConfig.service && { ...clientConfig.service, port: clientConfig.service.port ?? 443 };
  return {
    strategy: 'Webhook',
    webhook: { conversionReviewVersions: ['v1'], clientConfig: { ...clientConfig, service } },
  };
}

/** Changes `spec.conversion` and nothing else, so the rest of the CRD stays with whoever installed it. */
export async function writeSettings(
  runtime: Runtime,
  crd: LiveCrd,
  config: ClientConfig,
  signal: AbortSignal,
): Promise<void> {
  const wanted = conversionSettings(config);
  const patch = { spec: { conversion: replacing(wanted) } };
  const written = await rewrite(runtime.api, {
    type: CRD_TYPE,
    object: crd,
    patchFor: current => (deepEqual((current as LiveCrd).spec.conversion, wanted) ? undefined : patch),
    signal,
  });
  if (written?.before !== written?.after) await sleep(UPTAKE_MS, signal);
}
