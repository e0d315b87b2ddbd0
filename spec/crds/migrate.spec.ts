import { setTimeout as sleep } from 'node:timers/promises';
import { lastValueFrom, tap } from 'rxjs';
import { deny } from 'rxkube';
import { validate } from 'rxkube/operators';
import * as assert from 'uvu/assert';
import { migrateRules } from '../../lib/crds/permissions.js';
import { authorVersion } from '../../lib/resources/author-version.js';
import { sharedCluster } from '../support/cluster.js';
import { startProgram } from '../support/process.js';
import { rejection } from '../support/rejection.js';
import { repeat } from '../support/repeat.js';
import { suite } from '../support/suite.js';
import { bodyOf, CRDS, cronTabs, finish, objectsOf, operatorOn, start } from './support.js';

const test = suite('op.migrate');
const cluster = await sharedCluster();

test(
  'a migration that is killed halfway is finished by the next, and 2,000 objects lose no edit meanwhile',
  async () => {
    const { Old, Both, New, name, conversion } = cronTabs();
    const objects = objectsOf(cluster, Both);
    const op = operatorOn(cluster);
    await finish(op.install(Old));
    const ports = new Map(Array.from({ length: 2000 }, (_, index) => [`n${index}`, 1]));
    await repeat(ports.size, 16, index => objects.apply('v1', `n${index}`, { hostPort: `n${index}:1` }));
    await start(op, op.install(Both), conversion(op));

    let isEditing = true;
    const editing = (async () => {
      for (let edit = 2; isEditing; edit++) {
        const name = `n${(edit * 37) % 2000}`;
        await objects.patch('v2', name, { port: edit });
        ports.set(name, edit);
        // Flat out, the edits would take a core from the tests that run beside this one.
        await sleep(100);
      }
    })();
    try {
      const { kubeconfigPath } = await cluster.serviceAccount(migrateRules(Both.type));
      const first = startProgram(new URL('fixtures/migrate.ts', import.meta.url), {
        args: [name],
        env: { KUBECONFIG: kubeconfigPath },
      });
      await first.waitForLine('halfway', { timeoutMs: 240_000 });
      await first.kill();
      assert.equal((await objects.crd()).status.storedVersions, ['v1', 'v2']);
      assert.match((await rejection(finish(operatorOn(cluster).install(New)))).message, 'op.migrate');

      const last = await lastValueFrom(op.migrate(Both));
      assert.equal(last, { type: 'completed', resource: name, version: 'v2', total: 2000, done: 2000, failed: 0 });
    } finally {
      isEditing = false;
      await editing;
    }

    await op.close();
    await finish(operatorOn(cluster).install(New));
    const stored = await objects.list('v2');
    assert.equal(new Map(stored.map(({ host, port }) => [host, port])), ports);
    assert.not.match(JSON.stringify(stored), '.test/v1');
    const [untouched] = [...ports].find(([, port]) => port === 1)!;
    assert.equal(bodyOf(await objects.apply('v2', untouched, { host: 'db', port: 9 })), { host: 'db', port: 9 });
  },
  { timeoutMs: 420_000 },
);

test('with the least rights: an object that is refused keeps storedVersions, and authors stay as they were', async () => {
  const { Old, Both, name, conversion } = cronTabs();
  const objects = objectsOf(cluster, Both);
  const { kubeConfig } = await cluster.serviceAccount(migrateRules(Both.type));
  const migrator = operatorOn(cluster, { name: 'migrator.test', kubeConfig });
  await cluster.api('POST', CRDS, Old.crd);
  assert.match((await rejection(finish(migrator.migrate(Both)))).message, 'still stores v1');

  const op = operatorOn(cluster);
  await finish(op.install(Old));
  await Promise.all(
    ['gone', 'plain', 'refused'].map(name =>
      objects.create('v1', name, { metadata: { name, labels: { a: 'b' } }, hostPort: 'db:1' }),
    ),
  );
  await objects.patch('v1', 'plain/status', { status: { seen: 'yes' } });
  let isRefusing = true;
  const policy = op.validating('frozen', Both, { operations: ['UPDATE'] }, request$ =>
    request$.pipe(validate(({ object }) => isRefusing && object.metadata.name === 'refused' && deny('is frozen'))),
  );
  await start(op, op.install(Both), conversion(op), policy);
  await objects.patch('v2', 'plain', { metadata: { labels: { c: 'd' } } });

  const deleting = tap(() => void cluster.api('DELETE', objects.path('v2', 'gone')));
  const { message } = await rejection(finish(migrator.migrate(Both, { concurrency: 1 }).pipe(deleting)));
  assert.match(message, /1 of 3 crontabs are not migrated.*CronTab refused .*is frozen/);
  assert.equal((await objects.crd()).status.storedVersions, ['v1', 'v2']);

  isRefusing = false;
  const progress = await finish(migrator.migrate(Both));
  assert.equal(
    progress.map(({ type, done }) => `${type} ${done}`),
    ['progress 0', 'progress 1', 'progress 2', 'completed 2'],
  );
  assert.equal((await objects.crd()).status.storedVersions, ['v2']);

  const plain = await objects.get('v2', 'plain');
  assert.is(plain.metadata.generation, 1);
  assert.is(authorVersion(plain, 'versions.test', { served: ['v1', 'v2'], storage: 'v2' }), 'v1');
  const owned = JSON.stringify(plain.metadata.managedFields);
  for (const field of ['f:a', 'f:c', 'f:seen']) assert.match(owned, `"${field}"`);
  assert.not.match(owned, '.test/v1');

  await finish(migrator.migrate(Both));
  assert.equal(await objects.get('v2', 'plain'), plain, `a second migration of ${name} writes nothing`);
});

test.run();
