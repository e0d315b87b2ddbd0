export type { ManifestOptions, RbacRule } from './options.js';
