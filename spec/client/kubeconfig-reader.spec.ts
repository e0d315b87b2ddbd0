import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { stringify } from 'yaml';
import { readKubeconfig } from '../../lib/client/credentials/read-kubeconfig.js';
import { proxyFor } from '../../lib/client/transport/proxy-url.js';
import { suite } from '../support/suite.js';
import { temporaryDirectory } from '../support/temporary-directory.js';

const test = suite('reading a kubeconfig');

const SECRET = 'hunter2';
const path = join(temporaryDirectory(), 'config');
const sample = () => ({
  'current-context': 'c',
  contexts: [{ name: 'c', context: { cluster: 'k', user: 'u', namespace: 'shop' } }],
  clusters: [
    {
      name: 'k',
      cluster: { server: 'https://a.test', 'certificate-authority': 'ca', extensions: [{ name: 'a', extension: {} }] },
    },
  ],
  users: [
    {
      name: 'u',
      user: {
        token: SECRET,
        as: 'ada',
        'as-groups': ['a'],
        'as-user-extra': { a: ['b'] },
        exec: {
          apiVersion: 'client.authentication.k8s.io/v1',
          command: 'a',
          args: ['b'],
          env: [{ name: 'A', value: SECRET }],
        },
      },
    },
  ],
});

function read(content: string | Uint8Array, context?: string) {
  writeFileSync(path, content);
  return readKubeconfig([path], context);
}

/** The file is either read, or refused in words that name it and keep its secrets. */
function assertReadOrRefused(content: string | Uint8Array): void {
  try {
    assert.type(read(content).cluster.server, 'string');
  } catch (error: any) {
    assert.is(error.code, 'invalid-kubeconfig', error.stack);
    assert.ok(error.message.includes(path) && !error.message.includes(SECRET), error.message);
  }
}

const seeded = { seed: 14, numRuns: 400 };

test('any damage to its text gives a profile or a clear refusal', () => {
  const junk = fc.oneof(
    fc.constantFrom(...'\n\t:-#&*!|>"\'[]{},%\0\ufeff', '<<: ', '---\n', '!!binary '),
    fc.string({ maxLength: 3 }),
  );
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(8), junk), { minLength: 1, maxLength: 3 });
  fc.assert(
    fc.property(edits, list => {
      let text = stringify(sample());
      for (const [at, length, inserted] of list) {
        // A secret that is moved into a name would rightly be shown, so no edit joins two lines.
        const start = at % text.length;
        text = text.slice(0, start) + inserted + text.slice(Math.min(start + length, text.indexOf('\n', start)));
      }
      assertReadOrRefused(text);
    }),
    seeded,
  );
  fc.assert(fc.property(fc.uint8Array(), assertReadOrRefused), { ...seeded, numRuns: 100 });
  for (const mark of ['!', '!!', '*', '!<', '"\\', '%']) assertReadOrRefused(`token: ${mark}${SECRET}`);
});

test('any value in any field gives a profile or a clear refusal', () => {
  const slotsOf = (node: any): [any, string][] =>
    Object.keys(node).flatMap(key => [
      [node, key] as [any, string],
      ...(typeof node[key] === 'object' ? slotsOf(node[key]) : []),
    ]);
  fc.assert(
    fc.property(fc.nat(), fc.jsonValue({ maxDepth: 2 }), (index, value) => {
      const config = sample();
      const slots = slotsOf(config);
      const [holder, key] = slots[index % slots.length];
      holder[key] = value;
      assertReadOrRefused(JSON.stringify(config));
    }),
    seeded,
  );
});

test('a file that is too large or too deep is refused, and aliases are not expanded', () => {
  assert.throws(() => read(' '.repeat(17 * 2 ** 20)), /larger than 16 MiB/);
  assert.throws(() => read('['.repeat(100_000)), /cannot be used/);
  const doubling = Array.from({ length: 60 }, (_, i) => `a${i + 1}: &a${i + 1} [*a${i}, *a${i}]\n`).join('');
  assert.is(read(`a0: &a0 x\n${doubling}${stringify(sample())}`).namespace, 'shop');
});

test("YAML is read in kubectl's dialect, and a context may be chosen", () => {
  const text = `
base: &base { server: 'https://a.test' }
current-context: none
contexts: [{ name: 2026-01-01, context: { cluster: k } }]
clusters: [{ name: k, cluster: { <<: *base, insecure-skip-tls-verify: yes, disable-compression: off } }]
---
ignored: true`;
  const { cluster } = read(text, '2026-01-01');
  assert.equal([cluster.server, cluster.skipTLSVerify, cluster.disableCompression], ['https://a.test', true, false]);
  assert.throws(() => read(text), /no context named "none"/);
  const twice = sample();
  twice.users.push(twice.users[0]);
  assert.throws(() => read(JSON.stringify(twice)), /users\[1\]\.name repeats "u"/);
});

test("NO_PROXY is matched by Go's rules", () => {
  const bypasses = (server: string, NO_PROXY: string) =>
    !proxyFor(new URL(server), undefined, { HTTPS_PROXY: 'proxy.test:1', NO_PROXY });
  const cases: [server: string, covering: string[], others: string[]][] = [
    [
      'https://api.shop.test:6443',
      ['*', 'shop.test', '.shop.test', '*.shop.test', 'a, API.shop.test ,b', 'shop.test:6443'],
      ['', ',', 'hop.test', '.api.shop.test', 'shop.test:443', '10.0.0.0/8', ':6443'],
    ],
    [
      'https://10.96.0.1',
      ['10.96.0.1', '10.96.0.1:443', '10.0.0.0/8'],
      ['10.96.0.10', '0.1', '10.97.0.0/16', '10.0.0.0/99', '10.0.0.0/', '::/0'],
    ],
    ['https://[fd00::1]:6443', ['fd00::1', 'fd00:0::1', '[fd00::1]:6443', 'fd00::/8'], ['[fd00::1]:443', 'fd00::2']],
    ['https://localhost', [''], []],
    ['https://[::1]', [''], []],
    ['http://api.shop.test', [''], []],
  ];
  for (const [server, covering, others] of cases) {
    assert.equal(
      [...covering, ...others].filter(entry => bypasses(server, entry)),
      covering,
    );
  }
});

test.run();
