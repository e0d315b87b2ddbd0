import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const DURATIONS = 'node_modules/.cache/rxkube/test-seconds.json';
// A storm takes the whole machine, so it runs by itself.
const ON_REQUEST = 'spec/chaos/';

/** The files under `folder` whose path holds one of `filters`, slowest first so that no lane is left with a long tail. */
export function findSpecFiles(folder: string, filters: readonly string[]): string[] {
  const measured = readDurations();
  return walk(folder)
    .filter(file =>
      filters.length === 0 ? !file.startsWith(ON_REQUEST) : filters.some(filter => file.includes(filter)),
    )
    .map(file => ({ file, seconds: measured[file] ?? estimateSeconds(readFileSync(file, 'utf8')) }))
    .sort((a, b) => b.seconds - a.seconds)
    .map(({ file }) => file);
}

export function rememberDurations(seconds: Record<string, number>): void {
  mkdirSync(dirname(DURATIONS), { recursive: true });
  writeFileSync(DURATIONS, JSON.stringify({ ...readDurations(), ...seconds }));
}

function walk(folder: string): string[] {
  return readdirSync(folder, { withFileTypes: true }).flatMap(entry => {
    const path = join(folder, entry.name).replaceAll('\\', '/');
    if (entry.isDirectory()) return entry.name === 'node_modules' ? [] : walk(path);
    return path.endsWith('.spec.ts') ? [path] : [];
  });
}

function readDurations(): Record<string, number> {
  try {
    return JSON.parse(readFileSync(DURATIONS, 'utf8'));
  } catch {
    return {};
  }
}

/** For a file that has never run here. Starting servers and programs is what takes time. */
function estimateSeconds(source: string): number {
  const slowCalls = source.match(/\b(restart|startControlPlane|startProgram|stall)\(/g)?.length ?? 0;
  return 5 * slowCalls + (source.includes('sharedCluster') ? source.length / 1000 : 0);
}
