import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import type { IncomingMessage } from 'node:http';
import { Agent, get } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { createSecureContext } from 'node:tls';

/** Takes the place of the certificate that the server would issue. `cert` ends with its authority; both are PEM. */
export interface ServingCertificate {
  readonly cert: string;
  readonly key: string;
}

interface ApiServerSettings {
  readonly directory: string;
  readonly port: number;
  readonly etcdUrl: string;
  readonly clientCa: string | undefined;
  readonly serving?: ServingCertificate;
}

/** What it takes to run an API server, and to run it again with the same identity. */
export interface ApiServerSetup {
  readonly url: string;
  readonly token: string;
  readonly flags: readonly string[];
  /** The server issues its own certificate, so this works only once it has started. */
  readonly readCa: () => Promise<string>;
  /** `true`, or what the server is not ready for. */
  readonly isReady: () => Promise<true | string>;
}

export async function prepareApiServer({
  directory,
  port,
  etcdUrl,
  clientCa,
  serving,
}: ApiServerSettings): Promise<ApiServerSetup> {
  async function store(name: string, content: string | Buffer): Promise<string> {
    await writeFile(join(directory, name), content, { mode: 0o600 });
    return join(directory, name);
  }

  const url = `https://127.0.0.1:${port}`;
  const token = randomBytes(24).toString('hex');
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const signingKey = await store('service-account.key', privateKey.export({ type: 'sec1', format: 'pem' }));
  if (serving) await Promise.all([store('apiserver.crt', serving.cert), store('apiserver.key', serving.key)]);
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

  // A new handshake for each probe would take CPU time from the server that is starting.
  let client: { ca: string; agent: Agent } | undefined;

  async function isReady(): Promise<true | string> {
    const ca = await readCa().catch(() => undefined);
    if (!ca) return 'it has not issued its certificate';
    if (client?.ca !== ca)
      client = { ca, agent: new Agent({ keepAlive: true, secureContext: createSecureContext({ ca }) }) };
    const { agent } = client;
    const ready = await probe(`${url}/readyz`, agent, token);
    // The default namespace is created in the background, and readiness does not wait for it.
    const state = ready === true ? await probe(`${url}/api/v1/namespaces/default`, agent, token) : ready;
    if (state === true) agent.destroy();
    return state;
  }

  return { url, token, flags, readCa, isReady };
}

async function probe(url: string, agent: Agent, token: string): Promise<true | string> {
  const options = {
    agent,
    headers: { authorization: `Bearer ${token}` },
    // A server under load is slow to answer a TLS handshake.
    signal: AbortSignal.timeout(10_000),
  };
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) =>
      get(url, options, resolve).on('error', reject),
    );
    const failedChecks = (await text(response)).split('\n').filter(line => line.startsWith('[-]'));
    return response.statusCode === 200 || [`${url} answered ${response.statusCode}`, ...failedChecks].join(' ');
  } catch (error) {
    return `${url} gave no answer (${(error as Error).message})`;
  }
}
