import { statSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { createSecureContext } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { messageOf, RxkubeError } from '../support/errors.js';
import type { Credentials, Identity } from './identity.js';

/** What a request needs to reach the API server right now. */
export interface Route {
  send: typeof https.request;
  options: https.RequestOptions & { agent: http.Agent };
  pathPrefix: string;
  headers: Record<string, string>;
}

// client-node runs a plugin again on every call unless its credential has an expiry.
const PLUGIN_RECHECK_MS = 1000;
// Below the idle limit of common load balancers, which drop a connection without a word.
const IDLE_SOCKET_MS = 30_000;

/** Kept-alive connections to one API server, which follow changes of the credentials. */
export class Connections {
  private route?: Route;
  private loading?: Promise<Route>;
  private fileStamps = '';
  private tlsStamp = '';
  private loadedAt = 0;
  private rejected = false;
  private readonly agents = new Set<http.Agent>();

  constructor(readonly identity: Identity) {}

  current(): Route | Promise<Route> {
    if (this.loading) return this.loading;
    const stamps = this.identity.files.map(stampOf).join();
    const renew = this.route !== undefined && (this.rejected || stamps !== this.fileStamps);
    const due = this.identity.plugin && performance.now() - this.loadedAt > PLUGIN_RECHECK_MS;
    if (this.route && !renew && !due) return this.route;
    return (this.loading = this.load(renew, stamps).finally(() => (this.loading = undefined)));
  }

  /** The server refused these credentials. */
  reject(route: Route): void {
    if (route === this.route) this.rejected = true;
  }

  /** When one connection has gone silent, its idle siblings probably have too. */
  dropIdle(): void {
    for (const agent of this.agents) for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
  }

  close(): void {
    for (const agent of this.agents) agent.destroy();
  }

  private async load(renew: boolean, stamps: string): Promise<Route> {
    try {
      this.route = this.routeFor(await this.identity.read(renew));
      [this.fileStamps, this.loadedAt, this.rejected] = [stamps, performance.now(), false];
    } catch (cause) {
      // Files are replaced one at a time, so for a moment they may be missing or not fit each other.
      if (this.route && !this.rejected && !this.identity.plugin) return this.route;
      throw new RxkubeError(
        'no-credentials',
        `Could not get credentials for ${this.identity.cluster.server}: ${messageOf(cause).trim()}`,
        "Check the files and the exec plugin that the kubeconfig's user and cluster name.",
        { cause },
      );
    }
    return this.route;
  }

  private routeFor(credentials: Credentials): Route {
    const url = new URL(this.identity.cluster.server);
    const secure = url.protocol === 'https:';
    const tlsStamp = JSON.stringify(credentials.tls);
    const agent =
      this.route && tlsStamp === this.tlsStamp ? this.route.options.agent : this.newAgent(secure, credentials);
    this.tlsStamp = tlsStamp;
    const { hostname, port } = urlToHttpOptions(url);
    return {
      send: secure ? https.request : http.request,
      options: { hostname, port, agent, ...(credentials.proxyAgent && definedOnly(credentials.tls)) },
      pathPrefix: url.pathname.replace(/\/+$/, ''),
      headers: credentials.headers,
    };
  }

  private newAgent(secure: boolean, { tls: { ca, cert, key, ...checks }, proxyAgent }: Credentials): http.Agent {
    const pooling = { keepAlive: true, noDelay: true, timeout: IDLE_SOCKET_MS };
    // One context for all sockets: given PEM instead, the agent joins it into a key on every request.
    const tls = secure && { ...definedOnly(checks), secureContext: createSecureContext({ ca, cert, key }) };
    const agent = proxyAgent
      ? Object.assign(proxyAgent, { keepAlive: true })
      : new (secure ? https.Agent : http.Agent)({ ...pooling, ...tls });
    this.dropIdle();
    for (const old of this.agents) if (Object.keys(old.sockets).length === 0) this.agents.delete(old);
    this.agents.add(agent);
    return agent;
  }
}

function stampOf(file: string): string {
  try {
    const { ino, size, mtimeMs } = statSync(file);
    return `${ino}:${size}:${mtimeMs}`;
  } catch {
    return 'unreadable';
  }
}

function definedOnly<T extends object>(record: T): Partial<T> {
  return Object.fromEntries(Object.entries(record).filter(([, value]) => value !== undefined)) as Partial<T>;
}
