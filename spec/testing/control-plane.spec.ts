import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { startControlPlane, waitFor, type KubectlError } from 'rxkube/testing';
import { prepareApiServer } from '../../lib/testing/control-plane/api-server.js';
import { createApi } from '../support/api.js';
import { startProgram } from '../support/process.js';
import { rejection } from '../support/rejection.js';
import { defer, suite } from '../support/suite.js';
import { temporaryDirectory } from '../support/temporary-directory.js';

const test = suite('startControlPlane');
const cluster = await startControlPlane({ controllerManager: 'if-available' });
defer(cluster.stop);
const api = createApi(cluster);
const CONFIG_MAPS = '/api/v1/namespaces/default/configmaps';

const processesUsing = (directory: string) =>
  execFileSync('ps', ['-A', '-ww', '-o', 'args='], { encoding: 'utf8' })
    .split('\n')
    .filter(line => line.includes(directory));

test('serves on loopback, with the default namespace and RBAC', async () => {
  assert.match(cluster.url, /^https:\/\/127\.0\.0\.1:\d+$/);
  assert.is(cluster.kubeConfig.getCurrentCluster()?.server, cluster.url);
  assert.is((await api('GET', '/api/v1/namespaces/default')).status, 200);
  const { exitCode, stderr } = await cluster.tryKubectl('get', 'secrets', '--as=nobody');
  assert.is(exitCode, 1);
  assert.match(stderr, 'Forbidden');
});

test('kubectl takes input, returns output, and rejects with the reason', async () => {
  const input = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'piped' } };
  assert.is(await cluster.kubectl('create', '-f', '-', { input }), 'configmap/piped created\n');
  const error = await rejection<KubectlError>(cluster.kubectl('create', '-f', '-', { input: JSON.stringify(input) }));
  assert.match(error.message, 'already exists');
  assert.match(error.stderr, 'already exists');
  assert.equal([error.exitCode, error.stdout], [1, '']);
});

(cluster.controllerManager ? test : test.skip)('the controller manager collects garbage', async () => {
  const { body: owner } = await api('POST', CONFIG_MAPS, { metadata: { name: 'owner' } });
  const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid: owner.metadata.uid }];
  assert.is((await api('POST', CONFIG_MAPS, { metadata: { name: 'child', ownerReferences } })).status, 201);
  await api('DELETE', `${CONFIG_MAPS}/owner`);
  await waitFor(
    () => api('GET', `${CONFIG_MAPS}/child`),
    ({ status }) => status === 404,
    { timeoutMs: 45_000 },
  );
});

test('a restart takes the server down, then brings back the same address and data', async () => {
  const { body: before } = await api('POST', CONFIG_MAPS, { metadata: { name: 'kept' } });
  const restarted = cluster.restart({ downMs: 300 });
  await waitFor(
    () => api('GET', '/version').catch(error => error),
    ({ code }) => code === 'ECONNREFUSED',
  );
  await restarted;
  assert.equal((await api('GET', `${CONFIG_MAPS}/kept`)).body, before);
});

test('a server that does not count as ready says why', async () => {
  const directory = temporaryDirectory();
  const stranger = await prepareApiServer({
    directory,
    port: Number(new URL(cluster.url).port),
    etcdUrl: '',
    clientCa: undefined,
  });
  assert.is(await stranger.isReady(), 'it has not issued its certificate');
  writeFileSync(join(directory, 'apiserver.crt'), cluster.ca);
  assert.is(await stranger.isReady(), `${cluster.url}/readyz answered 401`);
});

test('stop leaves nothing, even in the middle of a restart', async () => {
  assert.ok(processesUsing(cluster.directory).length >= 3);
  const interrupted = rejection(cluster.restart({ downMs: 600_000 }));
  await Promise.all([cluster.stop(), cluster.stop()]);
  assert.match((await interrupted).message, 'was stopped');
  assert.equal(processesUsing(cluster.directory), []);
  assert.not(existsSync(cluster.directory));
});

test('nothing outlives a process that is killed', async () => {
  const program = startProgram(new URL('fixtures/hold-control-plane.ts', import.meta.url));
  const directory = (await program.waitForLine('running in ', { timeoutMs: 50_000 })).replace('running in ', '');
  assert.ok(processesUsing(directory).length >= 2);
  await program.kill('SIGKILL');
  await waitFor(
    () => processesUsing(directory),
    left => left.length === 0,
  );
  assert.not(existsSync(directory));
});

test('a taken port is retried, and any other failure is quoted from the log', async () => {
  const squatter = createServer();
  await once(squatter.listen(0, '127.0.0.1'), 'listening');
  defer(() => squatter.close());
  const taken = `http://127.0.0.1:${(squatter.address() as AddressInfo).port}`;

  // An etcd that is sent to the taken port the first time only.
  const assets = temporaryDirectory();
  const marker = join(assets, 'tried');
  const { etcd, apiServer, kubectl } = cluster.binaries;
  const wrapper = `[ -e "${marker}" ] || { touch "${marker}"; set -- "$@" --listen-client-urls=${taken}; }\nexec "${etcd}" "$@"`;
  writeFileSync(join(assets, 'etcd'), `#!/bin/sh\n${wrapper}\n`, { mode: 0o755 });
  symlinkSync(apiServer, join(assets, 'kube-apiserver'));
  symlinkSync(kubectl, join(assets, 'kubectl'));
  const original = process.env;
  process.env = { ...original, KUBEBUILDER_ASSETS: assets };
  defer(() => (process.env = original));

  const { message } = await rejection(startControlPlane({ apiServerFlags: ['--no-such-flag'] }));
  assert.ok(existsSync(marker));
  assert.match(message, /^kube-apiserver exited with 1 .*unknown flag: --no-such-flag/s);

  assert.match((await rejection(startControlPlane({ controllerManager: true }))).message, 'no kube-controller-manager');
});

test.run();
