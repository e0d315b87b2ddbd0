import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { waitFor } from 'rxkube/testing';
import * as assert from 'uvu/assert';
import { startProgram } from '../support/process.js';
import { cluster, latch, objects } from '../support/scene.js';
import { defer, suite } from '../support/suite.js';
import { temporaryDirectory } from '../support/temporary-directory.js';

const test = suite('the examples of watches and handlers');

async function startExample(name: string, env = {}) {
  const program = startProgram(`examples/${name}/main.ts`, { env: { KUBECONFIG: cluster.kubeconfigPath, ...env } });
  await program.waitForLine('"Ready"');
  return program;
}

async function serve(statusFor: (request: IncomingMessage, body: string) => number | Promise<number>) {
  const server = createServer(async (request, response) =>
    response.writeHead(await statusFor(request, await text(request))).end(),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

test('certificates: only the outside issuer gets a finalizer, and is revoked on deletion', async () => {
  await cluster.kubectl('apply', '-f', 'examples/certificates/crd.yaml');
  const namespace = await cluster.namespace();
  const revoked: string[] = [];
  const ISSUER_URL = await serve(request => (revoked.push(decodeURIComponent(request.url!)) === 1 ? 503 : 204));
  const program = await startExample('certificates', { ISSUER_URL });
  const path = `/apis/cert-manager.io/v1/namespaces/${namespace}/certificates`;
  const get = async (name: string) => (await cluster.api('GET', `${path}/${name}`)).body;
  for (const name of ['local', 'external']) {
    const spec = { secretName: name, issuerRef: { name } };
    await cluster.api('POST', path, {
      apiVersion: 'cert-manager.io/v1',
      kind: 'Certificate',
      metadata: { name },
      spec,
    });
  }
  await waitFor(async () => (await get('external')).metadata.finalizers);
  assert.is((await get('local')).metadata.finalizers, undefined);
  await cluster.api('DELETE', path);
  await waitFor(async () => (await get('external')).code === 404);
  assert.equal(revoked, Array(2).fill(`/certificates/${namespace}/external`));
  assert.is((await program.kill('SIGINT')).code, 0);
});

test('web-app: it makes its children, reports their status, and puts a deleted one back', async () => {
  const namespace = await cluster.namespace();
  await startExample('web-app');
  const [apps, deployment, service] = [
    `/apis/example.com/v1/namespaces/${namespace}/webapps`,
    `/apis/apps/v1/namespaces/${namespace}/deployments/shop`,
    `/api/v1/namespaces/${namespace}/services/shop`,
  ];
  const get = async (path: string) => (await cluster.api('GET', path)).body;
  const spec = { image: 'shop:1', replicas: 2, port: 8080 };
  await cluster.api('POST', apps, { apiVersion: 'example.com/v1', kind: 'WebApp', metadata: { name: 'shop' }, spec });
  await waitFor(async () => (await get(deployment)).spec.replicas === 2);
  await cluster.api('PATCH', `${deployment}/status`, { status: { replicas: 2, readyReplicas: 2 } });
  const { status } = await waitFor(
    () => get(`${apps}/shop`),
    app => app.status.readyReplicas === 2,
  );
  assert.equal(status, { url: `http://shop.${namespace}.svc`, readyReplicas: 2, observedGeneration: 1 });
  const { uid } = (await get(service)).metadata;
  await cluster.api('DELETE', service);
  await waitFor(
    () => get(service),
    ({ spec, metadata }) => spec.ports[0].targetPort === 8080 && metadata.uid !== uid,
  );
});

test('sinks: the file gets every change, and the slow endpoint the first and the latest', async () => {
  const maps = await objects();
  const SINK_FILE = join(temporaryDirectory(), 'changes.ndjson');
  const ours = (changes: any[]) =>
    changes
      .filter(({ object }) => object.metadata.namespace === maps.namespace)
      .map(({ type, object }) => `${type} ${object.data.n}`);
  const [release, posted] = [latch(), [] as unknown[]];
  const SINK_URL = await serve(async (_, body) => {
    posted.push(JSON.parse(body));
    if (body.includes(maps.namespace)) await release.opened;
    return 200;
  });
  await startExample('sinks', { SINK_FILE, SINK_URL });
  await maps.create('a', { data: { n: '0' } });
  await waitFor(() => ours(posted).length);
  for (const n of ['1', '2']) await maps.patch('a', { data: { n } });
  await maps.delete('a');
  const filed = () =>
    ours(
      readFileSync(SINK_FILE, 'utf8')
        .trim()
        .split('\n')
        .map(line => JSON.parse(line)),
    );
  assert.equal(await waitFor(filed, lines => lines.length === 4), ['added 0', 'modified 1', 'modified 2', 'deleted 2']);
  release.open();
  assert.equal(
    await waitFor(
      () => ours(posted),
      lines => lines.length === 2,
    ),
    ['added 0', 'deleted 2'],
  );
});

test.run();
