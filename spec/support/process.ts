import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { waitFor } from '../../lib/testing/wait-for.js';
import { defer } from './suite.js';

const ROOT = join(import.meta.dirname, '../..');

export interface ProgramOptions {
  readonly args?: readonly string[];
  /** Added to this process's environment. Give KUBECONFIG here: the user's own is never passed on. */
  readonly env?: NodeJS.ProcessEnv;
  /** Default: the project's root. */
  readonly cwd?: string;
}

export interface Exit {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
}

export interface Program {
  readonly pid: number;
  readonly stdout: readonly string[];
  readonly stderr: readonly string[];
  /** Both streams, in order of arrival. */
  readonly lines: readonly string[];
  /** Resolves once the program has ended and all its output is in. */
  readonly exited: Promise<Exit>;
  /** The first line of either stream that matches, past or future. Rejects at once if the program ends without one. */
  waitForLine(pattern: string | RegExp, options?: { timeoutMs?: number }): Promise<string>;
  signal(signal: NodeJS.Signals): void;
  /** Sends a signal, by default SIGKILL, and waits for the end. */
  kill(signal?: NodeJS.Signals): Promise<Exit>;
}

/** Runs a TypeScript file as one process, so that signals reach the program itself. It is killed after the test. */
export function startProgram(file: string | URL, { args = [], env, cwd = ROOT }: ProgramOptions = {}): Program {
  const path = file instanceof URL ? fileURLToPath(file) : file;
  const child = spawn(process.execPath, [join(ROOT, 'spec/support/launch.mjs'), path, ...args], {
    cwd,
    env: {
      ...process.env,
      KUBECONFIG: join(ROOT, 'no-kubeconfig-was-given'),
      ...env,
    },
    stdio: ['ignore', 'pipe', 'pipe'],
  });

  const output = { stdout: [] as string[], stderr: [] as string[], lines: [] as string[] };
  for (const name of ['stdout', 'stderr'] as const) {
    createInterface({ input: child[name] }).on('line', line => {
      output[name].push(line);
      output.lines.push(line);
    });
  }

  let hasEnded = false;
  const exited = new Promise<Exit>((resolve, reject) => {
    child.on('error', reject).on('close', (code, signal) => {
      hasEnded = true;
      resolve({ code, signal });
    });
  });

  function kill(signal: NodeJS.Signals = 'SIGKILL'): Promise<Exit> {
    child.kill(signal);
    return exited;
  }
  defer(() => kill());

  async function waitForLine(pattern: string | RegExp, { timeoutMs = 30_000 } = {}): Promise<string> {
    const find = () =>
      output.lines.find(line => (typeof pattern === 'string' ? line.includes(pattern) : line.search(pattern) >= 0));
    await waitFor(() => hasEnded || find() !== undefined, Boolean, { timeoutMs, intervalMs: 10 }).catch(
      () => undefined,
    );
    const line = find();
    if (line !== undefined) return line;
    const when = hasEnded ? 'before it ended' : `within ${timeoutMs} ms`;
    throw new Error(
      `${path} did not print ${pattern} ${when}. Its output ends:\n${output.lines.slice(-40).join('\n')}`,
    );
  }

  return { ...output, pid: child.pid!, exited, waitForLine, kill, signal: signal => void child.kill(signal) };
}
