import { isDnsLabel, isDnsName } from '../support/arguments.js';
import { invalidArgument, quote } from '../support/errors.js';

/** One way to read a resource name. `name` is lower-case: a plural, singular, kind or short name. */
export interface NameReading {
  name: string;
  group?: string;
  version?: string;
}

const VERSION = /^v(\d+)(?:(alpha|beta)(\d+))?$/;

/** The readings of a name, in the order that kubectl tries them: `a.b.c` is version `b` of group `c`, or group `b.c`. */
export function parseResourceName(text: unknown): NameReading[] {
  const readings = typeof text === 'string' ? readingsOf(text.toLowerCase()).filter(isWellFormed) : [];
  if (readings.length > 0) return readings;
  throw invalidArgument(
    `${quote(text)} is not a resource name`,
    'Write it as kubectl would: "deployments", "deployments.apps", "deployments.v1.apps" or "apps/v1/deployments".',
  );
}

function readingsOf(text: string): NameReading[] {
  if (text.includes('/')) {
    const [name = '', version = '', group = '', ...excess] = text.split('/').reverse();
    if (excess.length > 0 || version === '') return [];
    return [group || VERSION.test(version) ? { name, version, group } : { name, group: version }];
  }
  const [name = '', ...rest] = text.split('.');
  const [version, ...group] = rest;
  if (version === undefined) return [{ name }];
  const versioned = group.length > 0 || VERSION.test(version) ? [{ name, version, group: group.join('.') }] : [];
  return [...versioned, { name, group: rest.join('.') }];
}

function isWellFormed({ name, group, version }: NameReading): boolean {
  return isDnsLabel(name) && (!group || isDnsName(group)) && (version === undefined || isDnsLabel(version));
}

/** Whether the text has the form of a Kubernetes version, such as `v1` or `v2beta1`. */
export function looksLikeVersion(text: string): boolean {
  return VERSION.test(text);
}

/** Kubernetes' version priority, highest first: v2, v1, v2beta1, v1alpha1, then other names alphabetically. */
export function byVersionPriority(a: string, b: string): number {
  const [x, y] = [rankOf(a), rankOf(b)];
  return y[0] - x[0] || y[1] - x[1] || y[2] - x[2] || (a < b ? -1 : Number(a > b));
}

function rankOf(version: string): [stability: number, major: number, minor: number] {
  const match = VERSION.exec(version);
  if (!match) return [0, 0, 0];
  return [match[2] === 'alpha' ? 1 : match[2] === 'beta' ? 2 : 3, Number(match[1]), Number(match[3] ?? 0)];
}
