import type { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { KubeObject } from '../resources/object.js';
import { toError } from '../support/errors.js';
import { isRecord, parseOrUndefined } from '../support/json.js';
import { MAX_OBJECT_BYTES } from './list-reader.js';

/** One line of a watch. */
export type WatchEvent =
  | { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: KubeObject }
  | { type: 'ERROR'; object: { code?: unknown; reason?: unknown; message?: unknown } }
  | { type: 'BROKEN'; problem: string };

/** Cuts the text of a watch into lines, and holds at most one object's worth of it. */
export class LineReader {
  /** A line has outgrown the limit. The rest of the input is ignored. */
  overflowed = false;
  private rest = '';

  /** The lines that end in this chunk, apart from blank ones. */
  push(chunk: string): string[] {
    if (this.overflowed) return [];
    const lines = chunk.split('\n');
    lines[0] = this.rest + lines[0];
    const long = lines.findIndex(line => line.length > MAX_OBJECT_BYTES);
    this.overflowed = long >= 0;
    if (this.overflowed) lines.splice(long, Infinity, '');
    this.rest = lines.pop()!;
    return lines.filter(line => line.length > 2 || line.trim() !== '');
  }
}

/**
 * Gives `take` each line as it arrives, until the body ends or `take` throws. If it returns a promise, the next line
 * waits for that. An async iterator would do the same, but with several promises for each chunk.
 */
export async function readLines(
  body: Readable,
  take: (line: string) => Promise<void> | void,
  { onData, tooLong }: { onData: () => void; tooLong: () => Error },
): Promise<void> {
  const reader = new LineReader();
  const takeFrom = (lines: string[], first: number): Promise<void> | undefined => {
    for (let i = first; i < lines.length; i++) {
      const taking = take(lines[i]!);
      if (taking) return taking.then(() => takeFrom(lines, i + 1));
    }
    if (reader.overflowed) throw tooLong();
    return undefined;
  };
  const fail = (thrown: unknown): void => void body.destroy(toError(thrown));
  let pending: Promise<void> | undefined;
  body.setEncoding('utf8').on('data', (chunk: string) => {
    // A stream that has just been destroyed still emits what it has buffered.
    if (body.destroyed) return;
    onData();
    try {
      pending = takeFrom(reader.push(chunk), 0);
    } catch (thrown) {
      return fail(thrown);
    }
    if (!pending) return;
    body.pause();
    pending.then(() => body.resume(), fail);
  });
  await finished(body, { writable: false }).finally(() => pending);
  await takeFrom(reader.push('\n'), 0);
}

/** The problem with a broken line never quotes it, since it may be part of a Secret. */
export function parseWatchLine(line: string): WatchEvent {
  const event = parseOrUndefined(line);
  if (!isRecord(event) || !isRecord(event.object)) return { type: 'BROKEN', problem: 'it is not a JSON watch event' };
  const { type, object } = event;
  if (type === 'ERROR') return event as WatchEvent;
  if (type !== 'MODIFIED' && type !== 'ADDED' && type !== 'DELETED' && type !== 'BOOKMARK') {
    return { type: 'BROKEN', problem: 'its type is unknown' };
  }
  const { metadata } = object;
  const identified =
    type === 'BOOKMARK' ? isRecord(metadata) && isFilled(metadata.resourceVersion) : isIdentified(metadata);
  return identified ? (event as WatchEvent) : { type: 'BROKEN', problem: 'its object has no name, uid or version' };
}

/** Whether the metadata has all that a cache needs to know an object by. */
export function isIdentified(metadata: unknown): boolean {
  return isRecord(metadata) && isFilled(metadata.name) && isFilled(metadata.uid) && isFilled(metadata.resourceVersion);
}

function isFilled(value: unknown): boolean {
  return typeof value === 'string' && value !== '';
}
