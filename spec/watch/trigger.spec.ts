import { lastValueFrom, range, toArray } from 'rxjs';
import { ConfigMap } from 'rxkube';
import { toRelated } from 'rxkube/operators';
import * as assert from 'uvu/assert';
import { objects, startOperator, summary } from '../support/scene.js';
import { suite } from '../support/suite.js';

const test = suite('triggers that come before the watch has synced');

async function woken(values) {
  const maps = await objects();
  for (const name of ['named', 'other']) await maps.create(name);
  const watch = startOperator({ namespaces: [maps.namespace] }).watch(ConfigMap);
  const related = toRelated(watch, () => 'named');
  return summary(await lastValueFrom(range(values).pipe(related, toArray())));
}

test('a few are kept', async () => {
  assert.equal(await woken(2), ['triggered named', 'triggered named']);
});

test('a flood is not kept, and wakes every object once', async () => {
  assert.equal(await woken(25_000), ['triggered named', 'triggered other']);
});

test.run();
