import { join } from 'node:path';
import { type ControlPlane, startControlPlane, waitFor } from 'rxkube/testing';
import { type Api, createApi } from '../support/api.js';
import { uniqueName } from '../support/unique-name.js';

/** The real control plane, whose certificate the loopback servers borrow. */
export interface Arena {
  plane: ControlPlane;
  api: Api;
  /** What every contestant is told. */
  access: { url: string; ca: string; token: string; kubeconfigPath: string; certFile: string; keyFile: string };
  namespace(name?: string): Promise<string>;
}

export async function openArena(): Promise<Arena> {
  const plane = await startControlPlane();
  const api = createApi(plane);
  const { url, ca, token, kubeconfigPath, directory } = plane;
  const namespace = async (name = uniqueName('bench')) =>
    (await api('POST', '/api/v1/namespaces', { metadata: { name } })).body.metadata.name;

  async function install(group: string, kind: string, versions: string[]) {
    const plural = `${kind.toLowerCase()}s`;
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    const served = versions.map((name, i) => ({
      name,
      served: true,
      storage: i === 0,
      schema,
      subresources: { status: {} },
    }));
    await api('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
      metadata: { name: `${plural}.${group}` },
      spec: { group, scope: 'Namespaced', names: { kind, plural }, versions: served },
    });
    await waitFor(async () => (await api('GET', `/apis/${group}/v1/${plural}`)).status === 200);
  }
  await Promise.all([
    install('bench.example.com', 'Widget', ['v1']),
    install('bench.example.com', 'Site', ['v2', 'v1']),
    install('pepr.dev', 'PeprStore', ['v1']),
    namespace('pepr-system'),
  ]);
  const [certFile, keyFile] = [join(directory, 'apiserver.crt'), join(directory, 'apiserver.key')];
  return { plane, api, namespace, access: { url, ca, token, kubeconfigPath, certFile, keyFile } };
}
