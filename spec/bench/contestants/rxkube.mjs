// The built package, with every check and guarantee on.
import * as t from 'io-ts';
import { createOperator, customResource, deny, Pod, resource } from 'rxkube';
import { convert, filter, handle, mutate, reconcile, validate, when } from 'rxkube/operators';
import { finish, listening, settings, start } from './meter.mjs';

const { url, ca, token, namespace, count, port, certFile, keyFile, shards } = settings;

// Stands in for a Pod's service account, which is read without client-node too.
const kubeConfig = {
  getCurrentContext: () => 'bench',
  getContextObject: () => ({}),
  getCurrentCluster: () => ({ server: url }),
  getCurrentUser: () => null,
  applyToHTTPSOptions: async options =>
    void Object.assign(options, { ca, headers: { Authorization: `Bearer ${token}` } }),
};
const ignore = () => {};
const op = createOperator({
  name: 'bench.example.com',
  ...(settings.workload !== 'idle' && {
    kubeConfig,
    logger: { debug: ignore, info: ignore, warn: ignore, error: ignore },
  }),
  ...(port && { webhooks: { host: '127.0.0.1', port, manage: false, tls: { certFile, keyFile } } }),
  ...(shards && { leaderElection: { shards, namespace } }),
});

/** Finishes once the watch has shown every object in its last state, as the floor does. */
function converge(action, isDone) {
  const [widgets, done] = [op.watch(resource('widgets.v1.bench.example.com'), { namespace }), new Set()];
  widgets.pipe(action).subscribe();
  widgets.subscribe(({ object }) => isDone(object) && done.add(object.metadata.uid).size === count && finish({}));
}

function countOutcomes(watch, handler, options) {
  let handled = 0;
  watch.pipe(reconcile('w', handler, options)).subscribe(() => ++handled === count && finish({ handled }));
}

async function serve(path, reviews) {
  reviews.subscribe();
  await op.ready();
  listening(port, path);
}

const ready = () => ({ status: { ready: true } });
const settingsOf = t.record(t.string, t.string);
const Site = customResource({
  group: 'bench.example.com',
  kind: 'Site',
  plural: 'sites',
  scope: 'Namespaced',
  storage: 'v2',
  versions: {
    v1: t.type({ spec: t.type({ hostPort: t.string, settings: settingsOf }) }),
    v2: t.type({ spec: t.type({ host: t.string, port: t.number, settings: settingsOf }) }),
  },
});
const steps = {
  v1: {
    v2: ({ spec: { hostPort, ...spec } }) => ({
      spec: { ...spec, host: hostPort.split(':')[0], port: Number(hostPort.split(':')[1]) },
    }),
  },
  v2: { v1: ({ spec: { host, port, ...spec } }) => ({ spec: { ...spec, hostPort: `${host}:${port}` } }) },
};

const workloads = {
  watch() {
    let selected = 0;
    op.watch(Pod)
      .pipe(
        filter({ labels: { tier: 'web' } }),
        when(pod => pod.spec.nodeName !== 'drained'),
      )
      .subscribe(() => ++selected === count && finish({ selected }));
  },
  reconcile: () => converge(reconcile('w', ready, { finalize: ignore }), widget => widget.status),
  handle: () => converge(handle('w', { create: ready, delete: ignore }), widget => widget.metadata.annotations),
  start: () => countOutcomes(op.watch(Pod), async () => {}),
  listed() {
    let handled = 0;
    op.watch(Pod).subscribe(() => ++handled === count && finish({ handled }));
  },
  trimmed: () => countOutcomes(op.watch(Pod, { transform: pod => ({ phase: pod.status.phase }) }), async () => {}),
  backlog: () =>
    countOutcomes(op.watch(Pod), () => Promise.reject(new Error('down')), { retry: { initialMs: 600_000 } }),
  idle: () => op.run(op.watch(Pod).pipe(reconcile('w', () => void finish({})))),

  validate: () =>
    serve(
      '/validate/pods',
      op.validating('pods', Pod, request$ =>
        request$.pipe(validate(({ object }) => object.spec.hostNetwork && deny('no host network'))),
      ),
    ),
  mutate: () =>
    serve(
      '/mutate/pods',
      op.mutating('pods', Pod, request$ => request$.pipe(mutate(pod => void (pod.metadata.labels.team = 'web')))),
    ),
  convert: () =>
    serve(
      '/convert/sites.bench.example.com',
      op.conversion(Site, request$ => request$.pipe(convert(steps))),
    ),

  shard() {
    let calls = 0;
    const wait = () => new Promise(resolve => setTimeout(resolve, settings.waitMs, { requeueAfterMs: 0 }));
    op.watch(resource('configmaps'), { namespace })
      .pipe(reconcile('w', wait))
      .subscribe(() => calls++);
    process.on('message', message => message === 'calls' && process.send({ calls }));
    process.send({ calls });
  },
};

start();
await workloads[settings.workload]();
