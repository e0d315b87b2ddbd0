import { readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { lastValueFrom } from 'rxjs';
import { Pod } from 'rxkube';
import { waitFor } from 'rxkube/testing';
import * as assert from 'uvu/assert';
import { stringify } from 'yaml';
import { rejection } from '../support/rejection.js';
import { cluster, startOperator } from '../support/scene.js';
import { defer, suite } from '../support/suite.js';
import { temporaryDirectory } from '../support/temporary-directory.js';

const test = suite('credentials');

function folder() {
  const directory = temporaryDirectory();
  return (name: string, content: string | Buffer) => {
    writeFileSync(join(directory, name), content);
    return join(directory, name);
  };
}

/** An operator that finds its credentials through KUBECONFIG. */
function fromFiles(...paths: string[]) {
  const { KUBECONFIG = '' } = process.env;
  process.env.KUBECONFIG = paths.join(delimiter);
  defer(() => (process.env.KUBECONFIG = KUBECONFIG));
  return startOperator({ kubeConfig: undefined });
}

async function whoIs({ client }: ReturnType<typeof startOperator>) {
  const review = await client.create({ apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' });
  return review.status.userInfo.username as string;
}

const admin = await whoIs(startOperator());
const { token: otherToken } = await cluster.serviceAccount([]);

test('a kubeconfig saved on Windows works like a clean one', async () => {
  const write = folder();
  const text = `\ufeff${readFileSync(cluster.kubeconfigPath, 'utf8').replaceAll('\n', '\r\n')}`;
  const utf16 = Buffer.from(text, 'utf16le');
  for (const content of [text, utf16, Buffer.from(utf16).swap16()])
    assert.is(await whoIs(fromFiles(write('config', content))), admin);
});

test('one split over several files is merged as kubectl merges it', async () => {
  const [here, there] = [folder(), folder()];
  there('ca.crt', cluster.ca);
  const files = [
    here('empty', ''),
    here(
      'context',
      stringify({ 'current-context': 'c', contexts: [{ name: 'c', context: { cluster: 'k', user: 'u' } }] }),
    ),
    join(temporaryDirectory(), 'missing'),
    there(
      'cluster',
      stringify({
        clusters: [{ name: 'k', cluster: { server: `${cluster.url}/`, 'certificate-authority': 'ca.crt' } }],
      }),
    ),
    here('user', stringify({ users: [{ name: 'u', user: { token: cluster.token } }] })),
    here('loser', stringify({ 'current-context': 'other', users: [{ name: 'u', user: { token: otherToken } }] })),
  ];
  assert.is(await whoIs(fromFiles(...files)), admin);
  assert.match((await rejection(whoIs(fromFiles(...files.slice(0, 4))))).message, /has no user named "u"/);
});

test('a missing or broken kubeconfig is fatal, and the error names the file but none of its text', async () => {
  const missing = join(temporaryDirectory(), 'nowhere');
  const error = await rejection(lastValueFrom(fromFiles(missing).watch(Pod)));
  assert.is(
    error.message,
    `Found no kubeconfig at ${missing}. Set KUBECONFIG to a kubeconfig file, or pass kubeConfig to createOperator.`,
  );
  const broken = folder()('config', 'users:\n  - token: hunter2\n   x: [');
  const { message } = await rejection(fromFiles(broken).client.list(Pod));
  assert.ok(message.includes(broken) && /line \d/.test(message) && !message.includes('hunter2'), message);
});

test('a replaced token file is used by the next call', async () => {
  const write = folder();
  const { kubeconfigPath } = cluster.kubeConfigFor({ user: { tokenFile: write('token', `${cluster.token}\r\n`) } });
  const op = fromFiles(kubeconfigPath);
  assert.is(await whoIs(op), admin);
  write('token', otherToken);
  assert.match(await whoIs(op), 'system:serviceaccount:');
});

test('a replaced client certificate is used by the next call, and half a pair by none', async () => {
  const write = folder();
  const [first, second] = [await cluster.clientCertificate('first'), await cluster.clientCertificate('second')];
  const user = { 'client-certificate': write('crt', first.cert), 'client-key': write('key', first.key) };
  const op = startOperator({ kubeConfig: cluster.kubeConfigFor({ user }).kubeConfig });
  assert.is(await whoIs(op), 'first');
  write('crt', second.cert);
  assert.is(await whoIs(op), 'first');
  write('key', second.key);
  assert.is(await whoIs(op), 'second');
});

test("an exec plugin's token is renewed when it expires, and when the server refuses it", async () => {
  const write = folder();
  const issue = (token: string, lifeMs: number) =>
    write(
      'credential',
      JSON.stringify({ status: { token, expirationTimestamp: new Date(Date.now() + lifeMs).toISOString() } }),
    );
  const plugin = write('plugin.cjs', "console.log(require('fs').readFileSync(process.argv[2], 'utf8'))");
  const start = (credential: string) => {
    const exec = {
      apiVersion: 'client.authentication.k8s.io/v1',
      command: process.execPath,
      args: [plugin, credential],
    };
    return startOperator({ kubeConfig: cluster.kubeConfigFor({ user: { exec } }).kubeConfig });
  };

  const expiring = start(issue(cluster.token, 500));
  assert.is(await whoIs(expiring), admin);
  issue(otherToken, 3_600_000);
  await waitFor(
    () => whoIs(expiring),
    name => name !== admin,
  );

  const revoked = start(issue('revoked', 3_600_000));
  assert.match((await rejection(whoIs(revoked))).message, /401.*Renew/);
  issue(cluster.token, 3_600_000);
  assert.is(await whoIs(revoked), admin);
  assert.match((await rejection(whoIs(start('no-such-file')))).message, /Could not get credentials.*exec plugin/s);
});

test.run();
