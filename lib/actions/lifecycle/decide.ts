import type { Standing } from '../engine/held.js';

/** All that decides which stage of its life an object is at, for one action. */
export interface Facts {
  standing: Standing;
  terminating: boolean;
  /** It stopped matching before its deletion began. */
  leftAlive: boolean;
  hasFinalizer: boolean;
  hasState: boolean;
  /** The action has a cleanup handler. */
  cleansUp: boolean;
  /** Its finalizer and state are as a held object's should be. */
  marksInOrder: boolean;
}

export type Stage =
  /** Nothing is due. */
  | 'rest'
  /** Store the finalizer, before any handler runs. */
  | 'mark'
  /** Run whichever handler is due. */
  | 'work'
  /** Run cleanup, then remove the finalizer. */
  | 'clean-up'
  /** Remove a finalizer that an earlier release of the operator needed. */
  | 'unblock'
  /** Run `exclude`, then remove the finalizer and state. */
  | 'let-go';

export function decide(facts: Facts): Stage {
  const { standing, terminating, leftAlive, hasFinalizer, hasState, cleansUp, marksInOrder } = facts;
  if (standing === 'gone') return 'rest';
  // Found terminating and not matching, an object may have stopped matching only after its deletion began. Its
  // finalizer shows that it matched once, and a cleanup too many is better than a leak.
  const owedCleanup = terminating && hasFinalizer && (standing === 'held' || !leftAlive);
  if (owedCleanup) return cleansUp ? 'clean-up' : 'unblock';
  if (standing === 'excluded') return hasFinalizer || hasState ? 'let-go' : 'rest';
  if (terminating) return 'rest';
  return marksInOrder ? 'work' : 'mark';
}
