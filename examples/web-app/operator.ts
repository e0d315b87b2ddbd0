import * as t from 'io-ts';
import { merge } from 'rxjs';
import { createOperator, customResource, Deployment, type ObjectOf, type OperatorOptions, Service } from 'rxkube';
import { reconcile, toOwner } from 'rxkube/operators';

export const WebApp = customResource({
  group: 'example.com',
  kind: 'WebApp',
  plural: 'webapps',
  scope: 'Namespaced',
  storage: 'v1',
  versions: {
    v1: t.intersection([
      t.type({ spec: t.type({ image: t.string, replicas: t.Int, port: t.Int }) }),
      t.partial({ status: t.partial({ url: t.string, readyReplicas: t.Int, observedGeneration: t.Int }) }),
    ]),
  },
});
type WebApp = ObjectOf<typeof WebApp>;

const APP_LABEL = 'example.com/web-app';

function deploymentFor({ metadata: { name }, spec: { image, replicas, port } }: WebApp) {
  const labels = { [APP_LABEL]: name };
  const containers = [{ name: 'app', image, ports: [{ containerPort: port }] }];
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name, labels },
    spec: { replicas, selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } },
  };
}

function serviceFor({ metadata: { name }, spec: { port } }: WebApp) {
  const labels = { [APP_LABEL]: name };
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name, labels },
    spec: { selector: labels, ports: [{ port: 80, targetPort: port }] },
  };
}

export function build(options: Partial<OperatorOptions> = {}) {
  const op = createOperator({ name: 'web-apps.example.com', ...options });
  const apps = op.watch(WebApp);
  const children = { labelSelector: APP_LABEL, metadataOnly: true } as const;

  const deploy = merge(
    apps,
    merge(op.watch(Deployment, children), op.watch(Service, children)).pipe(toOwner(apps)),
  ).pipe(
    reconcile('deploy', async ({ object, apply }) => {
      const [deployment] = await Promise.all([apply(deploymentFor(object)), apply(serviceFor(object))]);
      const { name, namespace, generation } = object.metadata;
      const readyReplicas: number = deployment.status?.readyReplicas ?? 0;
      return { status: { url: `http://${name}.${namespace}.svc`, readyReplicas, observedGeneration: generation } };
    }),
  );

  const rules = [
    { apiGroups: ['apps'], resources: ['deployments'], verbs: ['create', 'patch'] },
    { apiGroups: [''], resources: ['services'], verbs: ['create', 'patch'] },
  ];
  return { op, pipelines: [op.install(WebApp), deploy], rules };
}
