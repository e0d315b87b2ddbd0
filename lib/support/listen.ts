import { once } from 'node:events';
import type { AddressInfo, Server } from 'node:net';
import { messageOf, RxkubeError } from './errors.js';

/** Resolves with the port that was bound. `option` is the group of options that sets the host and the port. */
export async function bind(
  server: Server,
  option: 'webhooks' | 'health',
  { host, port }: { host?: string; port: number },
): Promise<number> {
  try {
    await once(server.listen({ host, port }), 'listening');
    return (server.address() as AddressInfo).port;
  } catch (cause) {
    const { code } = cause as { code?: string };
    const problem = `The ${option} server cannot listen on ${host ?? 'all interfaces'}, port ${port}`;
    if (code === 'EADDRINUSE') {
      const remedy = `Stop what holds it, or set ${option}.port.`;
      throw new RxkubeError('port-in-use', `${problem}: the port is in use (EADDRINUSE)`, remedy, { cause });
    }
    const remedy =
      code === 'EACCES' ? `Set ${option}.port above 1023.` : `Set ${option}.host to an address of this machine.`;
    throw new RxkubeError('cannot-listen', `${problem}: ${messageOf(cause)}`, remedy, { cause });
  }
}
