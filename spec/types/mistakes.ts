// Each mistake must be a compile error on the line after its marker, and all else must compile.
import * as t from 'io-ts';
import { defaultIfEmpty, interval, map, merge } from 'rxjs';
import { allow, ConfigMap, createOperator, customResource, deny, type KubeObject, Pod, resource } from 'rxkube';
import { convert, deliver, filter, handle, mutate, reconcile, toOwner, validate, version, when } from 'rxkube/operators';

const Site = customResource({
  group: 'example.com',
  kind: 'Site',
  plural: 'sites',
  storage: 'v2',
  versions: { v1: t.type({ spec: t.type({ hostPort: t.string }) }), v2: t.type({ spec: t.type({ port: t.number }) }) },
});
const op = createOperator({ name: 'sites.example.com' });
const sites = op.watch(Site);
const hasData = (map: ConfigMap): map is ConfigMap & { data: Record<string, string> } => map.data !== undefined;

op.watch(Site.version('v1')).pipe(version('v1'), filter({}), reconcile('r', ({ object }) => object.spec.hostPort.length));
op.watch(ConfigMap).pipe(when(hasData), filter({}), handle('h', { update: ({ object, previous }) => object.data.a === previous.data.a }));
op.watch(ConfigMap).pipe(when(hasData), deliver('d', change => change.type !== 'excluded' && change.object.data.a));
merge(sites.pipe(when(site => site.spec.port > 1)), op.watch(Pod).pipe(toOwner(sites))).pipe(reconcile('r', ({ object }) => object.spec.port));
sites.pipe(map(change => ({ ...change, extra: 1 })), filter({}), deliver('d', change => change.extra));
op.watch(Pod).subscribe(({ object }) => object.status?.startTime?.toUpperCase());
op.watch(resource('anything')).subscribe(({ object }) => object.spec.whatever);
op.validating('v', ConfigMap, request$ => request$.pipe(when((_, { user }) => user.username !== ''), when(hasData), validate(({ object }) => object.data.a === '' && deny('no'))));
op.conversion(Site.version('v1'), request$ => request$.pipe(version('v1'), filter({ name: 'a' }), when((_, { to }) => to === 'v2'), convert({ v1: { v2: ({ spec }) => ({ spec: { port: spec.hostPort.length } }) } })));
op.conversion(resource('sites.example.com'), request$ => request$.pipe(convert({ v1: { v2: ({ hostPort, ...rest }) => ({ ...rest, host: hostPort }) } })));
op.mutating('m', Pod, {}, request$ => request$.pipe(mutate(pod => void (pod.spec.hostname = 'a')), defaultIfEmpty(allow())));
op.validating('v', Pod, request$ => request$.pipe(map(() => deny('never')), defaultIfEmpty(allow())));

// @ts-expect-error -- a field of another version
sites.pipe(reconcile('r', ({ object }) => object.spec.hostPort));
// @ts-expect-error -- a version that is not defined
Site.version('v3');
// @ts-expect-error -- an excluded object has not passed the guard
op.watch(ConfigMap).pipe(when(hasData), handle('h', { exclude: ({ object }) => object.data.a }));
// @ts-expect-error -- nor has the object of just any change
op.watch(ConfigMap).pipe(when(hasData), deliver('d', change => change.object.data.a));
// @ts-expect-error -- a new object has no previous state
sites.pipe(handle('h', { create: ({ previous }) => previous.spec }));
// @ts-expect-error -- there is no such cause
sites.pipe(handle('h', { created() {} }));
// @ts-expect-error -- filter takes no function
sites.pipe(filter((site: KubeObject) => site.kind === 'Site'));
// @ts-expect-error -- an action needs changes
interval(1).pipe(reconcile('r', () => {}));
// @ts-expect-error -- a map has dropped the link
sites.pipe(map(({ type, object, initial }) => ({ type, object, initial })), reconcile('r', () => {}));
// @ts-expect-error -- a pipeline has one action
sites.pipe(reconcile('r', () => {}), handle('h', { create() {} }));
// @ts-expect-error -- toOwner needs the watch itself
op.watch(Pod).pipe(toOwner(sites.pipe(filter({}))));
// @ts-expect-error -- timestamps are strings
op.watch(Pod).subscribe(({ object }) => object.status?.startTime?.getTime());
// @ts-expect-error -- only metadata is watched
op.watch(Pod, { metadataOnly: true }).subscribe(({ object }) => object.spec);
// @ts-expect-error -- validate belongs in a webhook
sites.pipe(validate(() => undefined));
// @ts-expect-error -- mutate in a validating webhook
op.validating('v', Pod, request$ => request$.pipe(mutate(() => {})));
// @ts-expect-error -- validate in a mutating webhook
op.mutating('m', Pod, request$ => request$.pipe(validate(() => undefined)));
// @ts-expect-error -- a pipeline with no action
op.validating('v', Pod, request$ => request$.pipe(filter({})));
// @ts-expect-error -- true could mean either verdict
op.validating('v', Pod, request$ => request$.pipe(validate(() => true)));
// @ts-expect-error -- a step that returns the wrong version's body
op.conversion(Site, request$ => request$.pipe(convert({ v1: { v2: site => ({ spec: site.spec }) } })));
// @ts-expect-error -- a step to a version that is not defined
op.conversion(Site, request$ => request$.pipe(convert({ v1: { v3: () => ({}) } })));
// @ts-expect-error -- a conversion with no action
op.conversion(Site, request$ => request$);
// @ts-expect-error -- a conversion is no verdict
op.validating('v', Site, request$ => request$.pipe(convert({})));
