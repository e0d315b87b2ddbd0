import type { Either } from 'fp-ts/lib/Either.js';
import { toError } from './errors.js';
import { isRecord } from './json.js';

/** What a `Right` holds; a `Left` is thrown. Any other value is itself, since users need not know fp-ts. */
export function unwrapEither(value: unknown): unknown {
  if (!isRecord(value)) return value;
  const either = value as unknown as Either<unknown, unknown>;
  if (either._tag === 'Left' && 'left' in either) throw toError(either.left);
  return either._tag === 'Right' && 'right' in either ? either.right : value;
}
