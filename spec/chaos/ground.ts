import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startControlPlane, waitFor } from 'rxkube/testing';
import { renderKubeconfig } from '../../lib/testing/control-plane/kubeconfig.js';
import { type Api, createApi } from '../support/api.js';
import type { Cluster } from '../support/cluster.js';
import type { Upstream } from '../support/proxy.js';
import { uniqueName } from '../support/unique-name.js';
import { CRD, widgetsPath } from './widget.js';

/** What a run needs of a cluster. The test runner's shared one will do. */
export type Ground = Upstream & Pick<Cluster, 'api' | 'restart' | 'stop' | 'token'>;

/** A control plane outside the test runner. */
export async function startGround(): Promise<Ground> {
  const plane = await startControlPlane();
  return {
    ...plane,
    api: createApi(plane),
    kubeConfigFor({ server = plane.url } = {}) {
      const kubeconfigPath = join(plane.directory, uniqueName('kubeconfig'));
      writeFileSync(kubeconfigPath, renderKubeconfig({ server, ca: plane.ca, user: { token: plane.token } }));
      const kubeConfig = new (plane.kubeConfig.constructor as new () => Cluster['kubeConfig'])();
      kubeConfig.loadFromFile(kubeconfigPath);
      return { kubeConfig, kubeconfigPath };
    },
  };
}

/** Creates a namespace in which widgets can be made, and returns its name. */
export async function widgetNamespace(api: Api): Promise<string> {
  const name = uniqueName('chaos');
  await api('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', CRD);
  await api('POST', '/api/v1/namespaces', { metadata: { name } });
  await waitFor(
    () => api('GET', widgetsPath(name)),
    ({ status }) => status === 200,
    { timeoutMs: 60_000, description: 'widgets to be served' },
  );
  return name;
}
