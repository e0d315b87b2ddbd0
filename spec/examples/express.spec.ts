import { waitFor } from 'rxkube/testing';
import * as assert from 'uvu/assert';
import { sharedCluster } from '../support/cluster.js';
import { startProgram } from '../support/process.js';
import { startProxy } from '../support/proxy.js';
import { suite } from '../support/suite.js';

const test = suite('the Express example');
const cluster = await sharedCluster();

test('it serves its cache, streams changes, publishes, and exits by itself with a stream open', async () => {
  const [namespace, proxy] = await Promise.all([cluster.namespace(), startProxy(cluster)]);
  const configMaps = `/api/v1/namespaces/${namespace}/configmaps`;
  const program = startProgram('examples/express/main.ts', { env: { KUBECONFIG: proxy.kubeconfigPath, PORT: '0' } });
  const url = `http://127.0.0.1:${(await program.waitForLine('Listening on port')).split(' ').at(-1)}`;
  const get = async (path: string) => (await fetch(url + path)).text();

  let events = '';
  const stream = (await fetch(`${url}/events`)).body!.pipeThrough(new TextDecoderStream());
  const streamed = stream.pipeTo(new WritableStream({ write: text => void (events += text) }));

  const metadata = { name: 'shop', labels: { 'flags.example.com/flags': 'published' } };
  await cluster.api('POST', configMaps, { metadata, data: { checkout: 'on', search: 'off' } });
  const summary = JSON.stringify({ namespace, name: 'shop', flags: { checkout: true, search: false } });
  await waitFor(() => events.includes(`event: added\ndata: ${summary}\n\n`));
  assert.is(await get(`/flags/${namespace}/shop`), summary);
  assert.match(await get('/flags'), summary);
  assert.is(await get('/'), 'Hello\n');
  assert.is(proxy.openWatches('/configmaps').length, 1);

  const copy = await waitFor(async () => (await cluster.api('GET', `${configMaps}/shop-json`)).body.data);
  assert.equal(copy, { 'flags.json': '{"checkout":true,"search":false}' });
  assert.is(await get('/leader'), '{"leader":true}');
  assert.match(await get('/metrics'), 'rxkube_leases_held{operator="flags.example.com"} 1');

  await cluster.api('DELETE', `${configMaps}/shop`);
  await waitFor(() => events.includes(`event: deleted\ndata: ${summary}\n\n`));
  assert.is((await fetch(`${url}/flags/${namespace}/shop`)).status, 404);

  assert.equal(await program.kill('SIGTERM'), { code: 0, signal: null });
  await streamed;
});

test.run();
