import { isBookkeepingKey } from '../../resources/bookkeeping.js';
import type { KubeObject } from '../../resources/object.js';
import { isRecord, type JsonRecord, withoutKeys } from '../../support/json.js';

// It repeats the whole object, Secret data included.
const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/** The part of an object whose change is an `update`: its content, labels and annotations. */
export type Essence = JsonRecord & { metadata?: { labels?: JsonRecord; annotations?: JsonRecord } };

export function essenceOf(object: KubeObject): Essence {
  const { labels = {}, annotations } = object.metadata;
  return {
    ...withoutKeys(object, key => key === 'apiVersion' || key === 'kind' || key === 'status'),
    metadata: { labels, annotations: withoutKeys(annotations, key => key === LAST_APPLIED || isBookkeepingKey(key)) },
  };
}

/** An earlier state of `object`, as far as its essence tells. It has no status. */
export function withEssence(object: KubeObject, apiVersion: string, essence: Essence): KubeObject {
  const { labels, annotations } = essence.metadata ?? {};
  const isFilled = (record: unknown): boolean => isRecord(record) && Object.keys(record).length > 0;
  const metadata = {
    ...withoutKeys(object.metadata, key => key === 'labels' || key === 'annotations' || key === 'managedFields'),
    ...(isFilled(labels) && { labels }),
    ...(isFilled(annotations) && { annotations }),
  };
  return { ...essence, apiVersion, kind: object.kind, metadata } as KubeObject;
}
