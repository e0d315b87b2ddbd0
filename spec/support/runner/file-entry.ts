// The program that runs one test file, in a process of its own.
import { pathToFileURL } from 'node:url';
import { announceStep } from './channel.js';
import { killGroup } from './process-group.js';
import { GRACE_MS } from './protocol.js';

process.on('disconnect', () => killGroup(process.pid));
process.channel?.unref();

// Left to itself, uvu starts on a timer, which can fire while the file is still in a top-level await.
Object.assign(globalThis, { UVU_DEFER: 1, UVU_INDEX: 0, UVU_QUEUE: [[null]] });
const { exec } = await import('uvu');
const { finishFile } = await import('../suite.js');

await import(pathToFileURL(process.argv[2]!).href);
await exec();
await finishFile();

announceStep('exiting', GRACE_MS);
setTimeout(() => {
  console.error(`The file did not exit by itself. Still open: ${process.getActiveResourcesInfo().join(', ')}`);
  process.exit(1);
}, GRACE_MS).unref();
