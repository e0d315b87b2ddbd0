import type { Entry } from './declaration.js';

/** A rule of a webhook configuration. */
export interface Rule {
  apiGroups?: string[];
  apiVersions?: string[];
  operations?: string[];
  resources?: string[];
  scope?: string;
}

/** One sort of request. */
export interface Access {
  readonly group: string;
  readonly plural: string;
  readonly subresource: string;
  readonly operation: string;
}

export const EVICTION: Access = { group: '', plural: 'pods', subresource: 'eviction', operation: 'CREATE' };

/** The rules that bring a pipeline its requests, apart from evictions. */
export function rulesOf({ declaration: { operations, subresources }, target }: Entry): Rule[] {
  const { group, version, plural } = target;
  const rule = (some: readonly string[], resources: string[]): Rule[] =>
    some.length === 0
      ? []
      : [{ apiGroups: [group], apiVersions: [version], operations: [...some], resources, scope: '*' }];
  if (subresources.includes('*')) return rule(operations, [`${plural}/*`]);
  if (subresources.length > 0) return rule(operations, [plural, ...subresources.map(name => `${plural}/${name}`)]);
  // Only a subresource can be connected to.
  const others = operations.filter(operation => operation !== 'CONNECT');
  return [...rule(others, [plural]), ...rule(others.length < operations.length ? ['CONNECT'] : [], [`${plural}/*`])];
}

export function evictionRule(): Rule {
  return { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods/eviction'], scope: '*' };
}

/** As the API server matches, but at any version: a request at another one must not slip by unchecked. */
export function ruleMatches({ apiGroups, operations, resources = [] }: Rule, access: Access): boolean {
  const { group, plural, subresource, operation } = access;
  if (!listed(operations, operation) || !listed(apiGroups, group)) return false;
  if (!subresource && listed(resources, plural)) return true;
  return resources.some(resource => {
    const [name, sub = ''] = resource.split('/');
    return (name === '*' || name === plural) && (sub === '*' || sub === subresource);
  });
}

export function listed(list: readonly string[] | undefined, value: string): boolean {
  return list !== undefined && (list.includes(value) || list.includes('*'));
}
