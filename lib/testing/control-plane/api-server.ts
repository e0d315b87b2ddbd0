import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { get } from 'node:https';
import { join } from 'node:path';

interface ApiServerSettings {
  readonly directory: string;
  readonly port: number;
  readonly etcdUrl: string;
  readonly clientCa: string | undefined;
}

/** What it takes to run an API server, and to run it again with the same identity. */
export interface ApiServerSetup {
  readonly url: string;
  readonly token: string;
  readonly flags: readonly string[];
  /** The server issues its own certificate, so this works only once it has started. */
  readonly readCa: () => Promise<string>;
  readonly isReady: () => Promise<boolean>;
}

export async function prepareApiServer({
  directory,
  port,
  etcdUrl,
  clientCa,
}: ApiServerSettings): Promise<ApiServerSetup> {
  async function store(name: string, content: string | Buffer): Promise<string> {
    await writeFile(join(directory, name), content, { mode: 0o600 });
    return join(directory, name);
  }

  const url = `https://127.0.0.1:${port}`;
  const token = randomBytes(24).toString('hex');
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const signingKey = await store('service-account.key', privateKey.export({ type: 'sec1', format: 'pem' }));
  const flags = [
    `--etcd-servers=${etcdUrl}`,
    `--cert-dir=${directory}`,
    `--secure-port=${port}`,
    '--bind-address=127.0.0.1',
    '--advertise-address=127.0.0.1',
    '--endpoint-reconciler-type=none',
    // With Services on loopback too, the server has no other address to dial.
    '--service-cluster-ip-range=127.77.0.0/16',
    `--service-account-key-file=${signingKey}`,
    `--service-account-signing-key-file=${signingKey}`,
    '--service-account-issuer=https://localhost',
    `--token-auth-file=${await store('tokens.csv', `${token},admin,admin,system:masters\n`)}`,
    '--authorization-mode=RBAC',
    // Nothing creates the default ServiceAccounts that this plugin demands of Pods.
    '--disable-admission-plugins=ServiceAccount',
    '--profiling=false',
    ...(clientCa === undefined ? [] : [`--client-ca-file=${await store('client-ca.crt', clientCa)}`]),
  ];

  const readCa = (): Promise<string> => readFile(join(directory, 'apiserver.crt'), 'utf8');

  async function isReady(): Promise<boolean> {
    const ca = await readCa().catch(() => undefined);
    if (!ca) return false;
    // The default namespace is created in the background, and readiness does not wait for it.
    return (await answersOk(`${url}/readyz`, ca, token)) && answersOk(`${url}/api/v1/namespaces/default`, ca, token);
  }

  return { url, token, flags, readCa, isReady };
}

function answersOk(url: string, ca: string, token: string): Promise<boolean> {
  const options = {
    ca,
    agent: false,
    headers: { authorization: `Bearer ${token}` },
    // Each probe is a new TLS handshake, which a server under load is slow to answer.
    signal: AbortSignal.timeout(10_000),
  };
  return new Promise(resolve => {
    get(url, options, response => resolve(response.resume().statusCode === 200)).on('error', () => resolve(false));
  });
}
