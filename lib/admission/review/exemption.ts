import {
  bookkeepingKey,
  isOwnFinalizer,
  isOwnStateKey,
  type Marker,
  sameApartFromBookkeeping,
} from '../../resources/bookkeeping.js';
import type { KubeObject } from '../../resources/object.js';
import type { WireRequest } from '../wire.js';

/**
 * Whether an UPDATE changes nothing but the operator's finalizers and state. Reviewing those would let a policy that
 * is newer than an object trap it. The version stamp is not among them, or it could be forged.
 */
export function isOwnBookkeeping(
  { operation, subResource, object, oldObject, options }: WireRequest,
  operator: Marker,
): boolean {
  if (operation !== 'UPDATE' || subResource || !object?.metadata || !oldObject?.metadata) return false;
  const note = bookkeepingKey(operator.name, 'author.');
  const isOurs = (key: string): boolean => isOwnStateKey(key, operator.name) || key.startsWith(note);
  const marksOf = ({ metadata: { finalizers, annotations } }: KubeObject): string => {
    let marks = finalizers?.filter(finalizer => isOwnFinalizer(finalizer, operator)).join() ?? '';
    for (const key in annotations) if (isOurs(key)) marks += `\n${key}=${annotations[key]}`;
    return marks;
  };
  // A migration's rewrite changes nothing at all. Anyone else's is reviewed, so that it can pick up new defaults.
  if (options?.fieldManager !== operator.name && marksOf(object) === marksOf(oldObject)) return false;
  return sameApartFromBookkeeping(object, oldObject, operator, isOurs);
}
