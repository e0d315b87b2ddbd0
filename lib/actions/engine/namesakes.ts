import { keyOf } from '../../resources/object.js';
import type { Held } from './held.js';

/** A sink that is keyed by name must hear of a deletion before it hears of the name's next bearer. */
export class Namesakes<Entry extends Held> {
  /** By name: the deleted objects that have not been dealt with, oldest first, then whoever waits for them. */
  private readonly lines = new Map<string, Set<Entry>>();

  depart(entry: Entry): void {
    const name = nameOf(entry);
    this.lines.set(name, (this.lines.get(name) ?? new Set<Entry>()).add(entry));
  }

  /** Puts the entry in line if a deleted object of its name comes first, and returns that one. */
  waitBehind(entry: Entry): Entry | undefined {
    const line = this.lines.size > 0 ? this.lines.get(nameOf(entry)) : undefined;
    const [first] = line?.add(entry) ?? [];
    return first === entry ? undefined : first;
  }

  /** The entry has been dealt with. Returns those whose wait may be over. */
  settle(entry: Entry): Entry[] {
    const name = nameOf(entry);
    const line = this.lines.get(name);
    if (!line?.delete(entry)) return [];
    const [first] = line;
    if (first?.standing === 'gone') return [first];
    const waiting = [...line];
    for (const other of waiting) if (other.standing !== 'gone') line.delete(other);
    if (line.size === 0) this.lines.delete(name);
    return waiting;
  }
}

function nameOf({ object: { kind, metadata } }: Held): string {
  return `${kind}/${keyOf(metadata)}`;
}
