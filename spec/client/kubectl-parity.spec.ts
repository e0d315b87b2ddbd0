// Each set-up runs through the real kubectl and through rxkube. The server must see the same identity, or both fail.
import * as assert from 'uvu/assert';
import { runProgram } from '../../lib/testing/control-plane/run-program.js';
import { startProxy } from '../support/proxy.js';
import { rejection } from '../support/rejection.js';
import { cluster } from '../support/scene.js';
import { suite } from '../support/suite.js';
import { createChain } from './support/chain.js';
import { startGateway, startHttpProxy, startSocksProxy } from './support/gateways.js';
import { operatorWith, plugin, printCredential, type Setting, userInfo } from './support/setting.js';

const test = suite('a kubeconfig, beside kubectl');

const { token } = cluster;
const account = await cluster.serviceAccount([]);
const ada = await cluster.clientCertificate('ada');
const chain = await createChain();
const adaData = { 'client-certificate-data': btoa(ada.cert), 'client-key-data': btoa(ada.key) };
const noCa = { 'certificate-authority-data': undefined };
// Only the tests' proxies ever get this name, and they do not resolve it.
const remote = { server: 'https://api.cluster.test:6443', 'tls-server-name': 'kubernetes' };

async function behindChain(trusted: string): Promise<Setting> {
  const { url } = await startProxy(cluster, { cert: chain.leaf + chain.intermediate, key: chain.key });
  return { cluster: { server: url, 'certificate-authority-data': btoa(trusted) } };
}
const withToken = (setting: Setting, user: object): Setting => ({ ...setting, user: { ...setting.user, ...user } });
const oidcToken = ['{"alg":"none"}', `{"exp":${Math.round(Date.now() / 1000) + 3600}}`, 'x']
  .map(part => Buffer.from(part).toString('base64url'))
  .join('.');

