// Work on the real API server.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from 'rxkube/testing';
import { repeat } from '../../support/repeat.js';
import type { Arena } from '../arena.js';
import { Contestant, type Name, type Reading } from '../contestant.js';
import { settingsOf } from '../objects.js';

const COUNT = 2000;

/** By the API server's own count, conflicts included. */
async function widgetWrites({ api }: Arena): Promise<number> {
  const lines: string[] = (await api('GET', '/metrics')).body.split('\n');
  const counters = lines.filter(line =>
    /^apiserver_request_total\{.*resource="widgets".*verb="(PATCH|PUT|APPLY)"/.test(line),
  );
  return counters.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

export const converging =
  (action: 'reconcile' | 'handle') =>
  async (arena: Arena, name: Name): Promise<Reading> => {
    const namespace = await arena.namespace();
    const path = `/apis/bench.example.com/v1/namespaces/${namespace}/widgets`;
    const widget = { apiVersion: 'bench.example.com/v1', kind: 'Widget', spec: settingsOf(24) };
    await repeat(COUNT, 16, i => arena.api('POST', path, { ...widget, metadata: { name: `w${i}` } }));
    const before = await widgetWrites(arena);
    const workload = name === 'rxkube' ? action : 'reconcile';
    const reading = await new Contestant(name, { ...arena.access, workload, namespace, count: COUNT }).result();
    const { items } = (await arena.api('GET', path)).body;
    assert.equal(items.filter((item: any) => item.status.ready && item.metadata.finalizers.length === 1).length, COUNT);
    return { ...reading, writes: ((await widgetWrites(arena)) - before) / COUNT };
  };

/** Calls a second with one replica and then with two, of a handler that waits 50 ms and asks to be called again. */
export async function shardedThroughput(arena: Arena): Promise<number[]> {
  const namespace = await arena.namespace();
  await repeat(1000, 16, i =>
    arena.api('POST', `/api/v1/namespaces/${namespace}/configmaps`, { metadata: { name: `m${i}` } }),
  );
  const replicas: Contestant[] = [];
  const calls = () => Promise.all(replicas.map(replica => replica.next<number>('calls', 'calls')));
  const sum = (counts: number[]) => counts.reduce((a, b) => a + b);
  const rates = [];
  try {
    while (replicas.length < 2) {
      replicas.push(new Contestant('rxkube', { ...arena.access, workload: 'shard', namespace, shards: 8, waitMs: 50 }));
      await replicas.at(-1)!.next('calls');
      await waitFor(calls, counts => counts.every(count => count > 500), { timeoutMs: 90_000, intervalMs: 200 });
      const [before, since] = [sum(await calls()), performance.now()];
      await sleep(5000);
      rates.push(((sum(await calls()) - before) * 1000) / (performance.now() - since));
    }
  } finally {
    await Promise.all(replicas.map(replica => replica.stop()));
  }
  return rates;
}
