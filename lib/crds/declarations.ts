import { parseResourceName } from '../resources/names.js';
import { groupResource, type Resource } from '../resources/resource.js';
import type { Crd, CrdConversion } from '../schema/crd.js';
import type { CustomResource } from '../schema/custom-resource.js';

export interface DeclaredConversion {
  readonly resource: Resource;
  /** Checks the routes against the CRD, starts to listen, and gives what the CRD is to say, if that is ours to set. */
  settingsFor(crd: Crd, signal: AbortSignal): Promise<CrdConversion | undefined>;
}

/** What `op.install`, `op.migrate` and `op.conversion` were called with, subscribed or not. Get it by `runtime.part`. */
export class CrdDeclarations {
  /** By the name of the CRD. */
  readonly installs = new Map<string, CustomResource>();
  readonly migrations = new Set<Resource>();
  readonly conversions: DeclaredConversion[] = [];
  /** The installations under way. `runtime.installing` also has the conversions that wait for them. */
  readonly installing = new Set<Promise<unknown>>();

  conversionOf(crd: Crd): DeclaredConversion | undefined {
    return this.conversions.findLast(({ resource }) => namesCrd(resource, crd));
  }
}

/** Whether the resource is the CRD's, as far as that can be told without a cluster. */
function namesCrd({ name, type }: Resource, { metadata, spec }: Crd): boolean {
  if (type) return groupResource(type) === metadata.name;
  const { plural, singular, kind, shortNames = [] } = spec.names;
  const names = [plural, singular, kind.toLowerCase(), ...shortNames];
  return parseResourceName(name).some(read => names.includes(read.name) && (read.group ?? spec.group) === spec.group);
}

/** Keeps `work` in each set until it has settled. */
export function track<T>(work: Promise<T>, ...sets: Set<Promise<unknown>>[]): Promise<T> {
  const forget = (): void => sets.forEach(set => set.delete(work));
  for (const set of sets) set.add(work);
  work.then(forget, forget);
  return work;
}
