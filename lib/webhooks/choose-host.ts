import { BlockList, isIP, isIPv4 } from 'node:net';
import type { Node } from '../resources/built-in.js';
import { hostOf } from './address.js';

/** What can be seen of a cluster from outside it. */
export interface Surroundings {
  /** From the kubeconfig. */
  readonly server: string;
  readonly context?: string;
  /** Empty if they cannot be read. */
  readonly nodes: readonly Node[];
  /** This machine's addresses, each with its prefix length: `172.18.0.1/16`. */
  readonly cidrs: readonly string[];
}

export interface HostChoice {
  /** The kind of set-up, for the log. */
  readonly setUp: string;
  /** The name or address under which the API server reaches this machine. */
  readonly host: string;
  /** Absent for a name whose traffic may arrive on any interface. */
  readonly listenOn?: string;
}

/** Clusters in a container or virtual machine. Their loopback is not ours, even when the kubeconfig's server is. */
const LOCAL_CLUSTERS = [
  // First, as Docker Desktop's nodes may be kind's.
  { setUp: 'Docker Desktop', context: /^docker-(for-)?desktop$/, node: /^docker-desktop |^desktop-control-plane / },
  { setUp: 'minikube', context: /^minikube$/, node: / minikube\.k8s\.io\/name/, alias: 'host.minikube.internal' },
  { setUp: 'k3d', context: /^k3d-/, node: /^k3d-/, alias: 'host.k3d.internal' },
  { setUp: 'kind on Podman', node: / kind:\/\/podman\//, alias: 'host.containers.internal' },
  { setUp: 'kind', context: /^kind-/, node: / kind:\/\// },
];

/** How an API server reaches this machine. `undefined` if nothing suggests that it can. */
export function chooseHost({ server, context = '', nodes, cidrs }: Surroundings): HostChoice | undefined {
  const serverHost = hostOf({ url: server });
  const nodeAddresses = nodes
    .flatMap(({ status }) => status?.addresses ?? [])
    .flatMap(({ type, address }) => (type === 'InternalIP' ? [address] : []));
  const signs = nodes.map(({ metadata, spec }) =>
    [metadata.name, spec?.providerID, ...Object.keys(metadata.labels ?? {})].join(' '),
  );
  const local =
    LOCAL_CLUSTERS.find(({ node }) => signs.some(sign => node.test(sign))) ??
    LOCAL_CLUSTERS.find(cluster => cluster.context?.test(context));

  if (local) {
    // Where containers run on this very kernel, as on Linux or with an engine inside WSL, we are on their bridge.
    const bridge = local.setUp === 'Docker Desktop' ? undefined : interfaceFacing(nodeAddresses, cidrs);
    if (bridge) return { setUp: local.setUp, host: bridge, listenOn: bridge };
    return { setUp: local.setUp, host: local.alias ?? 'host.docker.internal' };
  }
  if (isLoopback(serverHost) || serverHost === '0.0.0.0' || cidrs.some(cidr => cidr.startsWith(`${serverHost}/`))) {
    return { setUp: 'this machine', host: '127.0.0.1', listenOn: '127.0.0.1' };
  }
  const facing = interfaceFacing([serverHost], cidrs);
  return facing ? { setUp: 'the local network', host: facing, listenOn: facing } : undefined;
}

export function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || (isIPv4(host) && host.startsWith('127.'));
}

/** Our address on the narrowest subnet that holds one of the peers. */
function interfaceFacing(peers: readonly string[], cidrs: readonly string[]): string | undefined {
  const family = (address: string): 'ipv4' | 'ipv6' => (isIPv4(address) ? 'ipv4' : 'ipv6');
  return cidrs
    .map(cidr => cidr.split('/') as [string, string])
    .sort((a, b) => Number(isIPv4(b[0])) - Number(isIPv4(a[0])) || Number(b[1]) - Number(a[1]))
    .find(([address, length]) => {
      const subnet = new BlockList();
      subnet.addSubnet(address, Number(length), family(address));
      return peers.some(peer => isIP(peer) && subnet.check(peer, family(peer)));
    })?.[0];
}
