// Serves one made-up watch of ConfigMaps on loopback, and nothing else. Each SIGUSR2 lets it go on to the next of
// the event counts in its arguments.
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { configMap, STEPS } from './config-map.js';

const ALIVE_AT_ONCE = 500;
const EVENTS_PER_CONNECTION = 25_000;
const stops = process.argv.slice(2).map(Number);
let limit = 0;
let resume = () => {};

function eventLine(number: number): string {
  const step = Math.floor(number / ALIVE_AT_ONCE) % STEPS;
  const index = Math.floor(number / (ALIVE_AT_ONCE * STEPS)) * ALIVE_AT_ONCE + (number % ALIVE_AT_ONCE);
  const object = configMap(index, step, 'default');
  Object.assign(object.metadata, { uid: `uid-${index}`, resourceVersion: String(number + 1) });
  return `${JSON.stringify({ type: step === 0 ? 'ADDED' : step === STEPS - 1 ? 'DELETED' : 'MODIFIED', object })}\n`;
}

function watch(response: ServerResponse, from: number, seconds: number): void {
  let next = from;
  resume = () => {
    while (next < limit && !response.writableEnded) {
      const hasRoom = response.write(eventLine(next++));
      if (next - from === EVENTS_PER_CONNECTION) response.end();
      if (!hasRoom) return;
    }
  };
  const timer = setTimeout(() => response.end(), seconds * 1000);
  response.on('drain', resume).on('close', () => clearTimeout(timer));
  response.flushHeaders();
  resume();
}

const server = createServer((request, response) => {
  const query = new URL(request.url!, 'http://127.0.0.1').searchParams;
  response.setHeader('content-type', 'application/json');
  if (query.has('watch')) watch(response, Number(query.get('resourceVersion')), Number(query.get('timeoutSeconds')));
  else response.end(JSON.stringify({ metadata: { resourceVersion: '0' }, items: [] }));
});
process.on('SIGUSR2', () => {
  limit = stops.shift() ?? limit;
  resume();
});
server.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${(server.address() as AddressInfo).port}`));
