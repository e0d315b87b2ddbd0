// node launch.mjs program.ts [arguments]
import { importBundled } from './bundle.mjs';

process.argv.splice(1, 1);
await importBundled(process.argv[1]);
