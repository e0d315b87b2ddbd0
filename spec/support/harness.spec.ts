import type { IncomingMessage } from 'node:http';
import { get } from 'node:https';
import { createInterface } from 'node:readline';
import * as assert from 'uvu/assert';
import { waitFor } from 'rxkube/testing';
import { createApi } from './api.js';
import { sharedCluster } from './cluster.js';
import { startProxy, type Proxy } from './proxy.js';
import { removeLeftovers } from './runner/leftovers.js';
import { suite } from './suite.js';

const test = suite('test harness');
const cluster = await sharedCluster();
const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';

const through = (proxy: Proxy) => createApi({ ...cluster, url: proxy.url });
const fails = (promise: Promise<unknown>) =>
  promise.then(
    () => false,
    () => true,
  );

async function watchConfigMaps(proxy: Proxy) {
  const path = `/api/v1/namespaces/${await cluster.namespace()}/configmaps`;
  const options = { ca: cluster.ca, agent: false, headers: { authorization: `Bearer ${cluster.token}` } };
  const response = await new Promise<IncomingMessage>((resolve, reject) =>
    get(`${proxy.url}${path}?watch=true&resourceVersion=0`, options, resolve).on('error', reject),
  );
  const lines: string[] = [];
  createInterface({ input: response })
    .on('line', line => lines.push(line))
    .on('error', () => undefined);
  return { response, lines, create: (name: string) => cluster.api('POST', path, { metadata: { name } }) };
}

test('a service account has the rights it was given, and no others', async () => {
  const namespace = await cluster.namespace();
  const { token } = await cluster.serviceAccount([{ apiGroups: [''], resources: ['pods'], verbs: ['list'] }], {
    namespace,
  });
  const api = createApi({ ...cluster, token });
  assert.is((await api('GET', `/api/v1/namespaces/${namespace}/pods`)).status, 200);
  assert.is((await api('GET', `/api/v1/namespaces/${namespace}/secrets`)).status, 403);
  assert.is((await api('GET', '/api/v1/pods')).status, 403);
});

test('the API server accepts a client certificate', async () => {
  const { cert, key } = await cluster.clientCertificate('ada');
  const { kubeconfigPath } = cluster.kubeConfigFor({
    user: { 'client-certificate-data': btoa(cert), 'client-key-data': btoa(key) },
  });
  assert.match(await cluster.kubectl('--kubeconfig', kubeconfigPath, 'auth', 'whoami'), /Username +ada/);
});

test('the proxy records requests and answers chosen ones itself', async () => {
  const proxy = await startProxy(cluster);
  const api = through(proxy);
  const path = `/api/v1/namespaces/${await cluster.namespace()}/configmaps`;
  proxy.intercept({ method: 'POST' }, { status: 429 }, { times: 1 });
  await api('POST', path, { metadata: { name: 'a' } });
  await api('POST', path, { metadata: { name: 'a' } });
  assert.is((await api('GET', path)).body.items.length, 1);
  assert.equal(
    proxy.writes('configmaps').map(({ status }) => status),
    [429, 201],
  );
  assert.is(proxy.connections.length, 1);

  proxy.intercept({ method: 'DELETE' }, 'lose-response');
  assert.ok(await fails(through(proxy)('DELETE', `${path}/a`)));
  assert.is((await cluster.api('GET', `${path}/a`)).status, 404);
});

test('the proxy refuses connections until told otherwise', async () => {
  const proxy = await startProxy(cluster);
  const undo = proxy.refuse();
  assert.ok(await fails(through(proxy)('GET', '/version')));
  undo();
  assert.is((await through(proxy)('GET', '/version')).status, 200);
});

test('the proxy holds, adds to and ends a watch', async () => {
  const proxy = await startProxy(cluster);
  const { response, lines, create } = await watchConfigMaps(proxy);
  const release = proxy.holdWatchEvents();
  await create('held');
  proxy.injectLine('{broken');
  await waitFor(() => lines.length === 1);
  release();
  await waitFor(() => lines.length === 2);
  assert.is(lines[0], '{broken');
  assert.match(lines[1]!, '"held"');

  proxy.delayWatchEvents(200);
  const createdAt = Date.now();
  await create('late');
  await waitFor(() => lines.length === 3);
  assert.ok(Date.now() - createdAt >= 195);

  proxy.endWatches();
  await waitFor(() => response.complete && proxy.openWatches().length === 0);
});

test('a stalled watch stays open and silent while a new one works', async () => {
  const proxy = await startProxy(cluster);
  const old = await watchConfigMaps(proxy);
  proxy.stall();
  const fresh = await watchConfigMaps(proxy);
  await old.create('unseen');
  await fresh.create('seen');
  await waitFor(() => fresh.lines.length === 1);
  assert.equal(old.lines, []);
  assert.is(proxy.openWatches().length, 2);
  proxy.cut();
  await waitFor(() => proxy.openSockets() === 0 && proxy.openWatches().length === 0);
});

test('leftovers go despite finalizers and dead webhooks, and their objects do not return', async () => {
  const schema = { openAPIV3Schema: { type: 'object' } };
  const crd = {
    metadata: { name: 'relics.harness.test' },
    spec: {
      group: 'harness.test',
      scope: 'Cluster',
      names: { kind: 'Relic', plural: 'relics' },
      versions: ['v1', 'v2'].map(name => ({ name, served: true, storage: name === 'v1', schema })),
    },
  };
  const relics = '/apis/harness.test/v1/relics';
  const relic = {
    apiVersion: 'harness.test/v1',
    kind: 'Relic',
    metadata: { name: 'a', finalizers: ['harness.test/keep'] },
  };
  const clientConfig = { url: 'https://127.0.0.1:1/' };

  await cluster.api('POST', CRDS, crd);
  await waitFor(
    () => cluster.api('POST', relics, relic),
    ({ status }) => status === 201,
  );
  const converting = await cluster.api('PATCH', `${CRDS}/${crd.metadata.name}`, {
    spec: {
      versions: crd.spec.versions.map(version => ({ ...version, storage: !version.storage })),
      conversion: { strategy: 'Webhook', webhook: { clientConfig, conversionReviewVersions: ['v1'] } },
    },
  });
  const rules = [{ apiGroups: ['harness.test'], apiVersions: ['*'], resources: ['*'], operations: ['*'] }];
  const validating = await cluster.api(
    'POST',
    '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations',
    {
      metadata: { name: 'dead' },
      webhooks: [
        { name: 'dead.harness.test', clientConfig, rules, sideEffects: 'None', admissionReviewVersions: ['v1'] },
      ],
    },
  );
  const leases = `/apis/coordination.k8s.io/v1/namespaces/${await cluster.namespace()}/leases`;
  const lease = await cluster.api('POST', leases, { metadata: { name: 'held' }, spec: { holderIdentity: 'gone' } });
  assert.equal([converting.status, validating.status, lease.status], [200, 201, 201]);

  await removeLeftovers(cluster.api);

  assert.equal((await cluster.api('GET', leases)).body.items, []);
  assert.is((await cluster.api('POST', CRDS, crd)).status, 201);
  const { body } = await waitFor(
    () => cluster.api('GET', relics),
    ({ status }) => status === 200,
  );
  assert.equal(body.items, []);
});

test('the shared cluster can be restarted from a test file', async () => {
  const namespace = await cluster.namespace();
  await cluster.restart();
  assert.is((await cluster.api('GET', `/api/v1/namespaces/${namespace}`)).status, 200);
});

test.run();
