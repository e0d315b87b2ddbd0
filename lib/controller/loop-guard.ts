// Two writers that undo each other never settle, and each write wakes the other at once. A leaky bucket for each object
// notices that, and slows the action down to one pass a second for as long as it lasts.
import { stringify } from '../support/json.js';

/** An object takes this many passes to get its finalizer, its status and its cleanup. Most never need a guard. */
export const UNGUARDED_PASSES = 3;
const LIMIT = 10;
const DRAIN_PER_SECOND = 1;
const PAUSE_MS = 1000;

/** A write that changed something. Equal signatures mean that the same write had to be made again. */
export type WriteSignature = string | object | undefined;

export class LoopGuard {
  /** No pass starts before this time, on the monotonic clock. */
  pausedUntil = 0;
  private level = 0;
  private levelAt = 0;
  private slowed = false;
  private lastWrites: readonly number[] = [];

  /**
   * Records a pass that wrote. Returns true if this one has revealed a loop.
   *
   * @param expected there was a good reason for the pass, such as an edit or a requeue
   */
  record(signatures: readonly WriteSignature[], expected: boolean): boolean {
    const now = performance.now();
    const writes = signatures.filter(signature => signature !== undefined).map(hashOf);
    const repeats = writes.some(write => this.lastWrites.includes(write));
    this.lastWrites = writes;
    this.level = Math.max(0, this.level - ((now - this.levelAt) / 1000) * DRAIN_PER_SECOND);
    this.levelAt = now;
    const wasSlowed = this.slowed && this.level > LIMIT / 2;
    // A loop need not repeat itself, as when both writers store the time. But then it may also be honest work.
    const cost = repeats ? 1 : expected ? 0 : wasSlowed ? 1 : 0.1;
    this.level = Math.min(this.level + cost, LIMIT + 1);
    this.slowed = wasSlowed || this.level > LIMIT;
    if (this.slowed && cost > 0) this.pausedUntil = now + PAUSE_MS;
    return this.slowed && !wasSlowed;
  }
}

function hashOf(signature: string | object): number {
  const text = typeof signature === 'string' ? signature : stringify(signature);
  let hash = 0;
  for (let i = 0; i < text.length; i++) hash = (Math.imul(hash, 31) + text.charCodeAt(i)) | 0;
  return hash;
}
