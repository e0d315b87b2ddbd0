import { waitFor } from 'rxkube/testing';
import * as assert from 'uvu/assert';
import { CronTab } from '../../examples/crontab-upgrade/crontab.js';
import { build, type Release } from '../../examples/crontab-upgrade/operator.js';
import { bodyOf, start } from '../crds/support.js';
import { sharedCluster } from '../support/cluster.js';
import { rejection } from '../support/rejection.js';
import { silent } from '../support/silent.js';
import { defer, suite } from '../support/suite.js';

const test = suite('examples/crontab-upgrade');

test('a CronTab goes through all three releases, until v1 is gone', async () => {
  const cluster = await sharedCluster();
  const namespace = await cluster.namespace();
  const path = (version: string, name = '') =>
    `/apis/${CronTab.type.group}/${version}/namespaces/${namespace}/crontabs/${name}`;
  const read = async (version: string) => bodyOf((await cluster.api('GET', path(version, 'backup'))).body);
  const run = async (release: Release) => {
    const { op, pipelines } = build({ kubeConfig: cluster.kubeConfig, logger: silent }, release);
    defer(() => op.close());
    return { op, emitted: await start(op, ...pipelines) };
  };

  const before = await run('before');
  await cluster.api('POST', path('v1'), {
    apiVersion: 'example.com/v1',
    kind: 'CronTab',
    metadata: { name: 'backup' },
    hostPort: 'db:5432',
  });
  await waitFor(
    () => read('v1'),
    ({ status }) => status,
  );
  await before.op.close();
  assert.match((await rejection(run('after'))).message, 'run op.migrate');

  const during = await run('during');
  assert.equal(await read('v2'), { host: 'db', port: 5432, status: { target: 'db:5432' } });
  await waitFor(() => during.emitted.some(({ type }) => type === 'completed'));
  await cluster.api('PATCH', path('v1', 'backup'), { metadata: { labels: { written: 'late' } } });
  await during.op.close();

  const after = await run('after');
  await waitFor(() => after.emitted.some(({ type }) => type === 'completed'));
  assert.is((await cluster.api('GET', path('v1'))).status, 404);
  const applied = {
    apiVersion: 'example.com/v2',
    kind: 'CronTab',
    metadata: { name: 'backup', namespace },
    host: 'db',
    port: 6432,
  };
  await cluster.kubectl('apply', '--server-side', '-f', '-', { input: applied });
  await waitFor(
    () => read('v2'),
    ({ status }) => status.target === 'db:6432',
  );
});

test.run();
