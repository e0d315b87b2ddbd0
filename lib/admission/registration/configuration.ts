import { createHash } from 'node:crypto';
import { bookkeepingKey } from '../../resources/bookkeeping.js';
import { MutatingWebhookConfiguration, ValidatingWebhookConfiguration } from '../../resources/built-in.js';
import { apiVersionOf, type Manifest } from '../../resources/object.js';
import { canonicalJson } from '../../support/json.js';
import { type Address, type ClientConfig, clientConfigFor } from '../../webhooks/address.js';
import { configurationName, ownLabels, secretName } from '../../webhooks/names.js';
import type { Declaration, Entry, MatchCondition, WebhookType } from '../declaration.js';
import { evictionRule, type Rule, rulesOf } from '../rules.js';
import type { LabelSelector } from '../selector.js';
import { REVIEW_VERSIONS } from '../wire.js';

/** One member of a configuration's `webhooks`. */
export interface Webhook {
  name: string;
  clientConfig: ClientConfig;
  rules?: Rule[];
  failurePolicy?: string;
  matchPolicy?: string;
  namespaceSelector?: LabelSelector;
  objectSelector?: LabelSelector;
  matchConditions?: MatchCondition[];
  sideEffects?: string;
  timeoutSeconds?: number;
  admissionReviewVersions?: string[];
  reinvocationPolicy?: string;
}

/** Where an operator lives, and how it is reached. */
export interface Site {
  readonly operator: string;
  /** Its own namespace. */
  readonly namespace: string;
  /** Those that it is confined to. */
  readonly namespaces?: readonly string[];
  readonly address: Address;
  /** As PEM. */
  readonly caBundle?: string;
}

export const WEBHOOK_TYPES = ['validating', 'mutating'] as const;
export const CONFIGURATION_TYPES = {
  validating: ValidatingWebhookConfiguration.type!,
  mutating: MutatingWebhookConfiguration.type!,
};
export const PROBE_PATH = '/rxkube/probe';
const NAMESPACE_NAME = 'kubernetes.io/metadata.name';

/** At most one configuration of each type. */
export function configurationsFor(site: Site, entries: readonly Entry[]): Manifest[] {
  return WEBHOOK_TYPES.flatMap(type => {
    const webhooks = entries
      .filter(entry => entry.declaration.type === type)
      .flatMap(entry => webhooksFor(site, entry));
    if (webhooks.length === 0) return [];
    const { group, version, kind } = CONFIGURATION_TYPES[type];
    const metadata = { name: configurationName(site.operator) };
    return [{ apiVersion: apiVersionOf(group, version), kind, metadata, webhooks: withProbe(site, type, webhooks) }];
  });
}

/** Every default is spelt out, so that what is stored can be compared with it. */
export function webhooksFor(site: Site, entry: Entry): Webhook[] {
  const { type, path, failurePolicy, timeoutSeconds, objectSelector = {}, evictions } = entry.declaration;
  const [name, evictionsName] = webhookNames(site.operator, entry.declaration);
  const common = {
    ...basis(site, type, path),
    failurePolicy,
    timeoutSeconds,
    sideEffects: 'NoneOnDryRun',
    namespaceSelector: namespaceSelectorFor(site, entry),
  };
  const matchConditions = [...ownObjectsExemption(site, entry), ...entry.declaration.matchConditions];
  const main: Webhook = { name, ...common, rules: rulesOf(entry), objectSelector };
  if (matchConditions.length > 0) main.matchConditions = matchConditions;
  // An Eviction lacks its Pod's labels, so the operator applies the object selector itself.
  return evictions ? [main, { name: evictionsName, ...common, rules: [evictionRule()], objectSelector: {} }] : [main];
}

/** A webhook's name needs three parts. */
export function webhookNames(operator: string, { name }: Declaration): [main: string, evictions: string] {
  const main = `${name}.${operator}`;
  return [main.split('.').length < 3 ? `${main}.rxkube` : main, `${name}.evictions.rxkube.${operator}`];
}

/**
 * Adds the webhook that proves enforcement. It selects a Lease labelled with the hash of the others, so a call
 * to it shows that the API server has loaded these very rules.
 */
