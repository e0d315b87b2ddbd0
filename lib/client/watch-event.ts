import type { KubeObject } from '../resources/object.js';
import { isRecord, parseOrUndefined } from '../support/json.js';

/** One line of a watch. */
export type WatchEvent =
  | { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: KubeObject }
  | { type: 'ERROR'; object: { code?: unknown; message?: unknown } }
  | { type: 'BROKEN'; problem: string };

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
    isRecord(metadata) &&
    isFilled(metadata.resourceVersion) &&
    (type === 'BOOKMARK' || (isFilled(metadata.name) && isFilled(metadata.uid)));
  return identified ? (event as WatchEvent) : { type: 'BROKEN', problem: 'its object has no name, uid or version' };
}

function isFilled(value: unknown): boolean {
  return typeof value === 'string' && value !== '';
}
