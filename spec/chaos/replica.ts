// The operator under test, as a process of its own. SIGUSR2 makes it print its caches.
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import * as t from 'io-ts';
import { merge } from 'rxjs';
import { createOperator, deny, type HandlerContext, type ObjectOf, resource } from 'rxkube';
import { filter, handle, reconcile, validate, when } from 'rxkube/operators';
import { kubeConfigOf } from './kube-config.js';
import { book, type Booking } from './ledger.js';
import { Random } from './random.js';
import type { ReplicaSettings } from './replicas.js';
import { type Action, type Caches, LARGE, stampOf, WIDGETS } from './widget.js';

const settings: ReplicaSettings = JSON.parse(process.env.REPLICA!);
const { name, namespace, shards, leaseSeconds, sabotage } = settings;
const random = new Random(`${settings.seed}/${settings.replica}`);

const Widget = resource(WIDGETS, t.type({ spec: t.type({ value: t.number, size: t.number, mirrored: t.boolean }) }));
type Context = HandlerContext<ObjectOf<typeof Widget>>;

const op = createOperator({
  name,
  kubeConfig: kubeConfigOf(settings.access),
  namespaces: [namespace],
  leaderElection: { namespace, leaseSeconds, shards },
  webhooks: { host: '127.0.0.1', port: settings.port, url: settings.webhookUrl },
});

/** A handler that takes a moment. While handlers are to fail, it fails before its effect, after it, or by hanging. */
function booking(action: Action, cause: string, effect: Booking['effect']) {
  return async ({ object: { metadata, spec }, signal }: Context): Promise<void> => {
    const mishap = existsSync(settings.failingFile) ? random.pick(['before', 'after', 'hang']) : undefined;
    await sleep(mishap === 'hang' ? 60_000 : random.integer(0, 40), undefined, { signal });
    if (mishap === 'before') throw new Error('injected before the effect');
    book(settings.ledgerFile, {
      time: Date.now(),
      replica: settings.replica,
      effect,
      action,
      cause,
      name: metadata.name,
      uid: metadata.uid,
      version: Number(metadata.resourceVersion),
      value: spec.value,
      hadFinalizer: metadata.finalizers?.includes(`${name}/${action}`) ?? false,
    });
    if (mishap === 'after') throw new Error('injected after the effect');
  };
}

const options = { concurrency: 4, timeoutMs: 1000, retry: { initialMs: 100, maxMs: 1000 } };

// There is no `resume`: it would mend at each takeover what the checker is there to find.
const handlersOf = (action: Action) => ({
  create: booking(action, 'create', 'put'),
  update: booking(action, 'update', 'put'),
  delete(context: Context) {
    const isDoomed = sabotage.includes('endless-cleanup') && context.object.metadata.name.startsWith('w1');
    return isDoomed ? Promise.reject(new Error('sabotaged')) : booking(action, 'delete', 'drop')(context);
  },
  exclude: sabotage.includes('skip-exclude') ? () => {} : booking(action, 'exclude', 'drop'),
});

async function mirror(context: Context) {
  await booking('mirror', 'reconcile', 'put')(context);
  const { object, client } = context;
  const status = { observed: object.spec.value };
  if (sabotage.includes('trample')) await client.patch(object, { spec: { extra: 'trampled' } });
  if (sabotage.includes('restless')) return { status: { ...status, at: Date.now() }, requeueAfterMs: 500 };
  return { status };
}

async function unmirror(context: Context) {
  const cleanUp = () => booking('mirror', 'finalize', 'drop')(context);
  if (!sabotage.includes('hasty-cleanup')) return cleanUp();
  sleep(1000)
    .then(cleanUp)
    .catch(() => {});
}

const all = op.watch(Widget);
const far = op.watch(Widget, { labelSelector: 'lane=far' });
const gold = op.watch(Widget, { labelSelector: 'tier=gold' });

process.on('SIGUSR2', () => {
  let caches: Caches | null = null;
  try {
    caches = { all: all.list().map(stampOf), far: far.list().map(stampOf), gold: gold.list().map(stampOf) };
  } catch {
    // Not synced yet.
  }
  console.log(JSON.stringify(caches));
});
console.log('started');

await op.run(
  all.pipe(filter({ labels: { lane: 'near' } }), handle('near', handlersOf('near'), options)),
  far.pipe(handle('far', handlersOf('far'), options)),
  merge(gold, all.pipe(when(({ spec }) => spec.size >= LARGE))).pipe(handle('union', handlersOf('union'), options)),
  all.pipe(
    when(({ spec }) => spec.mirrored),
    reconcile('mirror', mirror, { ...options, finalize: unmirror }),
  ),
  gold.pipe(
    reconcile('reserve', booking('reserve', 'reconcile', 'put'), {
      ...options,
      finalize: booking('reserve', 'finalize', 'drop'),
    }),
  ),
  op.validating('size', Widget, { timeoutSeconds: 3 }, request$ =>
    request$.pipe(
      validate(({ object }) => object.spec.size < 0 && !sabotage.includes('admit-all') && deny('negative size')),
    ),
  ),
);
