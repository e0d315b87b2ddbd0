import { keyOf } from '../resources/object.js';
import type { ObjectState } from './object-state.js';

/** A sink that is keyed by name must hear of a deletion before it hears of the next object with that name. */
export class DeletionOrder<Entry extends { readonly state: ObjectState }> {
  /** By name: the deleted objects that have not been dealt with, oldest first, then whoever waits for them. */
  private readonly lines = new Map<string, Set<Entry>>();

  addDeleted(entry: Entry): void {
    const name = nameOf(entry.state);
    this.lines.set(name, (this.lines.get(name) ?? new Set<Entry>()).add(entry));
  }

  /** Puts the entry in line if a deleted object of its name comes first, and returns that one. */
  waitBehind(entry: Entry): Entry | undefined {
    const line = this.lines.size > 0 ? this.lines.get(nameOf(entry.state)) : undefined;
    const [first] = line?.add(entry) ?? [];
    return first === entry ? undefined : first;
  }

  /** The entry has been dealt with. Returns those whose wait may be over. */
  remove(entry: Entry): Entry[] {
    const name = nameOf(entry.state);
    const line = this.lines.get(name);
    if (!line?.delete(entry)) return [];
    const [first] = line;
    if (first?.state.status.type === 'gone') return [first];
    const waiting = [...line];
    for (const other of waiting) if (other.state.status.type !== 'gone') line.delete(other);
    if (line.size === 0) this.lines.delete(name);
    return waiting;
  }
}

function nameOf({ stored: { kind, metadata } }: ObjectState): string {
  return `${kind}/${keyOf(metadata)}`;
}
