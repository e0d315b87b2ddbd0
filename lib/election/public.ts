export type { LeaderElectionOptions } from './options.js';
