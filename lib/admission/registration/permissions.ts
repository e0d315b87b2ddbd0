import type { RbacRule } from '../../resources/rbac.js';
import { configurationName, probeName } from '../../webhooks/names.js';
import type { WebhookOptions } from '../../webhooks/options.js';
import { KEEPER_VERBS, type Permissions } from '../../webhooks/permissions.js';
import { CONFIGURATION_TYPES, WEBHOOK_TYPES } from './configuration.js';
import type { Declaration } from '../declaration.js';

/** What admission needs beside `webhookPermissions`. The check of hand-written configurations does without. */
export function admissionPermissions(
  operator: string,
  { manage = true, removeOnClose }: WebhookOptions = {},
  declarations: readonly Declaration[],
): Permissions {
  const evicts = declarations.some(({ evictions }) => evictions);
  const watched = evicts ? [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }] : [];
  if (!manage || declarations.length === 0) return { cluster: [], home: [], watched };

  const cluster = WEBHOOK_TYPES.map((type): RbacRule => {
    const { group, plural } = CONFIGURATION_TYPES[type];
    const isUsed = declarations.some(declaration => declaration.type === type);
    // An earlier release may have left a configuration of a type that this one does not use.
    const verbs = isUsed ? [...KEEPER_VERBS, ...(removeOnClose ? ['delete'] : [])] : ['get', 'delete'];
    return { apiGroups: [group], resources: [plural], resourceNames: [configurationName(operator)], verbs };
  });
  const probe = { apiGroups: ['coordination.k8s.io'], resources: ['leases'], resourceNames: [probeName(operator)] };
  return { cluster, home: [{ ...probe, verbs: ['create', 'patch'] }], watched };
}
