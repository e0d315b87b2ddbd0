import { waitFor } from 'rxkube/testing';
import * as assert from 'uvu/assert';
import { shardOf } from '../../lib/election/lease-format.js';
import { sharedCluster } from '../support/cluster.js';
import { startProgram } from '../support/process.js';
import { startProxy } from '../support/proxy.js';
import { suite } from '../support/suite.js';

const test = suite('replicas as processes', { timeoutMs: 120_000 });
const cluster = await sharedCluster();
const LEASE_MS = 2000;
const OBJECTS = 9;

interface Call {
  shards: number;
  uid: string;
  round: string;
  at: number;
}

const leaseOf = ({ shards, uid }: Call) =>
  shards === 1 ? 'by-1.example.com' : `by-3.example.com-shard-${shardOf(uid, 3)}-of-3`;

test('under a cut connection, a long pause and kill -9, only a lease’s holder starts handlers, and all get handled', async () => {
  const namespace = await cluster.namespace();
  const configMaps = `/api/v1/namespaces/${namespace}/configmaps`;
  const names = Array.from({ length: OBJECTS }, (_, i) => `object-${i}`);
  await Promise.all(names.map(name => cluster.api('POST', configMaps, { metadata: { name } })));

  // Each process runs one operator with a single Lease and one with three shards.
  const replicas = await Promise.all(
    [0, 1, 2].map(async () => {
      const proxy = await startProxy(cluster);
      const program = startProgram(new URL('fixtures/replica.ts', import.meta.url), {
        args: [namespace, String(LEASE_MS / 1000)],
        env: { KUBECONFIG: proxy.kubeconfigPath },
      });
      return { proxy, program, calls: () => program.stdout.map(line => JSON.parse(line) as Call) };
    }),
  );
  const allCalls = () =>
    replicas.flatMap(replica => replica.calls().map(call => ({ ...call, replica }))).sort((a, b) => a.at - b.at);
  const leader = () => allCalls().findLast(({ shards }) => shards === 1)!.replica;

  async function handled(round: string) {
    await Promise.all(names.map(name => cluster.api('PATCH', `${configMaps}/${name}`, { data: { round } })));
    await waitFor(
      () => new Set(allCalls().flatMap(call => (call.round === round ? `${call.shards} ${call.uid}` : []))).size,
      count => count === 2 * OBJECTS,
      { description: `both operators to handle every object in the round "${round}"` },
    );
  }
  const evenlyShared = () =>
    waitFor(
      async () => {
        const { items } = (await cluster.api('GET', `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases`))
          .body;
        return items.flatMap(({ metadata, spec }: any) => (/-shard-/.test(metadata.name) && spec.holderIdentity) || []);
      },
      holders => new Set(holders).size === 3,
      { timeoutMs: 60_000 },
    );

  await evenlyShared();
  await handled('start');
  for (const { proxy } of replicas) await waitFor(() => proxy.openWatches('/configmaps').length === 2);

  const cutOff = leader();
  const reconnect = cutOff.proxy.refuse();
  await handled('cut');
  reconnect();
  await evenlyShared();

  const paused = leader().program;
  paused.signal('SIGUSR2');
  await paused.waitForLine('pausing');
  const pausedAt = Date.now();
  await waitFor(() => allCalls().some(c => c.shards === 1 && c.replica.program !== paused && c.at > pausedAt));
  await handled('pause');
  paused.signal('SIGCONT');
  await paused.waitForLine('lease-lost');
  await evenlyShared();

  const killed = leader();
  await killed.program.kill();
  await handled('kill');

  const survivors = replicas.filter(replica => replica !== killed);
  for (const exit of await Promise.all(survivors.map(({ program }) => program.kill('SIGTERM')))) {
    assert.equal(exit, { code: 0, signal: null });
  }

  // The proxies are the witnesses: the last write to a call's Lease must be that replica's, and recent.
  const writes = replicas
    .flatMap(replica =>
      replica.proxy
        .writes('/leases')
        .filter(({ method, status }) => method !== 'DELETE' && (status === 200 || status === 201))
        .map(({ body, time }) => ({ replica, time, lease: JSON.parse(body) })),
    )
    .sort((a, b) => a.time - b.time);
  for (const call of allCalls()) {
    const last = writes.findLast(({ lease, time }) => lease.metadata.name === leaseOf(call) && time < call.at);
    const holds = last?.replica === call.replica && last.lease.spec.holderIdentity && call.at - last.time < LEASE_MS;
    assert.ok(holds, `a handler started at ${call.at} without ${leaseOf(call)}, last written at ${last?.time}`);
  }
});

test.run();
