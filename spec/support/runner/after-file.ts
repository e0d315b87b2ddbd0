import { exec } from 'uvu';
import { finishFile } from '../suite.js';
import { announceStep } from './channel.js';
import { makeV8Frugal } from './frugality.js';
import { GRACE_MS } from './protocol.js';

makeV8Frugal();
await exec();
await finishFile();

announceStep('exiting', GRACE_MS);
setTimeout(() => {
  console.error(`The file did not exit by itself. Still open: ${process.getActiveResourcesInfo().join(', ')}`);
  process.exit(1);
}, GRACE_MS).unref();
