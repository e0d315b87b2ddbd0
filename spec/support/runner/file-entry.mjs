// The program that runs one test file, in a process of its own.
import { join } from 'node:path';
import { importBundled } from '../bundle.mjs';

// Left to itself, uvu starts on a timer, which can fire while the file is still in a top-level await.
Object.assign(globalThis, { UVU_DEFER: 1, UVU_INDEX: 0, UVU_QUEUE: [[null]] });
await importBundled(
  join(import.meta.dirname, 'before-file.ts'),
  process.argv[2],
  join(import.meta.dirname, 'after-file.ts'),
);
