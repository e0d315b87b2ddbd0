// The least that does the work in Node: node:https, JSON.parse, a Map and keep-alive. It checks and retries nothing.
import { readFileSync } from 'node:fs';
import https from 'node:https';
import { finish, listening, settings, start } from './meter.mjs';

const { url, ca, token, namespace, count } = settings;
const agent = new https.Agent({ keepAlive: true, ca });
const cache = new Map();

const open = (path, method = 'GET', body) =>
  new Promise((resolve, reject) => {
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/merge-patch+json' };
    https
      .request(url + path, { method, agent, headers }, resolve)
      .on('error', reject)
      .end(body && JSON.stringify(body));
  });

const read = stream =>
  new Promise(resolve => {
    const chunks = [];
    stream
      .on('data', chunk => chunks.push(chunk))
      .on('end', () => resolve(JSON.parse(Buffer.concat(chunks).toString())));
  });

async function inform(path, onChange) {
  let page;
  do {
    page = await read(await open(`${path}?limit=500&continue=${encodeURIComponent(page?.metadata.continue ?? '')}`));
    for (const object of page.items) cache.set(object.metadata.uid, object);
  } while (page.metadata.continue);
  cache.forEach(onChange);
  let rest = '';
  const events = await open(`${path}?watch=true&resourceVersion=${page.metadata.resourceVersion}`);
  events.setEncoding('utf8').on('data', chunk => {
    const lines = (rest + chunk).split('\n');
    rest = lines.pop();
    for (const line of lines) {
      const { object } = JSON.parse(line);
      cache.set(object.metadata.uid, object);
      onChange(object);
    }
  });
}

function serve(answer) {
  const server = https.createServer(
    { cert: readFileSync(settings.certFile), key: readFileSync(settings.keyFile) },
    async (request, response) => {
      const { apiVersion, kind, request: review } = await read(request);
      const body = JSON.stringify({ apiVersion, kind, response: { uid: review.uid, ...answer(review) } });
      response
        .writeHead(200, { 'content-type': 'application/json', 'content-length': Buffer.byteLength(body) })
        .end(body);
    },
  );
  server.listen(0, '127.0.0.1', () => listening(server.address().port, '/'));
}

const workloads = {
  watch() {
    let selected = 0;
    return inform('/api/v1/pods', ({ metadata, spec }) => {
      if (metadata.labels.tier === 'web' && spec.nodeName !== 'drained' && ++selected === count) finish({ selected });
    });
  },

  async reconcile() {
    const path = `/apis/bench.example.com/v1/namespaces/${namespace}/widgets`;
    const patch = async (name, body) => read(await open(`${path}/${name}`, 'PATCH', body));
    const [line, ready] = [[], new Set()];
    await inform(path, ({ metadata, status }) => {
      if (!metadata.finalizers) line.push(metadata);
      if (status && ready.add(metadata.uid).size === count) finish({});
    });
    const work = async () => {
      for (let next; (next = line.pop());) {
        await patch(next.name, {
          metadata: { finalizers: ['bench.example.com/w'], resourceVersion: next.resourceVersion },
        });
        await patch(`${next.name}/status`, { status: { ready: true } });
      }
    };
    await Promise.all(Array.from({ length: 16 }, work));
  },

  start() {
    let handled = 0;
    const handle = async () => ++handled === count && finish({ handled });
    return inform('/api/v1/pods', handle);
  },

  idle: () => inform('/api/v1/pods', () => finish({})),

  validate: () =>
    serve(({ object }) =>
      object.spec.hostNetwork ? { allowed: false, status: { message: 'no host network' } } : { allowed: true },
    ),

  mutate: () =>
    serve(() => ({
      allowed: true,
      patchType: 'JSONPatch',
      patch: btoa(JSON.stringify([{ op: 'add', path: '/metadata/labels/team', value: 'web' }])),
    })),

  convert: () =>
    serve(({ objects, desiredAPIVersion }) => ({
      result: { status: 'Success' },
      convertedObjects: objects.map(({ spec: { hostPort, ...spec }, ...object }) => {
        const [host, port] = hostPort.split(':');
        return { ...object, apiVersion: desiredAPIVersion, spec: { ...spec, host, port: Number(port) } };
      }),
    })),
};

start();
await workloads[settings.workload]();
