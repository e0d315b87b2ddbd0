export type { RbacRule } from '../resources/rbac.js';
export type { ManifestOptions } from './options.js';
