import * as t from 'io-ts';
import { isObservable } from 'rxjs';
import { createOperator, customResource, type ObjectOf, resource } from 'rxkube';
import { convert, filter, mutate, version, when } from 'rxkube/operators';
import * as assert from 'uvu/assert';
import { suite } from '../support/suite.js';

// The type check is the larger part of this test.
const test = suite('the types of a conversion');

const status = t.partial({ status: t.partial({ url: t.string }) });
const Site = customResource({
  group: 'example.com',
  kind: 'Site',
  plural: 'sites',
  storage: 'v2',
  versions: {
    v1: { codec: t.intersection([t.type({ spec: t.type({ hostPort: t.string }) }), status]), deprecated: true },
    v2: t.intersection([t.type({ spec: t.type({ host: t.string, port: t.Int }) }), status]),
  },
});
const Old = Site.version('v1');
const join = ({ spec }: ObjectOf<typeof Site>) => ({ spec: { hostPort: `${spec.host}:${spec.port}` } });
const split = ({ spec }: ObjectOf<typeof Old>) => ({ spec: { host: spec.hostPort, port: 1 } });

test('steps are typed by the codecs, and declaring a conversion runs nothing', () => {
  const op = createOperator({ name: 'types.test' });
  const declared = [
    op.conversion(Site, request$ => request$.pipe(convert({ v1: { v2: split }, v2: { v1: join } }))),
    op.conversion(Old, request$ =>
      request$.pipe(
        version('v1'),
        filter({ name: 'a' }),
        when((_, { to }) => to === 'v2'),
        convert({ v1: { v2: ({ spec, status }) => ({ spec: { host: spec.hostPort, port: 1 }, status }) } }),
      ),
    ),
    op.conversion(resource('sites.example.com'), request$ =>
      request$.pipe(
        convert({ v1: { v2: ({ hostPort, ...rest }) => ({ ...rest, host: hostPort }) }, v2: { v1: object => object } }),
      ),
    ),
    // @ts-expect-error -- the body of the wrong version
    op.conversion(Site, request$ => request$.pipe(convert({ v1: { v2: object => object } }))),
    // @ts-expect-error -- no such version
    op.conversion(Site, request$ => request$.pipe(convert({ v3: { v2: split } }))),
    // @ts-expect-error -- no action
    op.conversion(Site, request$ => request$),
    // @ts-expect-error -- another kind of action
    op.conversion(Site, request$ => request$.pipe(mutate(() => {}))),
    // @ts-expect-error -- a conversion is no verdict
    op.validating('a', Site, {}, request$ => request$.pipe(convert({}))),
  ];
  assert.ok(declared.every(isObservable));
});

test.run();
