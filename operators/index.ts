export { ABSENT, PRESENT } from '../lib/selection/criteria.js';
export { filter } from './filter.js';
export { version } from './version.js';
export { when } from './when.js';
