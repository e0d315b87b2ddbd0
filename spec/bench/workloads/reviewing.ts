// Reviews over TLS, sent by this process as the API server would send them.
import assert from 'node:assert/strict';
import { Agent, request } from 'node:https';
import { waitFor } from 'rxkube/testing';
import { freePort } from '../../support/free-port.js';
import { repeat } from '../../support/repeat.js';
import type { Arena } from '../arena.js';
import { Contestant, type Name, type Reading } from '../contestant.js';
import { conversionReview, podReviews } from '../objects.js';

type Workload = 'validate' | 'mutate' | 'convert';
const CONNECTIONS = 32;

/** What to send, and how to tell that the answer is right. Every tenth Pod breaks the policy. */
function exchangeOf(workload: Workload, bytes: number) {
  const [good, bad] = (workload === 'convert' ? [conversionReview()] : podReviews(bytes)).map(text =>
    Buffer.from(text),
  );
  const isBad = (i: number) => workload === 'validate' && i % 10 === 0;
  const checks: Record<Workload, (response: any, i: number) => boolean> = {
    validate: ({ allowed }, i) => allowed === !isBad(i),
    mutate: ({ patch }) => JSON.parse(atob(patch)).some(({ path }: any) => path === '/metadata/labels/team'),
    convert: ({ convertedObjects }) => convertedObjects[0].spec.port === 5432,
  };
  return { bodyOf: (i: number) => (isBad(i) ? bad : good), isRight: checks[workload] };
}

export const reviewing =
  (workload: Workload, bytes = 5000, count = 20_000) =>
  async (arena: Arena, name: Name): Promise<Reading> => {
    const contestant = new Contestant(name, { ...arena.access, workload, port: await freePort() });
    const agent = new Agent({ keepAlive: true, ca: arena.access.ca, maxSockets: CONNECTIONS });
    const { bodyOf, isRight } = exchangeOf(workload, bytes);
    try {
      const { port, path } = await contestant.next<{ port: number; path: string }>('listening');
      const options = {
        host: '127.0.0.1',
        port,
        path: `${path}?timeout=10s`,
        method: 'POST',
        agent,
        headers: { 'content-type': 'application/json' },
      };
      const post = (body: Buffer) =>
        new Promise<string>((resolve, reject) => {
          request(options, response => {
            let text = '';
            response.on('data', chunk => (text += chunk)).on('end', () => resolve(text));
          })
            .on('error', reject)
            .end(body);
        });
      const send = async (i: number) => {
        const since = performance.now();
        const text = await post(bodyOf(i));
        const ms = performance.now() - since;
        assert.ok(isRight(JSON.parse(text).response, i), text);
        return ms;
      };

      await waitFor(() => send(0));
      await repeat(count / 4, CONNECTIONS, send);
      await contestant.next('started', 'start');
      const latencies: number[] = [];
      await repeat(count, CONNECTIONS, async i => latencies.push(await send(i)));
      return {
        ...(await contestant.result('finish')),
        p99Ms: latencies.sort((a, b) => a - b)[Math.floor(count * 0.99)],
      };
    } finally {
      agent.destroy();
      await contestant.stop();
    }
  };
