import { waitFor } from '../../../lib/testing/wait-for.js';
import type { Api } from '../api.js';

const ADMISSION = '/apis/admissionregistration.k8s.io/v1';
const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const COORDINATION = '/apis/coordination.k8s.io/v1';
const ADMISSION_KINDS = [
  'validatingwebhookconfigurations',
  'mutatingwebhookconfigurations',
  'validatingadmissionpolicybindings',
];

// The API server deletes a CRD's objects one at a time. Beyond this many, starting another server is quicker.
const MAX_OBJECTS = 500;

/**
 * Removes what would get in the next file's way: webhook configurations, CRDs with their objects, and Leases,
 * which in any namespace make an operator of the same name stand back.
 * Resolves with false if that is not worth the wait.
 */
export async function removeLeftovers(api: Api): Promise<boolean> {
  let isCrowded = false;

  async function list(path: string): Promise<any[]> {
    const { status, body } = await api('GET', path);
    if (status === 404) return [];
    if (status !== 200) throw new Error(`GET ${path} answered ${status}`);
    return body.items ?? [];
  }

  async function discard(path: string, { metadata }: any, keep: string[] = []) {
    if (metadata.finalizers?.some((name: string) => !keep.includes(name))) {
      const finalizers = metadata.finalizers.filter((name: string) => keep.includes(name));
      await api('PATCH', path, { metadata: { finalizers } });
    }
    if (!metadata.deletionTimestamp) await api('DELETE', path);
  }

  async function discardCrd(crd: any) {
    const { group, names, versions, conversion } = crd.spec;
    const path = `${CRDS}/${crd.metadata.name}`;
    // The webhook went with the test file, and without conversion the objects cannot even be listed.
    if (conversion?.strategy === 'Webhook') {
      await api('PATCH', path, { spec: { conversion: { strategy: 'None', webhook: null } } });
    }
    const served = versions.filter((version: any) => version.served);
    const base = `/apis/${group}/${(served.find((version: any) => version.storage) ?? served[0])?.name}`;
    const objects = await list(`${base}/${names.plural}`);
    if (objects.length > MAX_OBJECTS) return void (isCrowded = true);
    for (const object of objects) {
      const { namespace, name, finalizers } = object.metadata;
      const scope = namespace ? `/namespaces/${namespace}` : '';
      if (finalizers?.length) await discard(`${base}${scope}/${names.plural}/${name}`, object);
    }
    // Without the server's own finalizer the objects would stay in etcd, and return with the next CRD of this name.
    await discard(path, crd, ['customresourcecleanup.apiextensions.k8s.io']);
  }

  async function sweep(): Promise<string[]> {
    const found = [];
    for (const kind of ADMISSION_KINDS) {
      for (const object of await list(`${ADMISSION}/${kind}`)) {
        found.push(object);
        await discard(`${ADMISSION}/${kind}/${object.metadata.name}`, object);
      }
    }
    const leases = await list(`${COORDINATION}/leases?labelSelector=!apiserver.kubernetes.io/identity`);
    for (const lease of leases) {
      await discard(`${COORDINATION}/namespaces/${lease.metadata.namespace}/leases/${lease.metadata.name}`, lease);
    }
    const crds = await list(CRDS);
    await Promise.all(crds.map(discardCrd));
    return [...found, ...leases, ...crds].map(object => object.metadata.name);
  }

  await waitFor(sweep, names => isCrowded || names.length === 0, { timeoutMs: 10_000, description: 'leftovers to go' });
  return !isCrowded;
}
