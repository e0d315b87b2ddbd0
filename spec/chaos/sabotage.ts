/** Ways to break a guarantee from outside the library, each with the violation that must follow. */
export const SABOTAGE = {
  /** `exclude` leaves the outside resource. */
  'skip-exclude': /^ledger: the resource of (near|far|union) .* has leaked/,
  /** `finalize` returns before its work is done. */
  'hasty-cleanup': /^cleanup: the resource of mirror .* lost its finalizer/,
  /** `delete` always throws for some objects. */
  'endless-cleanup': /^stuck: w1/,
  /** A handler overwrites a field that is not its own. */
  trample: /^foreign: .*trampled/,
  /** The webhook allows everything. */
  'admit-all': /^admission: /,
  /** The proxy never answers one of the watches. */
  'blind-watch': /^caches: "gold"/,
  /** A handler keeps rewriting the status. */
  restless: /^quiet: .*PATCH .*status/,
};

export type Sabotage = keyof typeof SABOTAGE;
