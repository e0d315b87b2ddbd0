import type { RbacRule } from '../resources/rbac.js';
import { secretName } from './names.js';
import type { WebhookOptions } from './options.js';

/** RBAC rules, by where they must hold. */
export interface Permissions {
  cluster: RbacRule[];
  /** In the operator's own namespace. */
  home: RbacRule[];
  /** In the namespaces that the operator is confined to, or else everywhere. */
  watched: RbacRule[];
}

/** What keeping a `SharedObject` takes. It is created by an apply, so even `create` is confined to its name. */
export const KEEPER_VERBS = ['get', 'watch', 'create', 'patch'];

/** What an operator in a cluster needs in order to serve any webhook. */
export function webhookPermissions(operator: string, { tls }: WebhookOptions = {}): Permissions {
  const secret = { apiGroups: [''], resources: ['secrets'], resourceNames: [secretName(operator)] };
  return { cluster: [], home: tls ? [] : [{ ...secret, verbs: [...KEEPER_VERBS] }], watched: [] };
}
