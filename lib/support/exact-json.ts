import { isTree, type JsonRecord, setOwn, stringify } from './json.js';

/**
 * A parsed document whose integers above 2^53 come out again digit for digit. Each is a number of its own, next to
 * the true value, so it may be compared, copied and moved. Only arithmetic and `String()` see the difference.
 */
export interface ExactJson<T = unknown> {
  readonly value: T;
  /** Writes any value that holds numbers of this document. */
  readonly stringify: (value: unknown) => string;
  /** Reads JSON that was nested in one of the document's strings, so that `stringify` knows its integers too. */
  readonly parse: (text: string) => unknown;
}

// 2^53 has this many digits.
const LONG = 16;

/** Throws what `JSON.parse` throws. */
export function parseExact<T = unknown>(text: string): ExactJson<T> {
  let standIns: StandIns | undefined;
  const parse = (json: string): unknown => {
    const plain: unknown = JSON.parse(json);
    const found = hasLongDigitRun(json) ? unsafeIntegersIn(json) : [];
    return found.length === 0 ? plain : JSON.parse((standIns ??= new StandIns()).replace(json, found));
  };
  return { value: parse(text) as T, parse, stringify: value => stringify(standIns ? standIns.restore(value) : value) };
}

interface Literal {
  start: number;
  digits: string;
}

class StandIns {
  private readonly byDigits = new Map<string, number>();
  private readonly integers = new Map<number, bigint>();

  replace(text: string, literals: Literal[]): string {
    this.assign(literals.map(({ digits }) => digits));
    let replaced = '';
    let from = 0;
    for (const { start, digits } of literals) {
      replaced += text.slice(from, start) + String(this.byDigits.get(digits));
      from = start + digits.length;
    }
    return replaced + text.slice(from);
  }

  restore(value: unknown): unknown {
    if (typeof value === 'number') return this.integers.get(value) ?? value;
    if (Array.isArray(value)) return value.map(item => this.restore(item));
    if (!isTree(value)) return value;
    const restored: JsonRecord = {};
    for (const key of Object.keys(value)) setOwn(restored, key, this.restore(value[key]));
    return restored;
  }

  /** Outwards from zero, so that neighbours which round to one double keep their order. */
  private assign(literals: string[]): void {
    const fresh = [...new Set(literals)].filter(digits => !this.byDigits.has(digits));
    let last = 0;
    for (const digits of fresh.sort((a, b) => a.length - b.length || (a < b ? -1 : 1))) {
      let standIn = Number(digits);
      if (standIn / last > 0 && standIn / last < 1) standIn = last;
      while (this.integers.has(standIn)) standIn = nextAwayFromZero(standIn);
      this.byDigits.set(digits, (last = standIn));
      this.integers.set(standIn, BigInt(digits));
    }
  }
}

function nextAwayFromZero(value: number): number {
  const double = Float64Array.of(value);
  new BigInt64Array(double.buffer)[0]! += 1n;
  return double[0]!;
}

/** A run of sixteen digits covers one of every sixteenth character, so the rest need no look. */
function hasLongDigitRun(text: string): boolean {
  for (let at = LONG - 1; at < text.length; at += LONG) {
    if (!isDigit(text, at)) continue;
    let start = at;
    while (isDigit(text, start - 1)) start--;
    while (isDigit(text, at)) at++;
    if (at - start >= LONG) return true;
  }
  return false;
}

function isDigit(text: string, at: number): boolean {
  const code = text.charCodeAt(at);
  return code >= 48 && code <= 57;
}

/** `text` is known to be JSON. An integer too long for any int64 is a float that was written out, and is left. */
function unsafeIntegersIn(text: string): Literal[] {
  const found: Literal[] = [];
  const tokens = /"|-?\d[\d.eE+-]*/g;
  for (let match = tokens.exec(text); match; match = tokens.exec(text)) {
    const [token] = match;
    if (token === '"') tokens.lastIndex = endOfString(text, match.index) + 1;
    else if (/^-?\d{16,20}$/.test(token) && !Number.isSafeInteger(Number(token))) {
      found.push({ start: match.index, digits: token });
    }
  }
  return found;
}

function endOfString(text: string, opening: number): number {
  for (let quote = text.indexOf('"', opening + 1); ; quote = text.indexOf('"', quote + 1)) {
    let backslashes = 0;
    while (text[quote - backslashes - 1] === '\\') backslashes++;
    if (backslashes % 2 === 0) return quote;
  }
}
