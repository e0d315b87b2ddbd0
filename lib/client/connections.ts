import { statSync } from 'node:fs';
import type { Socket } from 'node:net';
import { messageOf, RxkubeError } from '../support/errors.js';
import type { Credentials, Identity } from './identity.js';
import { destroySockets, Dialer } from './transport/dialer.js';
import { Pool } from './transport/pool.js';

/** The credentials in force, with the connections that were made with them. */
export interface Route extends Credentials {
  pool: Pool;
}

/** Keeps the credentials for one API server current, and replaces the connections when a certificate changes. */
export class Connections {
  route?: Route;
  private loading?: Promise<Route>;
  private fileStamps = '';
  private rejected = false;
  private readonly sockets = new Set<Socket>();

  constructor(
    readonly identity: Identity,
    private readonly closed: AbortSignal,
  ) {
    closed.addEventListener('abort', () => destroySockets(this.sockets));
  }

  current(): Route | Promise<Route> {
    if (this.loading) return this.loading;
    const { route } = this;
    let stamps = '';
    for (const file of this.identity.files) stamps += `${stampOf(file)},`;
    const renew = route !== undefined && (this.rejected || stamps !== this.fileStamps);
    if (route && !renew && !hasExpired(route)) return route;
    return (this.loading = this.load(renew, stamps).finally(() => (this.loading = undefined)));
  }

  /** The server refused these credentials. */
  reject(route: Route): void {
    if (route === this.route) this.rejected = true;
  }

  private async load(renew: boolean, stamps: string): Promise<Route> {
    const old = this.route;
    try {
      const credentials = await this.identity.read(renew);
      const sameTls = old && JSON.stringify(old.tls) === JSON.stringify(credentials.tls);
      this.route = { ...credentials, pool: sameTls ? old.pool : this.newPool(credentials) };
      if (!sameTls) old?.pool.retire();
      [this.fileStamps, this.rejected] = [stamps, false];
      return this.route;
    } catch (cause) {
      this.closed.throwIfAborted();
      // Files are replaced one at a time, so for a moment they may be missing or not fit each other.
      if (old && !this.rejected && !hasExpired(old)) return old;
      if (cause instanceof RxkubeError) throw cause;
      throw new RxkubeError(
        'no-credentials',
        `Could not get credentials for ${this.identity.cluster.server}: ${messageOf(cause).trim()}`,
        "Check the certificates, key, token and auth provider that the kubeconfig's user and cluster name.",
        { cause },
      );
    }
  }

  private newPool({ tls }: Credentials): Pool {
    const { cluster, proxy } = this.identity;
    return new Pool(
      new Dialer(new URL(cluster.server), proxy, tls, socket => {
        if (this.closed.aborted) socket.destroy();
        else this.sockets.add(socket.on('close', () => this.sockets.delete(socket)));
      }),
    );
  }
}

function hasExpired({ expiresAt }: Credentials): boolean {
  return expiresAt !== undefined && Date.now() > expiresAt;
}

function stampOf(file: string): string {
  try {
    const { ino, size, mtimeMs } = statSync(file);
    return `${ino}:${size}:${mtimeMs}`;
  } catch {
    return 'unreadable';
  }
}
