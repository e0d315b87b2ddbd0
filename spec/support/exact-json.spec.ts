import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { parseExact } from '../../lib/support/exact-json.js';
import { stringify } from '../../lib/support/json.js';
import { suite } from './suite.js';

const test = suite('parseExact');

test('neighbours that round to one double stay apart, in order, and survive a move', () => {
  const { value, stringify } = parseExact<any>('{"a":9007199254740993,"b":9007199254740992,"c":-9223372036854775808}');
  assert.type(value.a, 'number');
  assert.ok(value.a > value.b);
  assert.is(
    stringify({ moved: [value.c, value.b, value.a] }),
    '{"moved":[-9223372036854775808,9007199254740992,9007199254740993]}',
  );
});

test('digits in strings, keys, fractions and exponents are left alone', () => {
  const text = String.raw`{"9007199254740993":"\\","s":"\" 9007199254740993","f":0.1234567890123456,"e":1e+21,"n":9007199254740993}`;
  const { value, stringify } = parseExact<any>(text);
  assert.is(value.s, '" 9007199254740993');
  assert.is(stringify(value), text);
});

test('nested JSON shares the numbers of its document', () => {
  const json = parseExact<any>('{"n":9007199254740992,"inner":"[9007199254740993,9007199254740992]"}');
  const inner = json.parse(json.value.inner) as number[];
  assert.is(inner[1], json.value.n);
  assert.is(json.stringify(inner), json.value.inner);
});

test('any int64 anywhere comes out as it went in', () => {
  const near = fc
    .tuple(fc.constantFrom(2n ** 53n, 2n ** 63n - 9n, -(2n ** 60n)), fc.bigInt(-8n, 8n))
    .map(([a, b]) => a + b);
  const member = fc.oneof(near, fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), fc.string(), fc.integer());
  fc.assert(
    fc.property(fc.array(member), members => {
      const text = stringify(members);
      const json = parseExact(text);
      assert.is(json.stringify(json.value), text);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test('what is not JSON throws', () => {
  assert.throws(
    () => parseExact('{"a":09007199254740993}'),
    (error: unknown) => error instanceof SyntaxError,
  );
});

test.run();