export function withProbe(site: Site, type: WebhookType, webhooks: readonly Webhook[]): Webhook[] {
  const rules = webhooks.map(hook => ({ ...hook, clientConfig: { ...hook.clientConfig, caBundle: undefined } }));
  const revision = createHash('sha256')
    .update(canonicalJson([type, rules]))
    .digest('hex')
    .slice(0, 16);
  const leases = { apiGroups: ['coordination.k8s.io'], apiVersions: ['v1'], resources: ['leases'], scope: '*' };
  const probe: Webhook = {
    name: probeWebhookName(site.operator),
    ...basis(site, type, PROBE_PATH),
    failurePolicy: 'Fail',
    timeoutSeconds: 2,
    sideEffects: 'None',
    namespaceSelector: { matchLabels: { [NAMESPACE_NAME]: site.namespace } },
    objectSelector: { matchLabels: { [revisionLabel(site.operator)]: revision } },
    rules: [{ ...leases, operations: ['CREATE', 'UPDATE'] }],
  };
  return [...webhooks, probe];
}

export function revisionLabel(operator: string): string {
  return bookkeepingKey(operator, 'probe.v1');
}

export function revisionOf(operator: string, webhooks: readonly Webhook[] = []): string | undefined {
  const probe = webhooks.find(({ name }) => name === probeWebhookName(operator));
  return probe?.objectSelector?.matchLabels?.[revisionLabel(operator)];
}

function probeWebhookName(operator: string): string {
  return `probe.rxkube.${operator}`;
}

function basis({ address, caBundle }: Site, type: WebhookType, path: string): Omit<Webhook, 'name'> {
  return {
    clientConfig: clientConfigFor(address, path, caBundle),
    admissionReviewVersions: [...REVIEW_VERSIONS],
    matchPolicy: 'Equivalent',
    ...(type === 'mutating' && { reinvocationPolicy: 'Never' }),
  };
}

/** The namespaces that a pipeline leaves out by default, so that an outage cannot keep Pods there from starting. */
export function sparedNamespaces({ namespace, namespaces, address }: Site, { declaration, target }: Entry): string[] {
  const reachesPods = target.plural === '*' || (target.group === '' && target.plural === 'pods');
  if (!reachesPods || declaration.namespaceSelector || namespaces) return [];
  // An operator that is called at a URL runs outside the cluster, and has no Pods.
  return [...new Set(['kube-system', ...(address.service ? [namespace] : [])])];
}

function namespaceSelectorFor(site: Site, entry: Entry): LabelSelector {
  const { namespaceSelector: given = {} } = entry.declaration;
  const spared = sparedNamespaces(site, entry);
  const add = (operator: string, values: readonly string[]): LabelSelector => ({
    ...given,
    matchExpressions: [...(given.matchExpressions ?? []), { key: NAMESPACE_NAME, operator, values: [...values] }],
  });
  if (site.namespaces && entry.target.plural !== 'namespaces') return add('In', site.namespaces);
  return spared.length > 0 ? add('NotIn', spared) : given;
}

/** What the operator needs in order to start must not need the operator. Names hold no quote, being DNS names. */
function ownObjectsExemption({ operator, namespace, address }: Site, { target }: Entry): MatchCondition[] {
  const labelled = (object: string): string =>
    Object.entries(ownLabels(operator))
      .map(([key, value]) => `${object}.?metadata.?labels[?'${key}'].orValue('') == '${value}'`)
      .join(' && ');
  const workload = address.service && `(oldObject == null ? ${labelled('object')} : ${labelled('oldObject')})`;
  const tests = Object.entries({
    secrets: `has(request.name) && request.name == '${secretName(operator)}'`,
    leases: `has(request.name) && request.name.startsWith('${operator}')`,
    pods: workload,
    replicasets: workload,
    deployments: workload,
  })
    .filter(([plural, test]) => test && (target.plural === '*' || target.plural === plural))
    .map(([plural, test]) => `(request.resource.resource == '${plural}' && ${test})`);
  if (tests.length === 0) return [];
  const expression = `!(has(request.namespace) && request.namespace == '${namespace}' && (${tests.join(' || ')}))`;
  return [{ name: 'not-the-operator-itself', expression }];
}
