import type { KubeObject } from '../../resources/object.js';
import { isRecord, parseOrUndefined, stringify } from '../../support/json.js';
import { diff, type Difference, withoutUnknown } from './diff.js';
import { type Essence, essenceOf, withEssence } from './essence.js';
import { isDigests, restoreSnapshot, type Snapshot, takeSnapshot } from './snapshot.js';

/** What `handle` last handled, as its annotation holds it. docs/stored-formats.md describes the format. */
export interface StoredState extends Snapshot {
  v: 1;
  uid: string;
  apiVersion: string;
  generation?: number;
  /** The `exclude` handler may have run, so the object counts as new if it matches again. */
  leaving?: true;
}

export type StateReading =
  { type: 'none' } | { type: 'unreadable'; problem: string } | { type: 'stored'; state: StoredState };

/** What has changed since an object was last handled. */
export interface Progress {
  previous: KubeObject;
  diff: Difference[];
}

const BUDGET = 3800;
const ALL_ANNOTATIONS = 262_144;
const ENVELOPE = 600;

export function readState(text: string | undefined, uid: string): StateReading {
  if (text === undefined) return { type: 'none' };
  const state = parseOrUndefined(text);
  if (!isRecord(state)) return { type: 'unreadable', problem: 'it is not a JSON object' };
  if (state.v !== 1) return { type: 'unreadable', problem: 'its format version is unknown' };
  if (typeof state.uid !== 'string' || typeof state.apiVersion !== 'string') {
    return { type: 'unreadable', problem: 'it lacks a uid or an apiVersion' };
  }
  // It was copied from another object, or restored from a backup.
  if (state.uid !== uid) return { type: 'none' };
  const wellFormed =
    (state.kept === undefined || isRecord(state.kept)) && (state.digests === undefined || isDigests(state.digests));
  return wellFormed
    ? { type: 'stored', state: state as unknown as StoredState }
    : { type: 'unreadable', problem: 'its snapshot is malformed' };
}

/** The annotation that records `object` as handled. It shrinks to fit beside the object's other annotations. */
export function stateText(object: KubeObject, key: string): string {
  const { apiVersion, kind, metadata } = object;
  const { uid, generation, annotations = {} } = metadata;
  let room = ALL_ANNOTATIONS - ENVELOPE;
  for (const other in annotations) if (other !== key) room -= other.length + Buffer.byteLength(annotations[other]!);
  const secret = kind === 'Secret' ? ['data', 'stringData'] : [];
  const snapshot = takeSnapshot(essenceOf(object), Math.min(BUDGET, room), uid, secret);
  return stringify({ v: 1, uid, apiVersion, generation, ...snapshot } satisfies StoredState);
}

export function leavingText(state: StoredState | undefined, { apiVersion, metadata: { uid } }: KubeObject): string {
  return stringify({ ...(state ?? { v: 1, uid, apiVersion }), leaving: true } satisfies StoredState);
}

export function progressSince(handled: KubeObject, object: KubeObject): Progress {
  return { previous: handled, diff: handled === object ? [] : diff(essenceOf(handled), essenceOf(object)) };
}

export function progressSinceStored(state: StoredState, object: KubeObject): Progress {
  const current = essenceOf(object);
  let restored = restoreSnapshot(state, current, state.uid);
  let { apiVersion } = state;
  // The watch reads another version than it did. The content looks different, but the generation says it is not.
  if (apiVersion !== object.apiVersion && state.generation === object.metadata.generation && isRecord(restored)) {
    [restored, apiVersion] = [{ ...current, metadata: restored.metadata }, object.apiVersion];
  }
  const essence = (withoutUnknown(restored) ?? {}) as Essence;
  return { previous: withEssence(object, apiVersion, essence), diff: diff(restored, current) };
}
