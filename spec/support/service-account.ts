import type { RbacRule } from '../../lib/resources/rbac.js';
import { waitFor } from '../../lib/testing/wait-for.js';
import type { Api } from './api.js';
import { uniqueName } from './unique-name.js';

export interface ServiceAccount {
  readonly name: string;
  readonly namespace: string;
  readonly username: string;
  readonly token: string;
}

/** The rules hold in `namespace` if one is given, else everywhere. Resolves once they are in force. */
export async function createServiceAccount(
  api: Api,
  rules: readonly RbacRule[],
  namespace?: string,
): Promise<ServiceAccount> {
  async function create(path: string, object: object) {
    const { status, body } = await api('POST', path, object);
    if (status !== 201) throw new Error(`POST ${path} answered ${status}: ${body.message ?? body}`);
    return body;
  }

  const name = uniqueName('account');
  const home = namespace ?? 'default';
  const username = `system:serviceaccount:${home}:${name}`;
  const metadata = { name };
  const accounts = `/api/v1/namespaces/${home}/serviceaccounts`;
  const roles = `/apis/rbac.authorization.k8s.io/v1/${namespace ? `namespaces/${namespace}/role` : 'clusterrole'}`;

  // One rule about a made-up resource shows when the authorizer has seen both the role and its binding.
  const marker = { group: 'marker.test', resource: name, verb: 'get' };
  const markerRule = { apiGroups: [marker.group], resources: [marker.resource], verbs: [marker.verb] };

  await create(accounts, { metadata });
  await create(`${roles}s`, { metadata, rules: [...rules, markerRule] });
  await create(`${roles}bindings`, {
    metadata,
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: namespace ? 'Role' : 'ClusterRole', name },
    subjects: [{ kind: 'ServiceAccount', name, namespace: home }],
  });
  const review = { spec: { user: username, resourceAttributes: { ...marker, namespace } } };
  await waitFor(
    () => create('/apis/authorization.k8s.io/v1/subjectaccessreviews', review),
    ({ status }) => status.allowed,
    { description: `the rules of ${username} to take effect` },
  );
  const { status } = await create(`${accounts}/${name}/token`, { spec: {} });
  return { name, namespace: home, username, token: status.token };
}
