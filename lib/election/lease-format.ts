import { bookkeepingKey } from '../resources/bookkeeping.js';
import type { Lease } from '../resources/built-in.js';
import type { Manifest } from '../resources/object.js';
import { withoutKeys } from '../support/json.js';

/** It covers the names of the Leases and `shardOf`. A release that changes either must change this too. */
const FORMAT = '1';

/** What a Lease is to an operator. `unknown` is a format from a later release, which may stand for any object. */
export type Role =
  | { readonly type: 'shard'; readonly shards: number }
  | { readonly type: 'member'; readonly shards: number }
  | { readonly type: 'unknown' };

/** Who writes a Lease. */
export interface Candidate {
  readonly operator: string;
  readonly identity: string;
  readonly leaseMs: number;
  readonly shards: number;
  /** The namespaces that the operator is confined to, if it is. */
  readonly namespaces?: readonly string[];
}

export function shardLeaseName({ operator, shards }: Candidate, shard: number): string {
  return shards === 1 ? operator : `${operator}-shard-${shard}-of-${shards}`;
}

/** Tells the other replicas that this one is there and wants its share. */
export function memberLeaseName({ operator, identity, shards }: Candidate): string {
  return `${operator}-replica-${identity.slice(-12)}-of-${shards}`;
}

/** `undefined` for a Lease that has nothing to do with the operator. */
export function roleOf(operator: string, { metadata: { name, annotations } }: Lease): Role | undefined {
  if ((annotations?.[formatKey(operator)] ?? FORMAT) !== FORMAT) return { type: 'unknown' };
  if (name === operator) return { type: 'shard', shards: 1 };
  const match = name.startsWith(operator) && /^-(shard|replica)-[0-9a-f]+-of-(\d+)$/.exec(name.slice(operator.length));
  return match ? { type: match[1] === 'shard' ? 'shard' : 'member', shards: Number(match[2]) } : undefined;
}

/** 32-bit FNV-1a, with the high half folded in because the low bits alone mix poorly. */
export function shardOf(uid: string, shards: number): number {
  if (shards === 1) return 0;
  let hash = 0x811c9dc5;
  for (let i = 0; i < uid.length; i++) hash = Math.imul(hash ^ uid.charCodeAt(i), 0x01000193);
  return ((hash ^ (hash >>> 16)) >>> 0) % shards;
}

/** The Lease as taken or renewed, with the fields that client-go writes. */
export function heldLease(candidate: Candidate, name: string, current: Lease | undefined, epochMs: number): Manifest {
  const { operator, identity, leaseMs, namespaces } = candidate;
  const { metadata, spec = {} } = current ?? {};
  const renewing = spec.holderIdentity === identity;
  const renewTime = timeAfter(spec.renewTime, epochMs);
  const annotations = {
    ...withoutKeys(metadata?.annotations, key => key === namespacesKey(operator)),
    [formatKey(operator)]: FORMAT,
    ...(namespaces && { [namespacesKey(operator)]: namespaces.join(',') }),
  };
  return {
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: { ...metadata, name, annotations },
    spec: {
      ...spec,
      holderIdentity: identity,
      leaseDurationSeconds: Math.ceil(leaseMs / 1000),
      acquireTime: renewing ? spec.acquireTime : renewTime,
      renewTime,
      leaseTransitions: (spec.leaseTransitions ?? 0) + (current && !renewing ? 1 : 0),
    },
  };
}

/** The Lease as client-go leaves it on a clean stop. */
export function releasedLease(current: Lease): Manifest {
  return { ...current, spec: { ...current.spec, holderIdentity: '', leaseDurationSeconds: 1 } };
}

/** The annotation that lets another installation of the operator tell whether it overlaps with the holder. */
export function namespacesKey(operator: string): string {
  return bookkeepingKey(operator, 'namespaces.v1');
}

export function formatKey(operator: string): string {
  return `${operator}/lease-format`;
}

/** A MicroTime that differs from the last even if the wall clock stands still: a renewal must be seen as a change. */
function timeAfter(last: string | undefined, epochMs: number): string {
  const count = (Number(/(\d{3})Z$/.exec(last ?? '')?.[1] ?? 0) + 1) % 1000;
  return new Date(epochMs).toISOString().replace('Z', `${String(count).padStart(3, '0')}Z`);
}
