import { checkKeys, checkNamespace, checkNumber } from '../support/arguments.js';

/** The `leaderElection` option of `createOperator`. */
export interface LeaderElectionOptions {
  /** Where the Leases live. Default: the Pod's namespace, or the kubeconfig's. All replicas must agree on it. */
  namespace?: string;
  /** How long the others wait for a replica that has fallen silent. Default 15. */
  leaseSeconds?: number;
  /** Hashes objects over this many Leases, which the live replicas share out. Default 1, at most 256. */
  shards?: number;
}

export interface ElectionSettings {
  readonly namespace?: string;
  readonly leaseMs: number;
  readonly shards: number;
}

export function electionSettings(given: true | LeaderElectionOptions): ElectionSettings {
  const options = given === true ? {} : given;
  checkKeys('leaderElection', options, ['namespace', 'leaseSeconds', 'shards']);
  const { namespace, leaseSeconds = 15, shards = 1 } = options;
  if (namespace !== undefined) checkNamespace('leaderElection.namespace', namespace);
  checkNumber('leaderElection.leaseSeconds', leaseSeconds, { min: 1, max: 86_400 });
  checkNumber('leaderElection.shards', shards, { min: 1, max: 256, integer: true });
  return { namespace, leaseMs: leaseSeconds * 1000, shards };
}

/** What an election does to Leases. Only sharding has Leases that come and go with the replicas. */
export function leaseVerbs({ shards }: ElectionSettings): string[] {
  return ['list', 'watch', 'create', 'update', ...(shards > 1 ? ['delete'] : [])];
}
