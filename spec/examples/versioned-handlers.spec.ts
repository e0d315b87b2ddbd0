import { waitFor } from 'rxkube/testing';
import * as assert from 'uvu/assert';
import { build, Tenant } from '../../examples/versioned-handlers/operator.js';
import { objectsOf, start } from '../crds/support.js';
import { sharedCluster } from '../support/cluster.js';
import { silent } from '../support/silent.js';
import { defer, suite } from '../support/suite.js';

const test = suite('examples/versioned-handlers');

test('each tenant is handled once, at the version that its author wrote', async () => {
  const cluster = await sharedCluster();
  const { op, pipelines } = build({ kubeConfig: cluster.kubeConfig, logger: silent });
  defer(() => op.close());
  const emitted = await start(op, ...pipelines);
  const tenants = objectsOf(cluster, Tenant);
  await Promise.all([
    tenants.create('v1', 'old', { spec: { displayName: 'Old' } }),
    tenants.create('v2', 'new', { spec: { displayName: 'New', isolated: true } }),
  ]);

  const handled = () =>
    emitted
      .filter(({ cause }) => cause === 'create')
      .map(({ handler, object }) => `${handler} ${object.metadata.name}`);
  await waitFor(() => handled().length >= 2);
  const stored = await tenants.list('v2');
  assert.equal(
    stored.map(({ spec, status }) => [spec.isolated, status.handledAs]),
    [
      [true, 'v2'],
      [undefined, 'v1'],
    ],
  );
  assert.equal(handled().sort(), ['create-v1 old', 'create-v2 new']);
});

test.run();
