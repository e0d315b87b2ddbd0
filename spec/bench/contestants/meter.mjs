// What every contestant shares: its settings, and the reading of its own CPU time and memory.
import { setTimeout as sleep } from 'node:timers/promises';

export const settings = JSON.parse(process.argv[2]);

let baseline;
process.on('disconnect', () => process.exit(1));
process.on('message', message => {
  if (message === 'start') process.send({ started: start() });
  if (message === 'finish') void finish({});
});

/** Call it after the imports. */
export function start() {
  baseline = process.cpuUsage();
  return true;
}

/** `work` is the contestant's own account of what it did, which the workload checks. */
export async function finish(work) {
  const { user, system } = process.cpuUsage(baseline);
  // The second collection, after a pause, is when V8 hands pages back.
  for (let i = 0; i < (settings.settle ? 3 : 0); i++) {
    globalThis.gc();
    await sleep(1000);
  }
  const { rss, heapUsed } = process.memoryUsage();
  process.send({ result: { cpuMs: (user + system) / 1000, rssMb: rss / 2 ** 20, heapMb: heapUsed / 2 ** 20, work } });
}

export function listening(port, path) {
  process.send({ listening: { port, path } });
}
