import { createHash } from 'node:crypto';
import type { Versions } from '../resources/author-version.js';
import { type NameReading, parseResourceName } from '../resources/names.js';
import { apiVersionOf, splitApiVersion } from '../resources/object.js';
import { EVERY_RESOURCE, groupResource, type Resource, type ResourceType } from '../resources/resource.js';
import { invalidArgument, quote, RxkubeError } from '../support/errors.js';
import type { Api } from './api.js';

/** A resource at one version, as the cluster serves it. */
export interface ServedType extends ResourceType {
  /** Its plural, singular and lower-case kind. */
  readonly names: readonly string[];
  readonly shortNames: readonly string[];
  readonly verbs: readonly string[];
  readonly subresources: readonly string[];
}

interface DiscoveryDocument {
  items?: { metadata?: { name?: string }; versions?: { version: string; resources?: DiscoveredResource[] }[] }[];
}

interface DiscoveredResource {
  resource: string;
  singularResource?: string;
  responseKind?: { kind: string };
  scope: string;
  verbs?: string[];
  shortNames?: string[];
  subresources?: { subresource: string }[];
}

const AGGREGATED = ['v2', 'v2beta1']
  .map(version => `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`)
  .join(',');

/** Finds resources in the cluster. What it has read is kept until a lookup misses. */
export class Discovery {
  private types: ServedType[] = [];
  private loading?: Promise<void>;
  private readonly resolved = new Map<string, ServedType>();

  constructor(private readonly api: Api) {}

  /** Rejects with the code `unknown-resource` or `ambiguous-resource`. */
  async resolve({ name, type }: Resource): Promise<ResourceType> {
    if (type) return type;
    if (name === EVERY_RESOURCE) throw invalidArgument("resource('*') is for admission only", 'Name one kind.');
    const found = this.resolved.get(name) ?? (await this.lookUp(name, () => findByName(this.types, name)));
    this.resolved.set(name, found);
    return found;
  }

  resolveKind(apiVersion: string, kind: string): Promise<ServedType> {
    const { group, version } = splitApiVersion(apiVersion);
    return this.lookUp(`${kind} (${apiVersion})`, () =>
      this.types.find(type => type.kind === kind && type.group === group && type.version === version),
    );
  }

  /** The resource as it is served now, at each of its versions. Empty if it is not installed. */
  async servedTypes({ group, plural }: Pick<ResourceType, 'group' | 'plural'>): Promise<ServedType[]> {
    await this.refresh();
    return this.types.filter(type => type.group === group && type.plural === plural);
  }

  /** The served versions and the stored one, as they are now. It needs no right to read CRDs. */
  async versions(type: ResourceType): Promise<Versions> {
    const served = type.group === '' ? [type.version] : (await this.servedTypes(type)).map(({ version }) => version);
    if (!served.includes(type.version)) throw unknownResource(`${groupResource(type)} at ${type.version}`, served);
    if (served.length === 1) return { served, storage: type.version };
    const { resources = [] } = await this.api.request<{ resources?: { name: string; storageVersionHash?: string }[] }>({
      verb: 'get',
      path: `/apis/${type.group}/${type.version}`,
    });
    const hash = resources.find(({ name }) => name === type.plural)?.storageVersionHash;
    return { served, storage: served.find(version => storageHash(type, version) === hash) ?? type.version };
  }

  private async lookUp(name: string, find: () => ServedType | undefined): Promise<ServedType> {
    if (!find()) await this.refresh();
    const found = find();
    if (!found) throw unknownResource(quote(name), []);
    return found;
  }

  private refresh(): Promise<void> {
    const read = (path: string): Promise<DiscoveryDocument> =>
      this.api.request({ verb: 'get', path, accept: AGGREGATED });
    this.loading ??= Promise.all([read('/api'), read('/apis')])
      .then(documents => void (this.types = documents.flatMap(typesIn)))
      .finally(() => (this.loading = undefined));
    return this.loading;
  }
}

/** `types` lists each group's versions with the preferred one first. */
function findByName(types: readonly ServedType[], name: string): ServedType | undefined {
  for (const reading of parseResourceName(name)) {
    const candidates = candidatesFor(types, reading);
    // As in kubectl, the core group wins: "pods" does not become ambiguous when a metrics server is installed.
    const chosen = candidates.length === 1 ? candidates[0] : candidates.find(type => type.group === '');
    if (chosen) return chosen;
    if (candidates.length > 1) {
      throw new RxkubeError(
        'ambiguous-resource',
        `The resource name ${quote(name)} is ambiguous`,
        `Use one of: ${candidates.map(groupResource).join(', ')}.`,
      );
    }
  }
  return undefined;
}

function candidatesFor(types: readonly ServedType[], { name, group, version }: NameReading): ServedType[] {
  const inScope = types.filter(
    type => type.group === (group ?? type.group) && type.version === (version ?? type.version),
  );
  const named = inScope.filter(type => type.names.includes(name));
  const matching = named.length > 0 ? named : inScope.filter(type => type.shortNames.includes(name));
  return matching.filter((type, i) => matching.findIndex(other => groupResource(other) === groupResource(type)) === i);
}

function typesIn({ items }: DiscoveryDocument): ServedType[] {
  if (!Array.isArray(items)) {
    throw new RxkubeError('bad-answer', 'The API server has no aggregated discovery', 'Use Kubernetes 1.30 or later.');
  }
  return items.flatMap(({ metadata, versions = [] }) =>
    versions.flatMap(({ version, resources = [] }) =>
      resources.map(({ resource, singularResource = '', responseKind: { kind } = { kind: '' }, ...rest }) => ({
        group: metadata?.name ?? '',
        version,
        plural: resource,
        kind,
        namespaced: rest.scope === 'Namespaced',
        names: [resource, singularResource, kind.toLowerCase()],
        shortNames: rest.shortNames ?? [],
        verbs: rest.verbs ?? [],
        subresources: rest.subresources?.map(({ subresource }) => subresource) ?? [],
      })),
    ),
  );
}

/** How the API server derives `storageVersionHash`. */
function storageHash({ group, kind }: ResourceType, version: string): string {
  return createHash('sha256')
    .update(`${apiVersionOf(group, version)}/${kind}`)
    .digest()
    .toString('base64', 0, 8);
}

function unknownResource(what: string, served: string[]): RxkubeError {
  return new RxkubeError(
    'unknown-resource',
    `The cluster does not serve the resource ${what}`,
    served.length > 0
      ? `Use one of its served versions: ${served.join(', ')}.`
      : 'Install its CustomResourceDefinition, or check the name against `kubectl api-resources`.',
  );
}
