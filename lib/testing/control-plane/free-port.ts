import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';

/**
 * A loopback port that is free right now. It lies below the range that systems hand out to outgoing connections,
 * so that it is still free when a stopped server comes back to it.
 */
export async function freePort(): Promise<number> {
  for (let attempt = 0; attempt < 100; attempt++) {
    const port = randomInt(12_000, 32_000);
    if (await canListen(port)) return port;
  }
  throw new Error('Found no port to listen on at 127.0.0.1. Check that the loopback interface is up.');
}

function canListen(port: number): Promise<boolean> {
  return new Promise(resolve => {
    const server = createServer(socket => socket.destroy());
    server.on('error', () => resolve(false)).listen(port, '127.0.0.1', () => server.close(() => resolve(true)));
  });
}
