import { type Client, Pod, PodDisruptionBudget } from 'rxkube';
import { LABEL } from './keys.js';
import { has, isReady, isTerminating } from './pod.js';

type Selector = NonNullable<PodDisruptionBudget['spec']['selector']>;

/**
 * The PodDisruptionBudget that cannot spare this Pod now, if any. The API server asks webhooks before it looks at
 * budgets, and our own DELETE never does, so without this a guarded eviction would get round them.
 */
export async function exhaustedBudget(client: Client, pod: Pod): Promise<string | undefined> {
  if (!isHealthy(pod)) return undefined;
  const { namespace, uid } = pod.metadata;
  for (const { metadata, spec, status } of await client.list(PodDisruptionBudget, { namespace })) {
    if (!spec.selector) continue;
    // Counted afresh: the budget's own count lags behind the Pods that we have just taken out.
    const pods = await client.list(Pod, { namespace, labelSelector: selectorText(spec.selector) });
    if (!pods.some(covered => covered.metadata.uid === uid)) continue;
    const isCurrent = status !== undefined && status.observedGeneration === metadata.generation;
    if (!isCurrent || pods.filter(isHealthy).length <= status.desiredHealthy) return metadata.name;
  }
  return undefined;
}

function isHealthy(pod: Pod): boolean {
  return isReady(pod) && !isTerminating(pod) && !has(pod, LABEL.preChecked);
}

function selectorText({ matchLabels = {}, matchExpressions = [] }: Selector): string {
  const terms = matchExpressions.map(({ key, operator, values = [] }) => {
    if (operator === 'Exists') return key;
    return operator === 'DoesNotExist' ? `!${key}` : `${key} ${operator.toLowerCase()} (${values.join(',')})`;
  });
  return [...Object.entries(matchLabels).map(([key, value]) => `${key}=${value}`), ...terms].join(',');
}
