// npm run bench -- [--rounds N] [--no-peers] [benchmark...]
//
// RXKUBE_BENCH_PROFILE=1 leaves each contestant's last CPU profile in the current folder.
import { execSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { type Arena, openArena } from './arena.js';
import type { Name, Reading } from './contestant.js';
import { canIdle, idling, starting, watching } from './workloads/replayed.js';
import { reviewing } from './workloads/reviewing.js';
import { converging, shardedThroughput } from './workloads/writing.js';

type Figure = Exclude<keyof Reading, 'work'>;

interface Benchmark {
  run(arena: Arena, name: Name): Promise<Reading>;
  figures: Figure[];
  peer?: Name;
}

const MEMORY: Figure[] = ['cpuMs', 'rssMb', 'heapMb'];
const BENCHMARKS: Record<string, Benchmark> = {
  watch: { run: watching(100_000), figures: ['cpuMs'], peer: 'client-node' },
  reconcile: { run: converging('reconcile'), figures: ['cpuMs', 'writes'], peer: 'client-node' },
  handle: { run: converging('handle'), figures: ['cpuMs', 'writes'] },
  validate: { run: reviewing('validate'), figures: ['cpuMs', 'p99Ms'], peer: 'pepr' },
  mutate: { run: reviewing('mutate'), figures: ['cpuMs', 'p99Ms'], peer: 'pepr' },
  convert: { run: reviewing('convert'), figures: ['cpuMs', 'p99Ms'] },
  'validate-50k': { run: reviewing('validate', 50_000, 4000), figures: ['cpuMs'] },
  'mutate-50k': { run: reviewing('mutate', 50_000, 4000), figures: ['cpuMs'] },
  start: { run: starting(10_000), figures: MEMORY, peer: 'client-node' },
  listed: { run: starting(10_000, 'listed'), figures: ['cpuMs'] },
  'start-100k': { run: starting(100_000), figures: MEMORY },
  'trimmed-100k': { run: starting(100_000, 'trimmed'), figures: MEMORY },
  backlog: { run: starting(10_000, 'backlog'), figures: MEMORY },
  'backlog-100k': { run: starting(100_000, 'backlog'), figures: MEMORY },
  idle: { run: idling, figures: ['rssMb'], peer: 'client-node' },
};

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: 'string', default: '5' }, 'no-peers': { type: 'boolean' } },
});
const known = [...Object.keys(BENCHMARKS), 'shards'];
const chosen = positionals.length > 0 ? positionals : known;
const rounds = Number(flags.rounds);
if (!chosen.every(name => known.includes(name)) || !(rounds >= 1)) {
  throw new Error(`Give --rounds a number of at least 1, and choose from: ${known.join(', ')}.`);
}

const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Each ratio is to the floor of the same round, which ran just before and so met the same machine. */
function row(title: string, name: Name, figure: Figure, readings: Reading[], floor: Reading[]): string {
  const ratios = readings.map((reading, round) => reading[figure]! / floor[round][figure]!);
  const spread = `${median(ratios).toFixed(2)}x (${Math.min(...ratios).toFixed(2)} to ${Math.max(...ratios).toFixed(2)})`;
  const value = median(readings.map(reading => reading[figure]!)).toFixed(figure === 'writes' ? 2 : 1);
  return `${title.padEnd(14)}${figure.padEnd(8)}${name.padEnd(12)}${value.padStart(9)}  ${name === 'floor' ? '' : spread}`;
}

async function compare(arena: Arena, title: string, { run, figures, peer }: Benchmark): Promise<void> {
  const names: Name[] = peer && !flags['no-peers'] ? ['floor', 'rxkube', peer] : ['floor', 'rxkube'];
  const readings = names.map((): Reading[] => []);
  for (let round = 0; round < rounds; round++) {
    for (const [i, name] of names.entries()) readings[i].push(await run(arena, name));
  }
  for (const figure of figures)
    names.forEach((name, i) => console.log(row(title, name, figure, readings[i], readings[0])));
}

const peers = join(import.meta.dirname, 'peers');
if (!flags['no-peers'] && !existsSync(join(peers, 'node_modules')))
  execSync('npm ci --omit=peer', { cwd: peers, stdio: 'inherit' });
execSync('npm run --silent build', { stdio: 'inherit' });
console.log(
  `Node ${process.version} on ${availableParallelism()} x ${cpus()[0].model}; median of ${rounds} rounds, and ratio to the floor`,
);

const arena = await openArena();
try {
  for (const title of chosen) {
    if (title === 'shards') {
      const [one, two] = await shardedThroughput(arena);
      console.log(
        `shards        ${one.toFixed(0)} calls a second with one replica, ${two.toFixed(0)} with two: ${(two / one).toFixed(2)}x`,
      );
    } else if (title === 'idle' && !canIdle()) console.log("idle          skipped: it needs Linux's unshare");
    else await compare(arena, title, BENCHMARKS[title]);
  }
} finally {
  await arena.plane.stop();
}
