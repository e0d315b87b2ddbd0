import { byVersionPriority } from '../resources/names.js';
import { type Crd, type CrdConversion, storageVersionOf } from '../schema/crd.js';
import { childPath, ENVELOPE, FREE_FORM, type JsonSchema } from '../schema/json-schema.js';
import { RxkubeError } from '../support/errors.js';
import { getOwn, isRecord, setOwn } from '../support/json.js';
import { type LiveCrd, storedVersionsOf } from './live-crd.js';

export interface InstallPlan {
  crd: Crd;
  /** What the cluster keeps although the definition says otherwise. */
  retained: string[];
}

export function withConversion(crd: Crd, conversion: CrdConversion | undefined): Crd {
  return conversion ? { ...crd, spec: { ...crd.spec, conversion } } : crd;
}

/**
 * What to apply over the CRD that the cluster has. The definition may be an older replica's, so nothing is taken
 * back that stored objects depend on: their versions, their fields, the storage version and the conversion settings.
 */
export function planInstall(wanted: Crd, live: LiveCrd | undefined, conversion?: CrdConversion): InstallPlan {
  if (!live) return { crd: withConversion(wanted, conversion), retained: [] };
  const stored = storedVersionsOf(live);
  const dropped = stored.filter(name => !wanted.spec.versions.some(version => version.name === name));
  if (dropped.length > 0) throw stillStored(wanted, live, dropped);

  const retained: string[] = [];
  const [ours, theirs] = [storageVersionOf(wanted), storageVersionOf(live)];
  const storage = byVersionPriority(theirs, ours) < 0 ? theirs : ours;
  if (storage !== ours) retained.push(`the storage version ${storage}`);

  const versions = structuredClone(wanted.spec.versions);
  for (const version of versions) {
    version.storage = version.name === storage;
    version.served ||= version.storage;
    const before = stored.includes(version.name) && live.spec.versions.find(({ name }) => name === version.name);
    if (!before) continue;
    const fields = retainFields(version.schema.openAPIV3Schema, before.schema.openAPIV3Schema, '');
    retained.push(...fields.map(field => `the field ${field} of ${version.name}`));
  }
  const webhook = live.spec.conversion?.strategy === 'Webhook' ? live.spec.conversion : undefined;
  return { crd: withConversion({ ...wanted, spec: { ...wanted.spec, versions } }, conversion ?? webhook), retained };
}

/** Adds to `schema` the fields that only `before` has, since the API server would prune them from stored objects. */
function retainFields(schema: JsonSchema | boolean | undefined, before: typeof schema, path: string): string[] {
  if (typeof schema !== 'object' || typeof before !== 'object' || schema.type !== before.type) return [];
  const retained = [
    ...retainFields(schema.items, before.items, `${path}[]`),
    ...retainFields(schema.additionalProperties, before.additionalProperties, childPath(path, '*')),
  ];
  if (isRecord(schema.additionalProperties) || schema[FREE_FORM]) return retained;
  for (const [key, field] of Object.entries(before.properties ?? {})) {
    const known = getOwn(schema.properties, key);
    if (known) retained.push(...retainFields(known, field, childPath(path, key)));
    else if (path || !ENVELOPE.includes(key)) {
      setOwn((schema.properties ??= {}), key, field);
      retained.push(childPath(path, key));
    }
  }
  return retained;
}

function stillStored(wanted: Crd, live: LiveCrd, dropped: string[]): RxkubeError {
  const isBehind = dropped.some(name => byVersionPriority(name, storageVersionOf(wanted)) < 0);
  const names = dropped.join(' and ');
  return new RxkubeError(
    'version-still-stored',
    `Cannot install ${live.metadata.name} without ${names}: objects may still be stored at ${names}, which its status.storedVersions lists`,
    isBehind
      ? `This definition is older than the cluster's. Run the newer release, or add ${names} to it.`
      : `Keep ${names} in the definition with another storage version, run op.migrate, and only then drop it.`,
  );
}
