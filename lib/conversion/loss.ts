import { createHash } from 'node:crypto';
import { memberSchema } from '../schema/conform.js';
import type { JsonSchema } from '../schema/json-schema.js';
import { canonicalJson, deepEqual, getOwn, isRecord, type JsonRecord, setOwn } from '../support/json.js';

/**
 * How an original differs from what a round trip makes of it. This is stored in clusters, so it never changes.
 * - `fields`: both are objects.
 * - `items`: both are lists. There is an entry for each item that came back; `missing` has those that did not.
 * - Otherwise `value` is the original and `became` what came back. Either is left out for an absent field.
 */
export type Loss =
  | { fields: Record<string, Loss> }
  | { items: ItemLoss[]; missing?: { at: number; value: unknown }[] }
  | { value?: unknown; became?: unknown };

/** The digests find the item again in a list that has been edited. */
interface ItemLoss extends Identity {
  loss?: Loss;
}

interface Identity {
  digest: string;
  key?: string;
}

/** Turns a value into JSON, with its long integers exact. */
type Write = (value: unknown) => string;

export function lossOf(
  original: unknown,
  back: unknown,
  schema: JsonSchema | undefined,
  write: Write,
): Loss | undefined {
  if (isRecord(original) && isRecord(back)) {
    let fields: Record<string, Loss> | undefined;
    const compare = (key: string): void => {
      const loss = lossOf(getOwn(original, key), getOwn(back, key), memberSchema(schema, key), write);
      if (loss) setOwn((fields ??= {}), key, loss);
    };
    for (const key in original) compare(key);
    for (const key in back) if (!Object.hasOwn(original, key)) compare(key);
    return fields && { fields };
  }
  if (deepEqual(original, back)) return undefined;
  const ofItems = Array.isArray(original) && Array.isArray(back) && listLoss(original, back, schema, write);
  return ofItems || { value: original, became: back };
}

function listLoss(
  original: unknown[],
  back: unknown[],
  schema: JsonSchema | undefined,
  write: Write,
): Loss | undefined {
  const identify = (item: unknown): Identity => identityOf(item, schema, write);
  const [known, returned] = [original.map(identify), back.map(identify)];
  const isInStep = known.length === returned.length && known.every(({ key }, index) => key === returned[index]!.key);
  const origins = isInStep ? known.map((_, index) => index) : align(returned, known);
  if (origins.some((origin, index) => origin === undefined || origin < (origins[index - 1] ?? 0))) return undefined;
  const items = returned.map((identity, index) => ({
    ...identity,
    loss: lossOf(original[origins[index]!], back[index], schema?.items, write),
  }));
  const taken = new Set(origins);
  const missing = original.flatMap((value, at) => (taken.has(at) ? [] : [{ at, value }]));
  return missing.length > 0 ? { items, missing } : { items };
}

export interface Restoration {
  schema: JsonSchema | undefined;
  write: Write;
  /** Asked for each value that could be put back, always in the same order. */
  allow: () => boolean;
}

/** Puts back what was lost, wherever `current` is still what the round trip made of it. */
export function restore(current: unknown, loss: Loss, how: Restoration): unknown {
  if ('fields' in loss) {
    if (!isRecord(current)) return current;
    const restored: JsonRecord = { ...current };
    for (const [key, inner] of Object.entries(loss.fields)) {
      const value = restore(getOwn(current, key), inner, { ...how, schema: memberSchema(how.schema, key) });
      if (value === undefined) delete restored[key];
      else setOwn(restored, key, value);
    }
    return restored;
  }
  if (!('items' in loss)) return deepEqual(current, loss.became) && how.allow() ? loss.value : current;
  if (!Array.isArray(current)) return current;

  const identities = current.map(item => identityOf(item, how.schema, how.write));
  const restored = align(identities, loss.items).map((origin, index): unknown => {
    const inner = origin === undefined ? undefined : loss.items[origin]!.loss;
    return inner ? restore(current[index], inner, { ...how, schema: how.schema?.items }) : current[index];
  });
  const keys = new Set(identities.map(({ key }) => key));
  for (const { at, value } of loss.missing ?? []) {
    const { key } = identityOf(value, how.schema, how.write);
    if (!(key !== undefined && keys.has(key)) && how.allow()) restored.splice(at, 0, value);
  }
  return restored;
}

/** For each item, the index of the known one that it is: the same content, else the same key, else the same place. */
function align(items: Identity[], known: Identity[]): (number | undefined)[] {
  const origins = items.map((item, index) =>
    items.length === known.length && item.digest === known[index]!.digest ? index : undefined,
  );
  const taken = new Set(origins);
  const assign = (index: number, origin: number | undefined): void => void taken.add((origins[index] = origin));
  for (const by of ['digest', 'key'] as const) {
    const free = new Map<string | undefined, number[]>();
    known.forEach(({ [by]: mark }, origin) => {
      if (mark !== undefined && !taken.has(origin)) free.set(mark, [...(free.get(mark) ?? []), origin]);
    });
    items.forEach((item, index) => {
      if (origins[index] === undefined) assign(index, free.get(item[by])?.shift());
    });
  }
  items.forEach((item, index) => {
    const next = index === 0 ? 0 : (origins[index - 1] ?? index - 1) + 1;
    const isEdited = origins[index] === undefined && next < known.length && !taken.has(next);
    if (isEdited && (item.key === undefined || known[next]!.key === undefined)) assign(index, next);
  });
  return origins;
}

function identityOf(item: unknown, list: JsonSchema | undefined, write: Write): Identity {
  const digest = (value: unknown): string =>
    createHash('sha256').update(canonicalJson(value, write)).digest().toString('base64url', 0, 6);
  const names = list?.['x-kubernetes-list-map-keys'] ?? ['name'];
  const key = isRecord(item) ? names.map(name => getOwn(item, name)) : [];
  return { digest: digest(item), key: key.some(part => part !== undefined) ? digest(key) : undefined };
}

export function isLoss(value: unknown): value is Loss {
  if (!isRecord(value)) return false;
  if ('fields' in value) return isRecord(value.fields) && Object.values(value.fields).every(isLoss);
  if (!('items' in value)) return true;
  const { items, missing = [] } = value;
  return (
    Array.isArray(items) &&
    items.every(item => isRecord(item) && (item.loss === undefined || isLoss(item.loss))) &&
    Array.isArray(missing) &&
    missing.every(item => isRecord(item) && Number.isInteger(item.at) && 'value' in item)
  );
}
