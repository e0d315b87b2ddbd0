import * as assert from 'uvu/assert';
import { waitFor } from 'rxkube/testing';
import { rejection } from '../support/rejection.js';
import { suite } from '../support/suite.js';

const test = suite('waitFor');

test('returns the first truthy value', async () => {
  const values = [undefined, 0, '', 'found', 'too late'];
  assert.is(await waitFor(() => values.shift()), 'found');
});

test('returns a falsy value that is accepted', async () => {
  let remaining = 3;
  assert.is(
    await waitFor(
      async () => --remaining,
      value => value === 0,
    ),
    0,
  );
});

test('keeps trying when reading or accepting throws', async () => {
  const reads = [() => JSON.parse('{'), () => ({}), () => ({ status: { ready: true } })];
  assert.equal(
    await waitFor(
      () => reads.shift()!(),
      object => object.status.ready,
    ),
    { status: { ready: true } },
  );
});

test('says what it waited for and last saw', async () => {
  const waiting = waitFor(
    () => ({ phase: 'Pending' }),
    pod => pod.phase === 'Running',
    { timeoutMs: 30, description: 'the Pod to run' },
  );
  assert.is(
    (await rejection(waiting)).message,
    "Timed out after 30 ms waiting for the Pod to run. Last value: { phase: 'Pending' }",
  );
});

test('keeps the last error as the cause', async () => {
  const cause = new Error('not found');
  const error = await rejection(waitFor(() => Promise.reject(cause), Boolean, { timeoutMs: 30 }));
  assert.match(error.message, 'Last error: not found');
  assert.is(error.cause, cause);
});

test('keeps its time limit when a read never settles', async () => {
  const error = await rejection(waitFor(() => new Promise(() => undefined), Boolean, { timeoutMs: 30 }));
  assert.match(error.message, 'never finished');
});

test.run();