/** The user that the server must see, or what rxkube's error must say. */
const SET_UPS: [name: string, setting: Setting | (() => Promise<Setting>), expected: string | RegExp][] = [
  ['a token', {}, 'admin'],
  ['a wrong token', { user: { token: 'wrong' } }, /401.*Renew/],
  ['a token with a line break in it', { user: { token: 'a\nb' } }, /authorization header has a line break/],
  ['a relative tokenFile', { user: { tokenFile: 't' }, files: { t: `${token}\n` } }, 'admin'],
  ['a tokenFile beside a token', { user: { token: account.token, tokenFile: 't' }, files: { t: token } }, 'admin'],
  ['a missing tokenFile beside a token', { user: { token, tokenFile: 'none' } }, 'admin'],
  ['a missing tokenFile', { user: { tokenFile: 'none' } }, /ENOENT.*none/],
  [
    'a token and a password',
    { user: { token, username: 'a', password: 'b' } },
    /token is given together with username/,
  ],
  ['a client certificate as data', { user: adaData }, 'ada'],
  [
    'a client certificate in files',
    { user: { 'client-certificate': 'c', 'client-key': 'k' }, files: { c: ada.cert, k: ada.key } },
    'ada',
  ],
  [
    'a client certificate without its key',
    { user: { 'client-certificate-data': btoa(ada.cert) } },
    /client-key is missing/,
  ],
  [
    'a client certificate with the wrong key',
    { user: { ...adaData, 'client-key-data': btoa(chain.key) } },
    /key values mismatch/,
  ],
  ['a client certificate beside a token', { user: { ...adaData, token } }, 'ada'],
  [
    'impersonation',
    {
      user: {
        token,
        as: 'zoë',
        'as-uid': '7',
        'as-groups': ['a', 'b,c'],
        'as-user-extra': { 'a.test/Team': ['x', 'y'] },
      },
    },
    'zoë',
  ],
  ['groups to impersonate, but no user', { user: { token, 'as-groups': ['a'] } }, /user\.as is missing/],
  [
    'impersonation without the right',
    { user: { token: account.token, as: 'x' } },
    /Grant the verb "impersonate" on "users"/,
  ],

  ['a CA in a file', { cluster: { ...noCa, 'certificate-authority': 'ca' }, files: { ca: cluster.ca } }, 'admin'],
  ['a CA given twice', { cluster: { 'certificate-authority': 'ca' }, files: { ca: cluster.ca } }, /together with/],
  ['a CA that is not PEM', { cluster: { 'certificate-authority-data': btoa('x') } }, /authority is not PEM/],
  ['a CA that is not base64', { cluster: { 'certificate-authority-data': 'DATA+OMITTED!' } }, /is not base64/],
  ['no CA', { cluster: noCa }, /self-signed.*certificate-authority/],
  ["another cluster's CA", { cluster: { 'certificate-authority-data': btoa(chain.root) } }, /certificate-authority/],
  ['no verification', { cluster: { ...noCa, 'insecure-skip-tls-verify': true } }, 'admin'],
  ['no verification beside a CA', { cluster: { 'insecure-skip-tls-verify': true } }, /contradicts/],
  ['a root CA', () => behindChain(chain.root), 'admin'],
  ['an intermediate CA', () => behindChain(chain.intermediate), 'admin'],
  ['a pinned leaf', () => behindChain(chain.leaf), 'admin'],
  [
    'the intermediate of another chain',
    async () => behindChain((await createChain()).intermediate),
    /certificate-authority/,
  ],
  ['a tls-server-name', { cluster: { 'tls-server-name': 'kubernetes.default.svc' } }, 'admin'],
  ['a wrong tls-server-name', { cluster: { 'tls-server-name': 'other.test' } }, /Set the kubeconfig's tls-server-name/],

  [
    'a server below a path',
    async () => ({ cluster: { server: await startGateway({ tls: true, prefix: '/k8s/c-1' }) } }),
    'admin',
  ],
  [
    'an http:// server, which is sent no token',
    async () => ({ cluster: { server: await startGateway() }, user: { token: account.token } }),
    'admin',
  ],
  ['a server with no scheme', async () => ({ cluster: { ...noCa, server: (await startGateway()).slice(7) } }), 'admin'],
  [
    'http:// for a TLS port',
    { cluster: { server: cluster.url.replace('https', 'http') } },
    /with https:\/\/|ECONNRESET/,
  ],

  [
    'an HTTP proxy',
    async () => ({ cluster: { ...remote, 'proxy-url': `http://${(await startHttpProxy()).address}` } }),
    'admin',
  ],
  [
    'an HTTPS proxy',
    async () => ({ cluster: { ...remote, 'proxy-url': `https://${(await startHttpProxy({ tls: true })).address}` } }),
    'admin',
  ],
  [
    'a proxy with a password',
    async () => ({
      cluster: { ...remote, 'proxy-url': `http://a:p%40ss@${(await startHttpProxy({ login: 'a:p@ss' })).address}` },
    }),
    'admin',
  ],
  [
    'a proxy with the wrong password',
    async () => ({
      cluster: { ...remote, 'proxy-url': `http://a:hunter2@${(await startHttpProxy({ login: 'a:b' })).address}` },
    }),
    /the proxy http:\/\/127\.0\.0\.1:\d+ failed: it answered 407.*password/,
  ],
  [
    'a SOCKS proxy',
    async () => ({
      cluster: { ...remote, 'proxy-url': `socks5://a:b@${(await startSocksProxy({ login: 'a:b' })).address}` },
    }),
    'admin',
  ],
  [
    'a proxy of an unknown kind',
    { cluster: { 'proxy-url': 'ftp://127.0.0.1:1' } },
    /proxy-url is not the URL of a proxy/,
  ],
  ['HTTPS_PROXY', async () => ({ cluster: remote, env: { HTTPS_PROXY: (await startHttpProxy()).address } }), 'admin'],
  [
    'http_proxy, for an http:// server',
    async () => ({
      cluster: { server: 'http://api.cluster.test' },
      env: { http_proxy: `http://${(await startHttpProxy()).address}` },
    }),
    'admin',
  ],
  [
    'HTTPS_PROXY, which loopback bypasses',
    async () => ({ env: { HTTPS_PROXY: (await startHttpProxy({ login: 'a:b' })).address } }),
    'admin',
  ],
  [
    'a proxy-url, which NO_PROXY does not affect',
    async () => ({
      cluster: { ...remote, 'proxy-url': `http://${(await startHttpProxy()).address}` },
      env: { NO_PROXY: '*' },
    }),
    'admin',
  ],

  ["a plugin's token", plugin(printCredential({ token })), 'admin'],
  [
    "a plugin's certificate",
    plugin(printCredential({ clientCertificateData: ada.cert, clientKeyData: ada.key })),
    'ada',
  ],
  [
    'a plugin with arguments and variables',
    plugin(`[ "$1/$2/$TEAM" = 'a b/$c/x' ] && ${printCredential({ token })}`, {
      args: ['a b', '$c'],
      env: [{ name: 'TEAM', value: 'x' }],
    }),
    'admin',
  ],
  ['a plugin beside a token', withToken(plugin('exit 1'), { token }), 'admin'],
  ['a plugin beside a certificate', withToken(plugin('exit 1'), adaData), 'ada'],
  ['a plugin that fails', plugin('exit 3'), /ended with 3/],
  [
    'a plugin that is missing',
    plugin('', { command: 'no-such-plugin', installHint: 'Ask for it.' }),
    /not found\. Ask for it\.$/,
  ],
  [
    'a plugin that needs a terminal',
    plugin(printCredential({ token }), { interactiveMode: 'Always' }),
    /needs a terminal/,
  ],
  [
    'a plugin of a removed version',
    plugin('', { apiVersion: 'client.authentication.k8s.io/v1alpha1' }),
    /apiVersion is .*Use one of/,
  ],
  [
    'a plugin that prints another version',
    plugin(printCredential({ token }, 'client.authentication.k8s.io/v1beta1')),
    /printed the version/,
  ],
  ['a plugin that prints half a pair', plugin(printCredential({ clientCertificateData: ada.cert })), /with its key/],
  ['a plugin that prints a bare token', plugin('echo hunter2'), /printed no ExecCredential/],
  ['an unknown auth provider', { user: { 'auth-provider': { name: 'other' } } }, /auth-provider "other" gave no token/],
  [
    'the oidc auth provider',
    async () => {
      const proxy = await startProxy(cluster);
      // The server trusts no issuer, so the proxy swaps exactly this token for one that it does trust.
      proxy.intercept({}, ({ headers }) => {
        if (headers.authorization === `Bearer ${oidcToken}`) headers.authorization = `Bearer ${token}`;
      });
      const config = { 'id-token': oidcToken, 'client-id': 'a', 'idp-issuer-url': proxy.url };
      return { cluster: { server: proxy.url }, user: { 'auth-provider': { name: 'oidc', config } } };
    },
    'admin',
  ],
];

for (const [name, setting, expected] of SET_UPS) {
  test(`${name}: both ${typeof expected === 'string' ? 'sign in' : 'fail'}`, async () => {
    const op = operatorWith(typeof setting === 'function' ? await setting() : setting);
    const env = { ...process.env, HOME: op.directory, KUBERC: 'off' };
    const kubectl = await runProgram(cluster.binaries.kubectl, ['auth', 'whoami', '-o', 'json'], { env });
    if (typeof expected === 'string') {
      assert.is(kubectl.exitCode, 0, kubectl.stderr);
      const seen = await userInfo(op);
      assert.equal(seen, JSON.parse(kubectl.stdout).status.userInfo);
      assert.is(seen.username, expected);
    } else {
      assert.is.not(kubectl.exitCode, 0, 'kubectl accepts it');
      const { message } = await rejection(userInfo(op));
      assert.match(message, expected, message);
      assert.not.match(message, 'hunter2');
    }
  });
}

test.run();
