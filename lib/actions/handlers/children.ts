import type { Client } from '../../client/client.js';
import type { Discovery } from '../../client/discovery.js';
import {
  describeObject,
  type KubeObject,
  type Manifest,
  type ObjectMeta,
  type UnknownObject,
} from '../../resources/object.js';
import { invalidArgument, quote } from '../../support/errors.js';
import { isRecord } from '../../support/json.js';

/** Server-side apply of a child, in its owner's namespace and with a reference to its owner. */
export async function applyChild(
  client: Client,
  discovery: Discovery,
  owner: KubeObject,
  child: Manifest,
): Promise<UnknownObject> {
  if (!isRecord(child) || typeof child.apiVersion !== 'string' || typeof child.kind !== 'string') {
    throw invalidArgument(`apply() cannot tell the kind of ${quote(child)}`, 'Give it an apiVersion and a kind.');
  }
  const { namespaced } = await discovery.resolveKind(child.apiVersion, child.kind);
  const { name, namespace: home, uid } = owner.metadata;
  const metadata = (child.metadata ?? {}) as Partial<ObjectMeta>;
  const namespace = namespaced ? (metadata.namespace ?? home) : undefined;
  if (namespaced && namespace === undefined) {
    throw invalidArgument(`The ${child.kind} for ${describeObject(owner)} has no namespace`, 'Set metadata.namespace.');
  }
  // The garbage collector would find no such owner there, and delete the child.
  if (home !== undefined && namespace !== home) {
    throw invalidArgument(
      `${describeObject(owner)} cannot own a ${child.kind} outside its namespace`,
      'Write it with client.apply, and delete it in a cleanup handler.',
    );
  }
  const others = metadata.ownerReferences?.filter(reference => reference.uid !== uid) ?? [];
  const controller = !others.some(reference => reference.controller);
  const reference = { apiVersion: owner.apiVersion, kind: owner.kind, name, uid, controller, blockOwnerDeletion: true };
  return client.apply({ ...child, metadata: { ...metadata, namespace, ownerReferences: [...others, reference] } });
}
