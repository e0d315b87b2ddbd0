import type { Offer } from './pem.js';

/** Where certificates come from: the operator's Secret, or the user's files. */
export interface Supply {
  /** What should be served now. */
  read(): Promise<Offer>;
  /** Resolves when it is worth reading again. */
  pause(): Promise<void>;
}
