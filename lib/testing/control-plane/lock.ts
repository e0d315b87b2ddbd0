import { readFile, rm, stat, writeFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';

const LONGEST_HOLD_MS = 15 * 60_000;

/**
 * Runs `work` while holding a lock file, taking the lock over from a process that died.
 * Two processes can both take over, so this saves duplicate work and `work` must still be safe on its own.
 */
export async function withLock<T>(file: string, onWait: () => void, work: () => Promise<T>): Promise<T> {
  for (let attempt = 0; !(await acquire(file)); attempt++) {
    if (await isAbandoned(file)) await rm(file, { force: true });
    else if (attempt === 0) onWait();
    await sleep(100);
  }
  try {
    return await work();
  } finally {
    await rm(file, { force: true });
  }
}

async function acquire(file: string): Promise<boolean> {
  try {
    await writeFile(file, String(process.pid), { flag: 'wx' });
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EEXIST') return false;
    throw error;
  }
}

async function isAbandoned(file: string): Promise<boolean> {
  try {
    const ageMs = Date.now() - (await stat(file)).mtimeMs;
    const holder = Number(await readFile(file, 'utf8'));
    // The file is empty for a moment after it is created.
    if (!holder) return ageMs > 5000;
    process.kill(holder, 0);
    return ageMs > LONGEST_HOLD_MS;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH';
  }
}
