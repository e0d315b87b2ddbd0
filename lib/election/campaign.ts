import { hasStatus } from '../client/errors.js';
import { childController } from '../support/abort.js';
import { toError } from '../support/errors.js';
import { backoffMs, keepTrying, waitAtMost } from '../support/time.js';
import type { ElectionHost } from './host.js';
import type { Candidate } from './lease-format.js';
import { LeaseStore } from './lease-store.js';
import { isOurs, plan, rivals, type Seat, type Situation, type Step } from './plan.js';
import type { Terms } from './terms.js';

/** How often the plan is made when nothing has happened. It bounds how late a renewal or a takeover is. */
const TICK_MS = 200;
/** How long a stop tries to release its Leases. After that they are left to expire. */
const RELEASE_MS = 2000;

export interface CampaignSettings {
  readonly host: ElectionHost;
  readonly candidate: Candidate;
  readonly namespace?: string;
  readonly terms: Terms;
  /** Aborts when the replica is to give everything up. */
  readonly withdrawn: AbortSignal;
}

/** Stands for election until withdrawn, then hands over. It never rejects. */
export async function campaign(settings: CampaignSettings): Promise<void> {
  const { host, withdrawn } = settings;
  await waitAtMost(host.installed(), Infinity, withdrawn);
  if (withdrawn.aborted) return;
  host.start();
  const cluster = await keepTrying(() => host.api.cluster(), withdrawn, host.report).catch(() => undefined);
  if (cluster) await new Campaign(settings, settings.namespace ?? cluster.namespace).run();
}

/** Carries out what `plan` decides, with one request at a time for each Lease. */
class Campaign {
  private readonly ended = childController();
  private readonly store: LeaseStore;
  private readonly underWay = new Map<string, Step>();
  private readonly setbacks = new Map<string, { failures: number; retryAt: number }>();
  private readonly reportedAt = new Map<string, number>();
  private wake = (): void => {};
  private toldOfRivals = false;

  constructor(
    private readonly settings: CampaignSettings,
    namespace: string,
  ) {
    this.store = new LeaseStore({
      api: settings.host.api,
      candidate: settings.candidate,
      namespace,
      signal: this.ended.signal,
      onChange: () => this.wake(),
      onFault: error => this.report(error),
    });
  }

  async run(): Promise<void> {
    const { withdrawn, terms } = this.settings;
    withdrawn.addEventListener('abort', () => this.wake());
    void this.store.follow();
    let giveUpAt = Infinity;
    for (;;) {
      const woken = new Promise<void>(resolve => (this.wake = resolve));
      const steps = this.store.synced ? plan(this.situation()) : [];
      for (const step of steps) this.take(step);
      this.tellOfRivals();
      if (withdrawn.aborted && terms.byShard.size === 0) {
        giveUpAt = Math.min(giveUpAt, performance.now() + RELEASE_MS);
        if (steps.length + this.underWay.size === 0 || performance.now() >= giveUpAt) break;
      }
      await waitAtMost(woken, TICK_MS);
    }
    this.ended.abort();
  }

  private situation(): Situation {
    const { candidate, terms, withdrawn, host } = this.settings;
    const seats = new Map<number, Seat>();
    for (const step of this.underWay.values()) if (step.type === 'claim') seats.set(step.shard, { state: 'claiming' });
    for (const [shard, term] of terms.byShard) seats.set(shard, term);
    const stance = withdrawn.aborted ? 'leaving' : host.shutdown.begun ? 'holding' : 'standing';
    return { candidate, stance, seats, leases: this.store.sightings.byName, now: performance.now() };
  }

  private take(step: Step): void {
    const { terms } = this.settings;
    const { name } = step;
    if (step.type === 'lose') return terms.lose(step.shard, 'was deleted or given to another holder');
    if (step.type === 'hand-over') return void terms.handOver(step.shard).then(() => this.wake());
    if (this.underWay.has(name) || (this.setbacks.get(name)?.retryAt ?? 0) > performance.now()) return;
    this.underWay.set(name, step);
    void this.send(step)
      .then(
        done => (done ? this.setbacks.delete(name) : this.holdOff(name)),
        (error: unknown) => this.recover(step, error),
      )
      .then(() => {
        this.underWay.delete(name);
        this.wake();
      });
  }

  /** Resolves with `false` if the step has to be tried again later. */
  private async send(step: Step): Promise<boolean> {
    const { terms } = this.settings;
    const sentAt = performance.now();
    if (step.type === 'release') await this.store.release(step.name);
    else if (step.type === 'delete') await this.store.delete(step.name);
    else await this.store.hold(step.name);

    if (step.type === 'renew') terms.byShard.get(step.shard)?.renew(sentAt);
    if (step.type !== 'claim') return true;
    // Only a list that is sent after the claim was stored can show that no rival claimed at the same time.
    await this.store.refresh();
    const situation = this.situation();
    if (situation.stance !== 'standing') return true;
    if (rivals(situation).length > 0) {
      await this.store.release(step.name);
      return false;
    }
    if (isOurs(situation.leases.get(step.name), situation.candidate)) terms.begin(step.shard, sentAt);
    return true;
  }

  /** Losing a race is no fault, but it shows that what we know is out of date. */
  private async recover(step: Step, error: unknown): Promise<void> {
    const outdated =
      hasStatus(error, 409) || (hasStatus(error, 404) && step.type !== 'claim' && step.type !== 'announce');
    if (outdated) await this.store.refresh().catch((failure: unknown) => this.report(failure));
    else this.report(error);
    this.holdOff(step.name);
  }

  /** The pause is random, so that two rivals who keep meeting come apart. */
  private holdOff(name: string): void {
    const now = performance.now();
    const { leaseMs } = this.settings.candidate;
    for (const [other, { retryAt }] of this.setbacks) if (retryAt + leaseMs < now) this.setbacks.delete(other);
    const failures = (this.setbacks.get(name)?.failures ?? 0) + 1;
    const pauseMs = backoffMs(failures, { initialMs: 100, maxMs: Math.max(leaseMs / 10, 400), factor: 2 });
    this.setbacks.set(name, { failures, retryAt: now + pauseMs * (0.5 + Math.random() / 2) });
  }

  /** One outage fails the requests for every Lease, again and again. Each kind of fault is told once per lease. */
  private report(thrown: unknown): void {
    const { host, candidate } = this.settings;
    const kind = String((toError(thrown) as { code?: unknown }).code);
    const now = performance.now();
    if (this.ended.signal.aborted || now - (this.reportedAt.get(kind) ?? -Infinity) < candidate.leaseMs) return;
    this.reportedAt.set(kind, now);
    host.report(thrown);
  }

  private tellOfRivals(): void {
    const [rival] = rivals(this.situation());
    if (rival && !this.toldOfRivals) {
      this.settings.host.log.info(
        { lease: rival.lease.metadata.name, holder: rival.holder },
        'Standing by until the replicas with another number of shards have stopped',
      );
    }
    this.toldOfRivals = rival !== undefined;
  }
}
