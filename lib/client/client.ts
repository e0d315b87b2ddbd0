import type { KubeObject, Manifest, ObjectName, UnknownObject } from '../resources/object.js';
import type { Resource } from '../resources/resource.js';

/** One object: its name, its name and namespace, or the object itself. An object stands for its uid alone. */
export type Target = string | ObjectName | KubeObject;

/** What `list` selects. With no namespace it covers all of the operator's. */
export interface ListOptions {
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
}

/** Options of every write. */
export interface WriteOptions {
  /** Run admission and validation, but store nothing. */
  dryRun?: boolean;
}

/** Options of `create`. */
export interface CreateOptions extends WriteOptions {
  /** For a body that names none. */
  namespace?: string;
}

/** Options of `apply`. */
export interface ApplyOptions extends CreateOptions {
  /** Take over fields that another manager owns. Default `true`, as is usual for a controller. */
  force?: boolean;
  /** Default: the operator's name. */
  fieldManager?: string;
}

/** Options of `patch` and `patchStatus`. */
export interface PatchOptions extends WriteOptions {
  /** A strategic merge patch, which merges the lists of a built-in kind by key. */
  strategic?: boolean;
}

/** Options of `update`. */
export interface UpdateOptions extends PatchOptions {
  /** Sends the patch to this subresource, such as `'status'`. */
  subresource?: string;
}

/** Options of `delete`. */
export interface DeleteOptions extends WriteOptions {
  /** Delete only the very state that is passed as the target. If it has changed, the call fails with a 409. */
  ifUnchanged?: boolean;
  gracePeriodSeconds?: number;
  propagationPolicy?: 'Foreground' | 'Background' | 'Orphan';
}

/**
 * Reads and writes any resource as plain JSON. A write takes a resource first, or an object that names its own kind.
 * A namespace that is left out is the kubeconfig's or the Pod's. Failures are an `ApiError` or a `ConnectionError`.
 */
export interface Client {
  /** Resolves with `undefined` if there is no such object. */
  get<T extends KubeObject>(resource: Resource<T>, target: Target, namespace?: string): Promise<T | undefined>;

  /** All pages. An object that fails the resource's codec is reported and left out. */
  list<T extends KubeObject>(resource: Resource<T>, options?: ListOptions): Promise<T[]>;

  create<T extends KubeObject>(resource: Resource<T>, body: Manifest, options?: CreateOptions): Promise<T>;
  create(body: Manifest, options?: CreateOptions): Promise<UnknownObject>;

  /** Server-side apply. */
  apply<T extends KubeObject>(resource: Resource<T>, body: Manifest, options?: ApplyOptions): Promise<T>;
  apply(body: Manifest, options?: ApplyOptions): Promise<UnknownObject>;

  /** An object is a merge patch, and an array a JSON Patch. */
  patch<T extends KubeObject>(resource: Resource<T>, target: Target, patch: object, options?: PatchOptions): Promise<T>;
  patch<T extends KubeObject>(object: T, patch: object, options?: PatchOptions): Promise<T>;

  /** Merges the given fields into `status`. */
  patchStatus<T extends KubeObject>(
    resource: Resource<T>,
    target: Target,
    status: object,
    options?: PatchOptions,
  ): Promise<T>;
  patchStatus<T extends KubeObject>(object: T, status: object, options?: PatchOptions): Promise<T>;

  /**
   * Decides and writes in one step. The patch that `patchFor` returns is stored only if the object is still as it was
   * shown; if not, `patchFor` is asked again with the new state. It returns `undefined` to write nothing.
   * Resolves with the latest state, or with `undefined` if the object is gone.
   */
  update<T extends KubeObject>(
    object: T,
    patchFor: (current: T) => object | undefined,
    options?: UpdateOptions,
  ): Promise<T | undefined>;

  /** Resolves with `false` if the object was already gone. */
  delete(resource: Resource, target: Target, options?: DeleteOptions): Promise<boolean>;
  delete(object: KubeObject, options?: DeleteOptions): Promise<boolean>;
}
