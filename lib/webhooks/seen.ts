const CAPACITY = 200;
const MEMORY_MS = 60_000;

/** Keeps a fault that every request repeats from flooding the log. Clients choose the keys, so it is bounded. */
export class Seen {
  private readonly keys = new Set<string>();
  private since = performance.now();

  isNew(key: string): boolean {
    if (performance.now() - this.since > MEMORY_MS) {
      this.keys.clear();
      this.since = performance.now();
    }
    if (this.keys.has(key) || this.keys.size >= CAPACITY) return false;
    this.keys.add(key);
    return true;
  }
}
