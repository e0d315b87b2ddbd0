export type {
  ApplyOptions,
  Client,
  CreateOptions,
  DeleteOptions,
  ListOptions,
  PatchOptions,
  Target,
  UpdateOptions,
  WriteOptions,
} from './client/client.js';
export { ApiError, ConnectionError } from './client/errors.js';
export type { KubeConfigLike } from './client/kubeconfig.js';
export { createOperator } from './operator/create-operator.js';
export type { Operator } from './operator/operator.js';
export type { OperatorOptions } from './operator/options.js';
export * from './resources/built-in.js';
export type { KubeObject, Manifest, ObjectMeta, ObjectName, UnknownObject } from './resources/object.js';
export { type ObjectOf, resource, type Resource, type ResourceType } from './resources/resource.js';
export type { Change, ExcludedChange, SelectedChange } from './selection/change.js';
export { ABSENT, type Criteria, PRESENT } from './selection/criteria.js';
export type { SourceEvent } from './selection/link.js';
export { PermanentError, RxkubeError } from './support/errors.js';
export type { Log, Logger } from './support/logger.js';
export * from './schema/public.js';
export * from './election/public.js';
export * from './webhooks/public.js';
export * from './admission/public.js';
export * from './conversion/public.js';
export * from './crds/public.js';
export * from './health/public.js';
export * from './manifests/public.js';
export type { WatchOptions } from './watch/options.js';
export type { Index, Watch } from './watch/watch.js';
export * from './actions/public.js';
