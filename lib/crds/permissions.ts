import type { RbacRule } from '../resources/rbac.js';
import { groupResource, type ResourceType } from '../resources/resource.js';

type Target = Pick<ResourceType, 'group' | 'plural'>;

// All of these rules are cluster-wide.

/** An apply that creates carries the name, so even `create` can be confined to it. */
export function installRules(target: Target): RbacRule[] {
  return [crdRule(target, ['get', 'create', 'patch'])];
}

export function migrateRules(target: Target): RbacRule[] {
  return [
    crdRule(target, ['get']),
    crdRule(target, ['patch'], '/status'),
    { apiGroups: [target.group], resources: [target.plural], verbs: ['get', 'list', 'patch'] },
  ];
}

/** Without a definition of its own, a conversion reads the schemas from the CRD. */
export function conversionRules(
  target: Target,
  { manage, isDefined }: { manage: boolean; isDefined: boolean },
): RbacRule[] {
  if (manage) return [crdRule(target, ['get', 'patch'])];
  return isDefined ? [] : [crdRule(target, ['get'])];
}

function crdRule(target: Target, verbs: string[], subresource = ''): RbacRule {
  return {
    apiGroups: ['apiextensions.k8s.io'],
    resources: [`customresourcedefinitions${subresource}`],
    resourceNames: [groupResource(target)],
    verbs,
  };
}
