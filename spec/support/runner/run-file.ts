import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Lane } from './lane.js';
import { HAS_PROCESS_GROUPS, killGroup } from './process-group.js';
import { DEFAULT_TIMEOUT_MS, GRACE_MS, type Answer, type Message } from './protocol.js';
import { judge, type Verdict } from './verdict.js';

const LOAD_TIMEOUT_MS = 180_000;

export interface FileResult extends Verdict {
  readonly output: string;
  readonly seconds: number;
}

/** The files that the process of a test file imports. */
export const programOf = (file: string): string[] => [
  join(import.meta.dirname, 'before-file.ts'),
  file,
  join(import.meta.dirname, 'after-file.ts'),
];

export async function runFile(file: string, lane: Lane, onOutput?: (text: string) => void): Promise<FileResult> {
  const startedAt = performance.now();
  const entry = join(import.meta.dirname, 'file-entry.mjs');
  const child = spawn(process.execPath, ['--unhandled-rejections=strict', entry, ...programOf(file)], {
    stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
    detached: HAS_PROCESS_GROUPS,
  });
  const kill = () => killGroup(child.pid!);
  process.on('exit', kill);

  let output = '';
  for (const stream of [child.stdout!, child.stderr!]) {
    stream.setEncoding('utf8').on('data', (text: string) => {
      output += text;
      onOutput?.(text);
    });
  }

  let step = 'loading';
  let hung = false;
  let watchdog: NodeJS.Timeout | undefined;
  function expectNewsWithin(timeoutMs: number) {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => {
      hung = true;
      kill();
    }, timeoutMs + GRACE_MS);
  }
  expectNewsWithin(Math.max(LOAD_TIMEOUT_MS, DEFAULT_TIMEOUT_MS));

  child.on('message', async (message: Message) => {
    if (message.type === 'step') {
      step = message.name;
      return expectNewsWithin(message.timeoutMs);
    }
    const answer: Answer = await lane.answer(message).then(
      value => ({ id: message.id, value }),
      (error: Error) => ({ id: message.id, error: error.message }),
    );
    // The file may be gone by now.
    child.send(answer, () => undefined);
  });

  const closed = once(child, 'close');
  const [code, signal] = await once(child, 'exit');
  kill();
  process.off('exit', kill);
  // A process that left the group could hold the pipes open for ever.
  await Promise.race([closed, sleep(2000, undefined, { ref: false })]);
  clearTimeout(watchdog);
  child.stdout!.destroy();
  child.stderr!.destroy();

  const seconds = (performance.now() - startedAt) / 1000;
  return { ...judge({ output, status: signal ?? code, step, hung }), output, seconds };
}
