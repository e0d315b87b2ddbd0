import { MAX_DELAY_MS } from '../../support/arguments.js';

/** Where an item is in its queue. */
export interface Queued {
  slot: 'idle' | 'waiting' | 'debouncing' | 'queued' | 'running' | 'running-again';
  timer?: NodeJS.Timeout;
  /** When it was queued, or began to debounce. */
  since: number;
}

export interface QueueSettings<Item> {
  concurrency: number;
  debounceMs: number;
  /** Never rejects. Resolves with the wait before the item's next turn, if it needs one. */
  turn(item: Item, waitedMs: number): Promise<number | undefined>;
  /** The last turn that was due has ended. */
  onQuiet(): void;
}

// An object that never rests would otherwise never be handled.
const MAX_DEBOUNCES = 10;
// One pass of the event loop may read thousands of changes, so it must also hold more than one round of turns.
const SLICE_MS = 20;

/** Gives items their turns: one at a time each, a bounded number at once, first come first served. */
export class WorkQueue<Item extends Queued> {
  private line: (Item | undefined)[] = [];
  private front = 0;
  private readonly timed = new Set<Item>();
  private readonly running = new Set<Promise<void>>();
  private pumpDue = false;
  private sliceEnd = 0;
  private stopped = false;

  constructor(private readonly settings: QueueSettings<Item>) {}

  get depth(): number {
    return this.line.length - this.front;
  }

  /** The items that wait for a time, or `undefined` while any is queued or running. */
  get sleepers(): ReadonlySet<Item> | undefined {
    return this.depth + this.running.size === 0 ? this.timed : undefined;
  }

  /** Gives the item a turn soon. Any number of calls before that turn make one. */
  wake(item: Item): void {
    if (item.slot === 'running') item.slot = 'running-again';
    if (item.slot === 'running-again' || item.slot === 'queued' || this.stopped) return;
    const { debounceMs } = this.settings;
    if (debounceMs === 0) return this.enqueue(item);
    const now = performance.now();
    if (item.slot !== 'debouncing') item.since = now;
    this.enqueueAfter(item, 'debouncing', Math.min(debounceMs, item.since + debounceMs * MAX_DEBOUNCES - now));
  }

  cancelWait(item: Item): void {
    if (item.timer) item.slot = 'idle';
    this.clearTimer(item);
  }

  /** Starts no more turns. Resolves when those under way have ended. */
  async stop(): Promise<void> {
    this.stopped = true;
    for (const item of this.timed) this.clearTimer(item);
    [this.line, this.front] = [[], 0];
    await Promise.all(this.running);
  }

  private enqueueAfter(item: Item, slot: 'waiting' | 'debouncing', ms: number): void {
    this.clearTimer(item);
    item.slot = slot;
    item.timer = setTimeout(() => this.enqueue(item), Math.min(Math.max(Math.ceil(ms), 1), MAX_DELAY_MS));
    this.timed.add(item);
  }

  private clearTimer(item: Item): void {
    if (!item.timer) return;
    clearTimeout(item.timer);
    item.timer = undefined;
    this.timed.delete(item);
  }

  private enqueue(item: Item): void {
    this.clearTimer(item);
    item.slot = 'queued';
    item.since = performance.now();
    this.line.push(item);
    this.schedulePump();
  }

  /**
   * Turns start from the event loop. So every branch has had its say about the event that woke an item, and a long
   * line of turns that need no I/O cannot starve sockets and lease renewals.
   */
  private schedulePump(): void {
    if (this.pumpDue || this.depth === 0) return;
    this.pumpDue = true;
    setImmediate(() => {
      this.pumpDue = false;
      this.sliceEnd = performance.now() + SLICE_MS;
      this.pump();
    });
  }

  private pump(): void {
    while (this.running.size < this.settings.concurrency && this.depth > 0) {
      const item = this.line[this.front]!;
      this.line[this.front++] = undefined;
      if (this.front * 2 > this.line.length) [this.line, this.front] = [this.line.slice(this.front), 0];
      item.slot = 'running';
      const turn = this.settings.turn(item, performance.now() - item.since).then(waitMs => {
        this.running.delete(turn);
        this.finish(item, waitMs);
      });
      this.running.add(turn);
    }
  }

  private finish(item: Item, waitMs: number | undefined): void {
    const again = item.slot === 'running-again';
    item.slot = 'idle';
    if (this.stopped) return;
    if (waitMs === 0) this.enqueue(item);
    else if (again) this.wake(item);
    else if (waitMs !== undefined) this.enqueueAfter(item, 'waiting', waitMs);
    if (performance.now() < this.sliceEnd) this.pump();
    else this.schedulePump();
    if (this.sleepers) this.settings.onQuiet();
  }
}
