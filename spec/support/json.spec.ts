import * as assert from 'uvu/assert';
import { canonicalJson, overlay } from '../../lib/support/json.js';
import { suite } from './suite.js';

const test = suite('JSON helpers');

test('overlay is a spread, also of __proto__', () => {
  const base = JSON.parse('{"__proto__":{"a":1},"b":1}');
  assert.is(JSON.stringify(overlay(base, { b: 2, c: 3 })), '{"__proto__":{"a":1},"b":2,"c":3}');
  assert.equal(overlay(undefined, { c: 3 }), { c: 3 });
});

test('the canonical form, which stored digests rest on, sorts keys as text and leaves out absent members', () => {
  const value = { b: [{ z: null, y: undefined }], 9: 2n ** 60n, 10: new Date(0) };
  assert.is(canonicalJson(value), '{"10":"1970-01-01T00:00:00.000Z","9":1152921504606846976,"b":[{"z":null}]}');
});

test.run();
