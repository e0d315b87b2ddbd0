import { spawn } from 'node:child_process';

/** Cleans up when this process ends, however it ends. */
export interface Reaper {
  add(pid: number): void;
  remove(pid: number): void;
  /** Cleans up now. */
  reap(): Promise<void>;
}

// No exit handler runs after SIGKILL, but the system closes our pipes, and another process can notice that.
const PROGRAM = `
const pids = new Set();
require('node:readline').createInterface({ input: process.stdin })
  .on('line', line => (Number(line) > 0 ? pids.add(Number(line)) : pids.delete(-Number(line))))
  .on('close', () => {
    for (const pid of pids) try { process.kill(pid, 'SIGKILL'); } catch {}
    require('node:fs').rmSync(process.argv[1], { recursive: true, force: true, maxRetries: 10 });
  });
`;

/** Starts a small process that outlives this one just long enough to kill the added processes and delete `directory`. */
export function startReaper(directory: string): Reaper {
  const child = spawn(process.execPath, ['--input-type=commonjs', '--eval', PROGRAM, directory], {
    // In a group of its own, it survives the Ctrl-C that ends us.
    detached: true,
    windowsHide: true,
    stdio: ['pipe', 'ignore', 'ignore'],
    env: { ...process.env, NODE_OPTIONS: '' },
  });
  const exited = new Promise<void>(resolve => child.on('exit', () => resolve()).on('error', () => resolve()));
  child.stdin.on('error', () => undefined);
  return {
    add: pid => void child.stdin.write(`${pid}\n`),
    remove: pid => void child.stdin.write(`${-pid}\n`),
    reap(): Promise<void> {
      child.stdin.end();
      return exited;
    },
  };
}
