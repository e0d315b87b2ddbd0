// The client side of a SOCKS handshake (RFC 1928 and 1929, and the older version 4a). It is written out here because
// the `socks` package costs more to load than the whole client. The server's name is always left for the proxy to
// resolve, since it may be known only on that side.
import { once } from 'node:events';
import { isIPv4, isIPv6, type Socket } from 'node:net';
import { unescape } from 'node:querystring';
import { hostnameOf, portOf } from './proxy-url.js';

const [CONNECT, NO_LOGIN, PASSWORD_LOGIN] = [1, 0, 2];
const [IPV4, NAME, IPV6] = [1, 3, 4];
const SOCKS4_GRANTED = 90;
const REFUSALS: Record<number, string> = {
  2: 'its rules forbid the connection',
  3: 'the network is unreachable from it',
  4: 'the server is unreachable from it',
  5: 'the server refused its connection',
};

/** Resolves when `socket`, which is connected to the proxy, leads to the server. */
export async function socksHandshake(socket: Socket, proxy: URL, server: URL, signal: AbortSignal): Promise<void> {
  /** Sends `request`, and resolves with the next `length` bytes from the proxy. */
  async function ask(request: number[], length: number): Promise<number[]> {
    if (request.length > 0) socket.write(Buffer.from(request));
    const reply: number[] = [];
    // Every byte is taken as it comes. With part of a reply left in the buffer, `readable` would fire without end.
    while (reply.length < length) {
      const byte = socket.read(1) as Buffer | null;
      if (byte) reply.push(byte[0]!);
      else if (socket.readableEnded || socket.destroyed) throw new Error('it closed the connection');
      else await once(socket, 'readable', { signal });
    }
    return reply;
  }
  const host = hostnameOf(server);
  const port = [portOf(server) >> 8, portOf(server) & 0xff];
  const [user, password] = [unescape(proxy.username), unescape(proxy.password)];

  if (proxy.protocol.startsWith('socks4')) {
    // In version 4a, the address 0.0.0.1 says that a name follows.
    const address = isIPv4(host) ? ipv4Bytes(host) : [0, 0, 0, 1];
    const name = isIPv4(host) ? [] : [...Buffer.from(host), 0];
    const [, status] = await ask([4, CONNECT, ...port, ...address, ...Buffer.from(user), 0, ...name], 8);
    if (status !== SOCKS4_GRANTED) throw new Error(`it refused with code ${status}`);
    return;
  }

  const [version, method] = await ask(user ? [5, 2, NO_LOGIN, PASSWORD_LOGIN] : [5, 1, NO_LOGIN], 2);
  if (version !== 5) throw new Error('it does not speak SOCKS 5');
  const admitted =
    method === NO_LOGIN ||
    (method === PASSWORD_LOGIN && (await ask([1, ...lengthPrefixed(user), ...lengthPrefixed(password)], 2))[1] === 0);
  if (!admitted) throw new Error('it refused the authentication');

  const address = isIPv4(host)
    ? [IPV4, ...ipv4Bytes(host)]
    : isIPv6(host)
      ? [IPV6, ...ipv6Bytes(host)]
      : [NAME, ...lengthPrefixed(host)];
  const [, status, , type, firstByte] = await ask([5, CONNECT, 0, ...address, ...port], 5);
  if (status !== 0) throw new Error(REFUSALS[status!] ?? `it refused with code ${status}`);
  // The reply ends with the rest of the proxy's own address and its port, which nothing needs.
  await ask([], (type === IPV4 ? 3 : type === IPV6 ? 15 : firstByte!) + 2);
}

function lengthPrefixed(text: string): number[] {
  const bytes = Buffer.from(text);
  if (bytes.length > 255) throw new Error('SOCKS allows no name or password over 255 bytes');
  return [bytes.length, ...bytes];
}

function ipv4Bytes(address: string): number[] {
  return address.split('.').map(Number);
}

/** A URL writes an IPv6 address as hexadecimal groups only, with at most one `::`. */
function ipv6Bytes(address: string): number[] {
  const [head = [], tail = []] = address.split('::').map(part => part.split(':').filter(Boolean));
  const groups = [...head, ...Array<string>(8 - head.length - tail.length).fill('0'), ...tail];
  return [...Buffer.from(groups.map(group => group.padStart(4, '0')).join(''), 'hex')];
}
