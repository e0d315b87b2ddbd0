import { createInterface } from 'node:readline';
import type { Api } from '../client/api.js';
import type { ApiCall } from '../client/call.js';
import { parseWatchLine } from '../client/watch-event.js';
import { Lease } from '../resources/built-in.js';
import type { Manifest } from '../resources/object.js';
import { childController } from '../support/abort.js';
import { backoffMs, sleep } from '../support/time.js';
import { type Candidate, heldLease, releasedLease } from './lease-format.js';
import { Sightings } from './sightings.js';

export interface StoreSettings {
  readonly api: Api;
  readonly candidate: Candidate;
  readonly namespace: string;
  readonly signal: AbortSignal;
  readonly onChange: () => void;
  readonly onFault: (error: unknown) => void;
}

/** The Leases in the cluster. Every write is conditional on the state that was last seen. */
export class LeaseStore {
  readonly sightings: Sightings;
  /** Whether the Leases have been listed at least once. */
  synced = false;
  private listing: Promise<unknown> = Promise.resolve();
  private nextList?: Promise<string>;

  constructor(private readonly settings: StoreSettings) {
    this.sightings = new Sightings(settings.candidate);
  }

  /** Keeps the sightings current until the signal aborts. */
  async follow(): Promise<void> {
    const { signal, candidate, onFault } = this.settings;
    const backoff = { initialMs: 100, maxMs: Math.max(candidate.leaseMs / 5, 500), factor: 2 };
    for (let failures = 1; !signal.aborted; failures++) {
      try {
        await this.watch(await this.refresh(), () => (failures = 1));
      } catch (error) {
        if (!signal.aborted) onFault(error);
      }
      await sleep(backoffMs(failures, backoff), signal);
    }
  }

  /** A consistent list that is sent after this call. Callers who wait at the same time share one. */
  refresh(): Promise<string> {
    if (!this.nextList) {
      this.nextList = this.listing.then(() => {
        this.nextList = undefined;
        return this.list();
      });
      this.listing = this.nextList.catch(() => undefined);
    }
    return this.nextList;
  }

  /** Takes or renews a Lease. */
  hold(name: string): Promise<void> {
    const current = this.current(name);
    return this.write(
      current ? 'update' : 'create',
      name,
      heldLease(this.settings.candidate, name, current, Date.now()),
    );
  }

  async release(name: string): Promise<void> {
    const current = this.current(name);
    if (current) await this.write('update', name, releasedLease(current));
  }

  async delete(name: string): Promise<void> {
    const current = this.current(name);
    if (!current) return;
    const preconditions = { resourceVersion: current.metadata.resourceVersion };
    await this.settings.api.request(this.call({ verb: 'delete', name, body: { preconditions } }));
    this.sightings.saw(current, performance.now(), true);
  }

  private current(name: string): Lease | undefined {
    const seen = this.sightings.byName.get(name);
    return seen?.deleted ? undefined : seen?.lease;
  }

  private async write(verb: 'create' | 'update', name: string, body: Manifest): Promise<void> {
    this.sightings.saw(await this.settings.api.request<Lease>(this.call({ verb, name, body })), performance.now());
  }

  /** With no selector, so that a Lease that something else has written under one of our names is seen too. */
  private async list(): Promise<string> {
    const askedAt = performance.now();
    const { items, metadata } = await this.settings.api.request<{
      items?: Lease[] | null;
      metadata: { resourceVersion: string };
    }>(this.call({ verb: 'list' }));
    this.sightings.sawAll(items ?? [], askedAt, performance.now());
    this.synced = true;
    this.settings.onChange();
    return metadata.resourceVersion;
  }

  /** Resolves when the watch has ended, however it did. */
  private async watch(resourceVersion: string, onEvent: () => void): Promise<void> {
    const { api, candidate, signal, onChange } = this.settings;
    const controller = childController(signal);
    // Some replica is always renewing, so a silent watch is a broken one.
    const silence = setTimeout(() => controller.abort(), Math.max(candidate.leaseMs, 2000));
    try {
      const query = { watch: true, resourceVersion, timeoutSeconds: 600 };
      const input = await api.stream({ ...this.call({ verb: 'watch', query }), signal: controller.signal });
      await new Promise<void>(resolve => {
        input.on('close', resolve);
        createInterface({ input })
          .on('error', () => resolve())
          .on('line', line => {
            const event = parseWatchLine(line);
            if (event.type === 'BROKEN' || event.type === 'ERROR') return resolve();
            this.sightings.saw(event.object as Lease, performance.now(), event.type === 'DELETED');
            silence.refresh();
            onEvent();
            onChange();
          });
      });
    } finally {
      clearTimeout(silence);
      controller.abort();
    }
  }

  /** The time limit leaves room for a second try within one term. */
  private call(call: ApiCall): ApiCall {
    const { namespace, signal, candidate } = this.settings;
    const timeoutMs = Math.max(candidate.leaseMs / 3, 1000);
    return { ...call, type: Lease.type, namespace, signal, timeoutMs, retry: false };
  }
}
