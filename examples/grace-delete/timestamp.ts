const NS_PER_MS = 1_000_000n;

/** Unix time in nanoseconds, which is too large for a number. */
export function toTimestamp(ms: number): string {
  return String(BigInt(Math.floor(ms)) * NS_PER_MS);
}

/** In milliseconds; `undefined` if the text is no timestamp. */
export function fromTimestamp(text: string | undefined): number | undefined {
  return text !== undefined && /^\d{1,19}$/.test(text) ? Number(BigInt(text) / NS_PER_MS) : undefined;
}
