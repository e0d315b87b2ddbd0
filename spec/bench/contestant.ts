import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';

export type Name = 'floor' | 'rxkube' | 'client-node' | 'pepr';

export interface Reading {
  cpuMs: number;
  rssMb: number;
  heapMb: number;
  /** The contestant's own account of its work. */
  work: Record<string, number>;
  p99Ms?: number;
  writes?: number;
}

const FOLDERS = { floor: 'contestants', rxkube: 'contestants', 'client-node': 'peers', pepr: 'peers' };
const LIMIT_MS = 600_000;

/** One contestant, in a process of its own. */
export class Contestant {
  private readonly child: ChildProcess;
  private readonly ended: Promise<unknown>;

  /** `wrapper` is a command that ends by running the one after it. */
  constructor(
    private readonly name: Name,
    settings: object,
    { wrapper = [] as string[], env = {} } = {},
  ) {
    const program = join(import.meta.dirname, FOLDERS[name], `${name}.mjs`);
    const profile = process.env.RXKUBE_BENCH_PROFILE ? ['--cpu-prof', `--cpu-prof-name=${name}.cpuprofile`] : [];
    const [command, ...args] = [
      ...wrapper,
      process.execPath,
      '--expose-gc',
      ...profile,
      program,
      JSON.stringify(settings),
    ];
    this.child = spawn(command, args, {
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
      env: { ...process.env, KUBECONFIG: '', RXKUBE_LOG_LEVEL: 'warn', ...env },
      timeout: LIMIT_MS,
    });
    this.ended = once(this.child, 'exit');
  }

  /** The next message that has `key`, after sending `request` if there is one. */
  next<T>(key: string, request?: string): Promise<T> {
    return new Promise((resolve, reject) => {
      const listen = (message: Record<string, T>) => {
        if (!(key in message)) return;
        this.child.off('message', listen);
        resolve(message[key]);
      };
      this.child.on('message', listen);
      void this.ended.then(() => reject(new Error(`${this.name} ended before it reported "${key}"`)));
      if (request) this.child.send(request);
    });
  }

  async result(request?: string): Promise<Reading> {
    try {
      return await this.next<Reading>('result', request);
    } finally {
      await this.stop();
    }
  }

  async stop(): Promise<void> {
    if (this.child.connected) this.child.disconnect();
    await this.ended;
  }
}
