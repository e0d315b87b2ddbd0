import { reread } from '../../client/rewrite.js';
import type { Runtime } from '../../runtime/runtime.js';
import type { Behaviour, Entry } from './behaviour.js';

// How long a departure is remembered, in case the replica that should have dealt with it has died.
const MEMORY_MS = 300_000;

/** The objects that another replica acts on. They are kept up to date, ready for a takeover. */
export class Standby<Memory> {
  /** For an object that has departed, the time from which it is remembered. */
  private readonly parked = new Map<Entry<Memory>, number | undefined>();

  constructor(
    private readonly runtime: Runtime,
    private readonly behaviour: Behaviour<Memory>,
    private readonly forget: (entry: Entry<Memory>) => void,
  ) {}

  has(entry: Entry<Memory>): boolean {
    return this.parked.has(entry);
  }

  release(entry: Entry<Memory>): void {
    this.parked.delete(entry);
  }

  /** Resolves with the wait before the entry needs another look, if it does. */
  async park(entry: Entry<Memory>): Promise<number | undefined> {
    const now = performance.now();
    const since = entry.departed ? (this.parked.get(entry) ?? now) : undefined;
    this.parked.set(entry, since);
    if (since === undefined) return undefined;
    if (this.behaviour.plan(entry)) {
      if (now - since < MEMORY_MS) return since + MEMORY_MS - now;
      this.parked.set(entry, now);
      if (entry.standing === 'excluded' && (await this.stillMarked(entry))) return MEMORY_MS;
    }
    if (entry.departed) this.forget(entry);
    return undefined;
  }

  /** Releases and returns the entries that this replica may now act on. */
  takeOver(): Entry<Memory>[] {
    const ours = [...this.parked.keys()].filter(entry => this.runtime.leadership.termFor(entry.uid));
    for (const entry of ours) this.release(entry);
    return ours;
  }

  private stillMarked({ informer, object }: Entry<Memory>): Promise<boolean> {
    return reread(this.runtime.api, informer.type, object).then(
      current => current !== undefined && this.behaviour.marked(current),
      () => true,
    );
  }
}
