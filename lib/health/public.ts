export type { HealthOptions } from './options.js';
