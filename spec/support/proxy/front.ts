// The side of the proxy that clients connect to. Node answers HTTP/2 pings by itself, so a connection can only be made
// to look dead below TLS. Each connection therefore passes through a TCP relay on its way to the real server.
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createSecureServer, type Http2Session } from 'node:http2';
import { createServer as createHttpsServer } from 'node:https';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';

export interface FrontOptions {
  /** Default `h2`, which serves HTTP/1.1 clients too. */
  readonly protocol?: 'h2' | 'http/1.1';
  /** The server's certificate chain and key, as PEM. */
  readonly cert: string;
  readonly key: string;
}

export interface Connection {
  /** While it is set, the client receives nothing. */
  stalled: boolean;
  cut(): void;
}

type Serve = (incoming: IncomingMessage, response: ServerResponse, connection: Connection) => unknown;

/** @param admit decides on each attempt to connect */
export async function startFront(options: FrontOptions, serve: Serve, admit: () => boolean) {
  const { protocol = 'h2', cert, key } = options;
  const connections = new Set<Connection>();
  const byPort = new Map<number | undefined, Connection>();
  const sessions = new Set<Http2Session>();

  // The compatibility API of HTTP/2 has all that `serve` uses.
  const onRequest = (incoming: any, response: any) => {
    const connection = byPort.get(incoming.socket.remotePort);
    if (connection) serve(incoming, response, connection);
  };
  // This is the API server's limit.
  const settings = { maxConcurrentStreams: 100 };
  const inner =
    protocol === 'h2'
      ? createSecureServer({ cert, key, allowHTTP1: true, settings, maxSessionMemory: 1000, noDelay: true }, onRequest)
      : createHttpsServer({ cert, key, keepAliveTimeout: 0 }, onRequest);
  inner.on('session', (session: Http2Session) => sessions.add(session.on('close', () => sessions.delete(session))));
  const sockets = new Set<Socket>();
  inner.on('connection', (socket: Socket) => sockets.add(socket.on('close', () => sockets.delete(socket))));
  const innerPort = await listen(inner);

  const relay = createServer({ noDelay: true }, client => {
    if (!admit()) return void client.destroy();
    const server = connect({ port: innerPort, host: '127.0.0.1', noDelay: true });
    const connection: Connection = { stalled: false, cut: () => void client.destroy() };
    connections.add(connection);
    server.on('connect', () => {
      const { localPort } = server;
      byPort.set(localPort, connection);
      server.on('close', () => byPort.delete(localPort));
    });
    client.pipe(server);
    server.on('data', chunk => connection.stalled || client.write(chunk));
    server.on('error', () => {});
    server.on('close', () => {
      if (!connection.stalled) client.end();
      // A paused socket would never notice that the client has gone.
      client.unpipe().resume();
    });
    client.on('error', () => {});
    client.on('close', () => {
      connections.delete(connection);
      server.destroy();
    });
  });

  return {
    port: await listen(relay),
    connections: connections as ReadonlySet<Connection>,
    goAway(): void {
      for (const session of sessions) session.close();
      if ('closeIdleConnections' in inner) inner.closeIdleConnections();
    },
    async close(): Promise<void> {
      const closed = [relay, inner].map(server => new Promise(resolve => server.close(resolve)));
      for (const connection of connections) connection.cut();
      for (const session of sessions) session.destroy();
      for (const socket of sockets) socket.destroy();
      await Promise.all(closed);
    },
  };
}

async function listen(server: Server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}
