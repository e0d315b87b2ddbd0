// Work that is replayed from a loopback server, since no API server on this machine could send it fast enough.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { Readable } from 'node:stream';
import type { Arena } from '../arena.js';
import { Contestant, type Name, type Reading } from '../contestant.js';
import { podOf } from '../objects.js';

const pod = podOf(2000);
const template = JSON.stringify({
  ...pod,
  metadata: { ...pod.metadata, name: 'pod-@I', uid: 'uid-@I', resourceVersion: '@V' },
});
const podText = (index: number, version: number) => template.replaceAll('@I', `${index}`).replace('@V', `${version}`);

function* eventLines(objects: number, events: number) {
  for (let from = 0; from < events; from += 25) {
    const line = (_: unknown, i: number) =>
      `{"type":"MODIFIED","object":${podText((from + i) % objects, objects + from + i + 1)}}\n`;
    yield Array.from({ length: 25 }, line).join('');
  }
}

async function replaying(
  arena: Arena,
  objects: number,
  events: number,
  run: (url: URL) => Contestant,
): Promise<Reading> {
  const tls = { cert: readFileSync(arena.access.certFile), key: readFileSync(arena.access.keyFile) };
  const server = createServer(tls, (request, response) => {
    const query = new URL(request.url!, 'https://127.0.0.1').searchParams;
    response.writeHead(200, { 'content-type': 'application/json' }).flushHeaders();
    if (query.has('watch')) return void Readable.from(eventLines(objects, events)).pipe(response, { end: false });
    const from = Number(query.get('continue') ?? 0);
    const to = Math.min(objects, from + Number(query.get('limit') ?? objects));
    const metadata = JSON.stringify({ resourceVersion: `${objects}`, continue: to < objects ? `${to}` : undefined });
    const items = Array.from({ length: to - from }, (_, i) => podText(from + i, from + i + 1));
    response.end(`{"kind":"PodList","apiVersion":"v1","metadata":${metadata},"items":[${items.join()}]}`);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  try {
    return await run(new URL(`https://127.0.0.1:${(server.address() as AddressInfo).port}`)).result();
  } finally {
    server.close().closeAllConnections();
  }
}

export const watching = (events: number) => async (arena: Arena, name: Name) => {
  const count = 1000 + events;
  const reading = await replaying(
    arena,
    1000,
    events,
    ({ origin: url }) => new Contestant(name, { ...arena.access, url, workload: 'watch', count }),
  );
  assert.equal(reading.work.selected, count);
  return reading;
};

export const starting =
  (count: number, variant = 'start') =>
  async (arena: Arena, name: Name) => {
    const workload = name === 'rxkube' ? variant : 'start';
    const reading = await replaying(
      arena,
      count,
      0,
      ({ origin: url }) => new Contestant(name, { ...arena.access, url, workload, count, settle: true }),
    );
    assert.equal(reading.work.handled, count);
    return reading;
  };

const UNSHARE = ['unshare', '--map-root-user', '--mount'];
const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
const MOUNT = `mount -t tmpfs tmpfs /var/run && mkdir -p ${SERVICE_ACCOUNT} && printf %s "$CA" > ${SERVICE_ACCOUNT}/ca.crt && printf %s "$TOKEN" > ${SERVICE_ACCOUNT}/token && exec "$@"`;

/** A service account has a fixed path, so the contestant gets a mount namespace of its own. */
export const canIdle = () => spawnSync(UNSHARE[0], [...UNSHARE.slice(1), 'true']).status === 0;

export const idling = (arena: Arena, name: Name) =>
  replaying(arena, 1, 0, ({ origin: url, port }) => {
    const { ca, token } = arena.access;
    const env = {
      CA: ca,
      TOKEN: token,
      HOME: arena.plane.directory,
      KUBERNETES_SERVICE_HOST: '127.0.0.1',
      KUBERNETES_SERVICE_PORT: port,
    };
    return new Contestant(
      name,
      { url, ca, token, workload: 'idle', settle: true },
      { wrapper: [...UNSHARE, 'sh', '-c', MOUNT, 'sh'], env },
    );
  });
