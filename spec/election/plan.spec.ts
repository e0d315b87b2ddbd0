import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { HeldTerm } from '../../lib/election/held-term.js';
import {
  type Candidate,
  heldLease,
  memberLeaseName,
  releasedLease,
  roleOf,
  shardLeaseName,
  shardOf,
} from '../../lib/election/lease-format.js';
import { plan, type Seat } from '../../lib/election/plan.js';
import { Sightings } from '../../lib/election/sightings.js';
import { suite } from '../support/suite.js';

const test = suite('the plan of an election');

const candidate = (identity: string, shards = 1): Candidate => ({
  operator: 'sites.example.com',
  identity: identity.padStart(12, '0'),
  leaseMs: 10_000,
  shards,
});

let revision = 0;
const stored = (lease: any) => ({ ...lease, metadata: { ...lease.metadata, resourceVersion: String(++revision) } });
const held = (by: Candidate, name = by.operator, current?: any) => stored(heldLease(by, name, current, 0));

function stepsOf(me: Candidate, { byName }: Sightings, now: number, seats = new Map<number, Seat>()) {
  return plan({ candidate: me, stance: 'standing', now, leases: byName, seats });
}

test('format 1 is still read, named and hashed as it was stored', () => {
  const fixture = JSON.parse(readFileSync(new URL('../fixtures/stored/leases-1.json', import.meta.url), 'utf8'));
  const sharded = candidate('123456789ab', 4);
  const names = [shardLeaseName(candidate('a'), 0), shardLeaseName(sharded, 2), memberLeaseName(sharded)];
  fixture.leases.forEach(({ role, metadata }: any, i: number) => {
    assert.equal(roleOf(fixture.operator, { metadata } as any), role);
    assert.equal(heldLease(sharded, names[i]!, undefined, 0).metadata, metadata);
  });
  for (const { uid, shards, shard } of fixture.shardOf) assert.is(shardOf(uid, shards), shard);
});

test('uids spread evenly over the shards', () => {
  const counts = new Array(8).fill(0);
  for (const uid of fc.sample(fc.uuid(), { numRuns: 4000, seed: 1, unbiased: true })) counts[shardOf(uid, 8)]++;
  assert.ok(Math.min(...counts) > 400 && Math.max(...counts) < 600, String(counts));
});

test('a Lease expires one duration after it was last seen to change, even if its writer’s clock stands still', () => {
  const [me, other] = [candidate('a'), candidate('b')];
  const sightings = new Sightings(me);
  const first = held(other);
  sightings.saw(first, 0);
  const renewed = held(other, undefined, first);
  sightings.saw(renewed, 4000);
  sightings.saw(first, 5000);
  sightings.sawAll([renewed], 6000, 6001);
  assert.equal(stepsOf(me, sightings, 13_999), []);
  assert.equal(stepsOf(me, sightings, 14_000), [{ type: 'claim', name: me.operator, shard: 0 }]);
});

test('a held Lease that is deleted is waited out', () => {
  const me = candidate('a');
  const sightings = new Sightings(me);
  sightings.saw(held(candidate('b')), 0);
  sightings.sawAll([], 1000, 1000);
  assert.equal(stepsOf(me, sightings, 10_999), []);
  assert.is(stepsOf(me, sightings, 11_000)[0]?.type, 'claim');
});

test('a Lease in a later format blocks every claim until it has expired and been released', () => {
  const me = candidate('a');
  const sightings = new Sightings(me);
  const future = held(candidate('b'), 'named-otherwise');
  future.metadata.annotations['sites.example.com/lease-format'] = '2';
  sightings.saw(future, 0);
  assert.equal(stepsOf(me, sightings, 9999), []);
  assert.equal(stepsOf(me, sightings, 10_000), [{ type: 'release', name: 'named-otherwise' }]);
});

test('from any start, the replicas settle on an even split of all shards', () => {
  const starts = fc.array(fc.integer({ min: -1, max: 4 }), { minLength: 2, maxLength: 16 });
  const property = fc.property(starts, fc.integer({ min: 1, max: 5 }), (owners, count) => {
    const replicas = Array.from({ length: count }, (_, i) => ({
      me: candidate(String(i), owners.length),
      seats: new Map<number, Seat>(),
    }));
    const sightings = new Sightings(replicas[0]!.me);
    const claim = ({ me, seats }: (typeof replicas)[number], shard: number) => {
      sightings.saw(held(me, shardLeaseName(me, shard)), 0);
      seats.set(shard, { state: 'serving', renewedAt: 0 });
    };
    for (const { me } of replicas) sightings.saw(held(me, memberLeaseName(me)), 0);
    owners.forEach((owner, shard) => replicas[owner] && claim(replicas[owner], shard));

    const round = () =>
      replicas.flatMap(replica =>
        stepsOf(replica.me, sightings, 0, replica.seats).map(step => {
          if (step.type === 'claim') claim(replica, step.shard);
          else if (step.type === 'hand-over') replica.seats.delete(step.shard);
          else sightings.saw(stored(releasedLease(sightings.byName.get(step.name)!.lease)), 0);
        }),
      );
    for (let rounds = 0; round().length > 0; rounds++) assert.ok(rounds < 10, 'they never settle');

    const sizes = replicas.map(({ seats }) => seats.size);
    const taken = replicas.flatMap(({ seats }) => [...seats.keys()]).sort((a, b) => a - b);
    assert.equal(taken, [...owners.keys()]);
    assert.ok(Math.max(...sizes) - Math.min(...sizes) <= 1);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test('a renewal that is confirmed after the term has run out does not revive it', () => {
  const term = new HeldTerm(performance.now() - 900, 1000, () => {});
  term.renew(performance.now());
  assert.ok(term.remainingMs <= 0);
  term.end(new Error('over'));
});

test.run();
