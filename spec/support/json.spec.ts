import * as assert from 'uvu/assert';
import { canonicalJson } from '../../lib/support/json.js';
import { suite } from './suite.js';

const test = suite('JSON helpers');

test('the canonical form, which stored digests rest on, sorts keys as text and leaves out absent members', () => {
  const value = { b: [{ z: null, y: undefined }], 9: 2n ** 60n, 10: new Date(0) };
  assert.is(canonicalJson(value), '{"10":"1970-01-01T00:00:00.000Z","9":1152921504606846976,"b":[{"z":null}]}');
});

test.run();
