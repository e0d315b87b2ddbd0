import type { RbacRule } from '../resources/rbac.js';
import { checkKeys, checkNamespace, checkNumber } from '../support/arguments.js';
import { invalidArgument, quote } from '../support/errors.js';
import { isRecord } from '../support/json.js';

/** Options of `op.manifests`. */
export interface ManifestOptions {
  /** A container image that runs the operator. It must work as user 65532, and write only to `/tmp`. */
  image: string;
  /** Where the operator runs. It must exist. Default: `webhooks.service.namespace`, or `default`. */
  namespace?: string;
  /** Default: 2, but 1 for an operator that has watches and no leader election. */
  replicas?: number;
  /** What handlers do on their own. They hold in the operator's `namespaces`, or else everywhere. */
  rules?: readonly RbacRule[];
  /** Rules that hold everywhere, though the operator is confined to `namespaces`. */
  clusterRules?: readonly RbacRule[];
  /** A JSON merge patch of the container, for `command`, `args`, `resources` and the like. */
  container?: object;
  /** Environment variables of the container. */
  env?: Readonly<Record<string, string>>;
  /** A JSON merge patch of the Pod's spec, for `imagePullSecrets`, `tolerations`, `volumes` and the like. */
  pod?: object;
}

const KEYS = ['image', 'namespace', 'replicas', 'rules', 'clusterRules', 'container', 'env', 'pod'];
const RULE_KEYS = ['verbs', 'apiGroups', 'resources', 'resourceNames', 'nonResourceURLs'];

export function checkManifestOptions(options: ManifestOptions): void {
  checkKeys('op.manifests()', options, KEYS);
  const { image, namespace, replicas, env } = options;
  if (typeof image !== 'string' || !/^\S+$/.test(image)) {
    throw invalidArgument(
      `op.manifests(): image is ${quote(image)}`,
      'Name one, as in "registry.example.com/sites:1.0".',
    );
  }
  if (namespace !== undefined) checkNamespace('op.manifests()', namespace);
  checkNumber('op.manifests(): replicas', replicas, { min: 0, max: 2 ** 31 - 1, integer: true });
  for (const key of ['rules', 'clusterRules'] as const) checkRules(`op.manifests(): ${key}`, options[key] ?? []);
  for (const key of ['container', 'env', 'pod'] as const) {
    if (options[key] === undefined || isRecord(options[key])) continue;
    throw invalidArgument(`op.manifests(): ${key} is ${quote(options[key])}`, 'Give an object.');
  }
  // The value is not quoted, as it may be a credential.
  const [notText] = Object.entries(env ?? {}).find(([, value]) => typeof value !== 'string') ?? [];
  if (notText !== undefined) {
    const remedy = 'Give a string. For a value from a Secret, use container: { envFrom }.';
    throw invalidArgument(`op.manifests(): env ${quote(notText)} is not a string`, remedy);
  }
}

function checkRules(where: string, rules: readonly RbacRule[]): void {
  const example = "Write each as { apiGroups: [''], resources: ['configmaps'], verbs: ['create', 'patch'] }.";
  const given: unknown = rules;
  if (!Array.isArray(given)) throw invalidArgument(`${where} is ${quote(rules)}, not a list`, example);
  rules.forEach((rule, i) => {
    checkKeys(`${where}[${i}]`, rule, RULE_KEYS);
    const needed = rule.nonResourceURLs ? ['verbs', 'nonResourceURLs'] : ['verbs', 'apiGroups', 'resources'];
    for (const key of RULE_KEYS as (keyof RbacRule)[]) {
      const list: unknown = rule[key];
      if (list === undefined && !needed.includes(key)) continue;
      // An empty resourceNames would grant every name.
      if (Array.isArray(list) && list.length > 0 && list.every(item => typeof item === 'string')) continue;
      throw invalidArgument(`${where}[${i}].${key} is not a list of one or more strings`, example);
    }
  });
}
