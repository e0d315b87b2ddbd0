export type { Installed } from './install.js';
export type { MigrateOptions, MigrationProgress } from './migrate.js';
