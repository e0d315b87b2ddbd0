import { copyFileSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ConfigMap, createOperator } from 'rxkube';
import { handle } from 'rxkube/operators';
import { waitFor } from 'rxkube/testing';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { sharedCluster } from '../support/cluster.js';
import { defer, suite } from '../support/suite.js';
import { temporaryDirectory } from '../support/temporary-directory.js';
import { type Build, deploy } from './deployed.js';

const test = suite('the examples’ manifests', { timeoutMs: 90_000 });
const cluster = await sharedCluster();
const EXAMPLES = new URL('../../examples/', import.meta.url);
const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const POD = { containers: [{ name: 'app', image: 'example:1' }] };
const FILES = temporaryDirectory();
const SINK_FILE = join(FILES, 'changes.ndjson');

// For the example that brings its own certificate. The API server's is valid for loopback.
process.env.TLS_DIR = FILES;
for (const part of ['crt', 'key'])
  copyFileSync(join(cluster.directory, `apiserver.${part}`), join(FILES, `tls.${part}`));

async function create(collection: string, object: object): Promise<string> {
  const { status, body } = await cluster.api('POST', collection, object);
  assert.is(status, 201, body.message);
  return `${collection}/${body.metadata.name}`;
}
const until = (path: string, accept: (object: any) => unknown) =>
  waitFor(async () => (await cluster.api('GET', path)).body, accept);
const gone = (path: string) => until(path, ({ code }) => code === 404);

/** What makes each example do its work, in a fresh namespace. One that has no entry only has to become ready. */
const WORK: Record<string, (namespace: string, port: number) => Promise<unknown>> = {
  async 'block-creation'(namespace) {
    const spec = { sizeGb: 1, public: true, replicas: 2 };
    const object = { apiVersion: 'example.com/v1', kind: 'Database', metadata: { name: 'a' }, spec };
    const databases = `/apis/example.com/v1/namespaces/${namespace}/databases`;
    assert.match((await cluster.api('POST', databases, object)).body.message, 'databases must be private');
    await create(databases, { ...object, spec: { ...spec, public: false } });
  },

  async 'mutating-defaults'(namespace) {
    const metadata = { name: 'a', labels: { 'example.com/defaults': 'true' } };
    const path = await create(`/api/v1/namespaces/${namespace}/pods`, { metadata, spec: POD });
    await until(path, ({ spec }) => spec.containers[0].resources.requests.cpu === '100m');
  },

  async 'hand-written-webhook'(namespace, port) {
    const rule = { apiGroups: ['apps'], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['deployments'] };
    const clientConfig = { url: `https://127.0.0.1:${port}/`, caBundle: btoa(cluster.ca) };
    const webhook = {
      name: 'a.example.com',
      clientConfig,
      rules: [rule],
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
    };
    const configurations = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
    const configuration = await create(configurations, { metadata: { name: namespace }, webhooks: [webhook] });
    defer(() => cluster.api('DELETE', configuration));
    const labels = { app: 'a' };
    const spec = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: POD } };
    const path = await create(`/apis/apps/v1/namespaces/${namespace}/deployments`, { metadata: { name: 'a' }, spec });
    await waitFor(
      () => cluster.api('PATCH', `${path}?dryRun=All`, { spec: { replicas: 0 } }),
      ({ body }) => body.message?.includes('must not be set to zero'),
    );
  },

  async express(namespace) {
    const metadata = { name: 'shop', labels: { 'flags.example.com/flags': 'published' } };
    const path = await create(`/api/v1/namespaces/${namespace}/configmaps`, { metadata, data: { search: 'on' } });
    await until(`${path}-json`, ({ data }) => data?.['flags.json'] === '{"search":true}');
    await cluster.api('DELETE', path);
  },

  async 'crontab-upgrade'(namespace) {
    const object = { apiVersion: 'example.com/v1', kind: 'CronTab', metadata: { name: 'a' }, hostPort: 'db:5432' };
    const path = await create(`/apis/example.com/v1/namespaces/${namespace}/crontabs`, object);
    await until(path.replace('/v1/', '/v2/'), ({ port, status }) => port === 5432 && status?.target === 'db:5432');
  },

  async 'versioned-handlers'() {
    const object = {
      apiVersion: 'example.com/v1',
      kind: 'Tenant',
      metadata: { name: 'a' },
      spec: { displayName: 'A' },
    };
    await until(await create('/apis/example.com/v1/tenants', object), ({ status }) => status?.handledAs === 'v1');
  },

  async 'web-app'(namespace) {
    const spec = { image: 'example:1', replicas: 1, port: 80 };
    const object = { apiVersion: 'example.com/v1', kind: 'WebApp', metadata: { name: 'a' }, spec };
    await until(
      await create(`/apis/example.com/v1/namespaces/${namespace}/webapps`, object),
      ({ status }) => status?.url,
    );
  },

  async certificates(namespace) {
    const spec = { secretName: 'a', issuerRef: { name: 'external' } };
    const object = { apiVersion: 'cert-manager.io/v1', kind: 'Certificate', metadata: { name: 'a' }, spec };
    const path = await create(`/apis/cert-manager.io/v1/namespaces/${namespace}/certificates`, object);
    await until(path, ({ metadata }) => metadata.finalizers);
    await cluster.api('DELETE', path);
    await gone(path);
  },

  async sinks(namespace) {
    await create(`/api/v1/namespaces/${namespace}/configmaps`, { metadata: { name: 'a' } });
    await waitFor(() => readFileSync(SINK_FILE, 'utf8').includes(namespace));
  },

  async 'grace-delete'(namespace) {
    const metadata = { name: 'a', labels: { 'kusionstack.io/control': 'true' } };
    const path = await create(`/api/v1/namespaces/${namespace}/pods`, { metadata, spec: POD });
    await until(path, ({ status }) => status.conditions?.some(({ type }: any) => type.endsWith('/service-ready')));
    const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name: 'a' } };
    assert.is((await cluster.api('POST', `${path}/eviction`, eviction)).status, 429);
    await gone(path);
  },
};

