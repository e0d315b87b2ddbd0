import { createHash } from 'node:crypto';
import { type OfflineType, OfflineTypes } from '../../manifests/offline-type.js';
import { apiVersionOf, keyOf, type KubeObject, type ObjectMeta, splitApiVersion } from '../../resources/object.js';
import {
  checkResource,
  EVERY_RESOURCE,
  groupResource,
  type Resource,
  type ResourceType,
} from '../../resources/resource.js';
import { hasCode, invalidArgument, quote } from '../../support/errors.js';
import { isRecord } from '../../support/json.js';

/** As much of an object as a test cares about. */
export type Sketch<T> = T extends readonly unknown[]
  ? Sketch<T[number]>[]
  : T extends object
    ? { [Key in keyof T]?: Sketch<T[Key]> }
    : T;

let revision = 0;

/**
 * Completes an object as the API server would: `apiVersion`, `kind`, and a name, namespace, uid and resourceVersion.
 * The uid follows from the name, so two sketches of one name are two states of one object. Nothing is defaulted.
 *
 * @example
 * ```ts
 * const pod = buildObject(Pod, { metadata: { name: 'web', labels: { app: 'web' } } });
 * ```
 */
export function buildObject<T extends KubeObject>(resource: Resource<T>, sketch: NoInfer<Sketch<T>>): T {
  const type = typeOf(resource, sketch);
  const { metadata, ...body } = structuredClone(sketch) as { metadata?: Partial<ObjectMeta> };
  const { name = 'test', namespace = type.namespaced ? 'default' : undefined } = metadata ?? {};
  const digest = createHash('sha256').update(`${groupResource(type)}/${keyOf({ name, namespace })}`);
  const uid = digest.digest('hex').replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
  return {
    apiVersion: apiVersionOf(type.group, type.version),
    kind: type.kind,
    ...body,
    metadata: { name, ...(namespace && { namespace }), uid, ...metadata, resourceVersion: String(++revision) },
  } as T;
}

/** For a name that only discovery could resolve, the object has to say what it is. */
export function typeOf(resource: Resource, sketch: unknown): ResourceType {
  checkResource('A test helper', resource);
  if (!isRecord(sketch)) throw invalidArgument(`The object is ${quote(sketch)}`, 'Pass an object, which may be empty.');
  const known = knownType(resource);
  const { apiVersion = known && apiVersionOf(known.group, known.version), kind = known?.kind } = sketch;
  if (typeof apiVersion !== 'string' || typeof kind !== 'string') {
    throw invalidArgument(
      `With no cluster, nothing tells what kind ${quote(resource.name)} is`,
      'Give the object an apiVersion and a kind.',
    );
  }
  return { plural: `${kind.toLowerCase()}s`, namespaced: true, ...known, ...splitApiVersion(apiVersion), kind };
}

function knownType(resource: Resource): OfflineType | undefined {
  try {
    return resource.name === EVERY_RESOURCE ? undefined : new OfflineTypes([]).of(resource);
  } catch (error) {
    if (hasCode(error, 'needs-discovery')) return undefined;
    throw error;
  }
}
