import { keyOf } from '../resources/object.js';
import { groupResource, type ResourceType } from '../resources/resource.js';
import { invalidArgument, quote } from '../support/errors.js';

export type Verb = 'get' | 'list' | 'watch' | 'create' | 'update' | 'patch' | 'delete';

/** One request to the API server: about a `type`, or to a fixed `path`. */
export interface ApiCall {
  verb: Verb;
  type?: ResourceType;
  path?: string;
  namespace?: string;
  name?: string;
  subresource?: string;
  query?: Record<string, string | number | boolean | undefined>;
  /** Sent as JSON. A string is taken to be JSON already. */
  body?: unknown;
  /** For a patch the default is a merge patch. */
  contentType?: string;
  accept?: string;
  signal?: AbortSignal;
  timeoutMs?: number;
  /** `false` for a caller that has its own schedule. */
  retry?: boolean;
}

export const MERGE_PATCH = 'application/merge-patch+json';
export const JSON_PATCH = 'application/json-patch+json';
export const STRATEGIC_PATCH = 'application/strategic-merge-patch+json';
export const APPLY_PATCH = 'application/apply-patch+yaml';

export const METHODS: Record<Verb, string> = {
  get: 'GET',
  list: 'GET',
  watch: 'GET',
  create: 'POST',
  update: 'PUT',
  patch: 'PATCH',
  delete: 'DELETE',
};

export function isRead({ verb }: ApiCall): boolean {
  return METHODS[verb] === 'GET';
}

export function pathOf({ type, path = '', verb, namespace, name, subresource }: ApiCall): string {
  if (!type) return path;
  let built = type.group ? `/apis/${type.group}/${type.version}` : `/api/${type.version}`;
  if (type.namespaced && namespace !== undefined) built += `/namespaces/${segment('namespace', namespace)}`;
  built += `/${type.plural}`;
  // Without its name, a call for one object would reach the whole collection.
  const onCollection = verb === 'list' || verb === 'watch' || (verb === 'create' && !subresource);
  if (!onCollection) built += `/${segment('name', name)}`;
  return subresource ? `${built}/${segment('subresource', subresource)}` : built;
}

export function queryOf(query: ApiCall['query']): string {
  let built = '';
  for (const key in query) {
    const value = query[key];
    if (value !== undefined && value !== '')
      built += `${built ? '&' : '?'}${encodeURIComponent(key)}=${encodeURIComponent(value)}`;
  }
  return built;
}

function segment(what: string, text: unknown): string {
  // Nearly every name is of this form, which needs no escapes.
  if (typeof text === 'string' && /^\w[\w.-]*$/.test(text)) return text;
  if (typeof text === 'string' && !/^\.{0,2}$|[/%]|\p{Surrogate}/u.test(text)) return encodeURIComponent(text);
  throw invalidArgument(
    `${quote(text)} cannot be an object's ${what}`,
    'Give a string that is not empty, "." or "..", and has no "/" or "%".',
  );
}

export function describeCall({ verb, type, path, namespace, name, subresource }: ApiCall): string {
  if (!type) return `${verb} ${path}`;
  const where = type.namespaced ? namespace : undefined;
  const target = name ? ` ${quote(keyOf({ name, namespace: where }))}` : where ? ` in namespace ${where}` : '';
  return `${verb} ${groupResource(type)}${subresource ? `/${subresource}` : ''}${target}`;
}