/** The second argument of `build`, for the examples that need one. */
const SETTINGS: Record<string, unknown> = {
  certificates: async () => {},
  sinks: { file: SINK_FILE },
  'grace-delete': { featureGates: { GraceDeleteWebhook: true } },
};

for (const name of readdirSync(EXAMPLES).filter(name => existsSync(new URL(`${name}/operator.ts`, EXAMPLES)))) {
  test(`${name}: they are accepted, and it works with its ServiceAccount’s token`, async () => {
    const { build } = await import(`../../examples/${name}/operator.ts`);
    const foreignCrd = new URL(`${name}/crd.yaml`, EXAMPLES);
    if (existsSync(foreignCrd)) await create(CRDS, parse(readFileSync(foreignCrd, 'utf8')));
    const { op, logged, port } = await deploy(cluster, options => build(options, SETTINGS[name]));
    await op.ready({ timeoutMs: 40_000 });
    await WORK[name]?.(await cluster.namespace(), port);
    await op.close();
    assert.equal(
      logged.filter(line => /forbidden|Grant the verb|Set leaderElection/i.test(line)),
      [],
    );
  });
}

/** Uses a finalizer, state, Events and shards, in one namespace. */
const confinedTo =
  (namespace: string): Build =>
  options => {
    const leaderElection = { shards: 2 };
    const op = createOperator({ name: 'confined.example.com', namespaces: [namespace], leaderElection, ...options });
    const record = handle('record', { create: ({ event }) => event('Seen', 'It is there'), delete() {} });
    return { op, pipelines: [op.watch(ConfigMap).pipe(record)] };
  };

test('an operator that is confined to a namespace works with Roles alone', async () => {
  const namespace = await cluster.namespace();
  const { op, logged, objects } = await deploy(cluster, confinedTo(namespace));
  assert.not(objects.some(({ kind }) => kind.startsWith('Cluster')));
  const path = await create(`/api/v1/namespaces/${namespace}/configmaps`, { metadata: { name: 'a' } });
  await until(`/api/v1/namespaces/${namespace}/events`, ({ items }) => items[0]?.reason === 'Seen');
  await cluster.api('DELETE', path);
  await gone(path);
  await op.close();
  assert.equal(logged, []);
});

test('with one needed verb removed, the error names it', async () => {
  const namespace = await cluster.namespace();
  const { logged } = await deploy(cluster, confinedTo(namespace), objects => {
    const rule = objects.flatMap(({ rules = [] }) => rules).find(({ resources }) => resources[0] === 'configmaps');
    rule.verbs = rule.verbs.filter((verb: string) => verb !== 'patch');
  });
  await create(`/api/v1/namespaces/${namespace}/configmaps`, { metadata: { name: 'a' } });
  const remedy = `Grant the verb "patch" on "configmaps" (API group "") in namespace ${namespace}`;
  await waitFor(
    () => logged,
    lines => lines.some(line => line.includes(remedy)),
  );
});

test.run();
