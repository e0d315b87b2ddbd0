// Lets an npm script be the first command in a fresh clone: name this file in the script's `pre` step.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const root = join(import.meta.dirname, '../..');
const { dependencies, devDependencies } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
const isInstalled = name => existsSync(join(root, 'node_modules', name, 'package.json'));

if (!Object.keys({ ...dependencies, ...devDependencies }).every(isInstalled)) {
  // `npm ci` would first delete what is there, including linked packages.
  const command = `npm ${existsSync(join(root, 'node_modules')) ? 'install' : 'ci'} --include=dev --ignore-scripts --no-audit --no-fund`;
  console.error(`Installing dependencies: ${command}`);
  process.exitCode = spawnSync(command, { cwd: root, shell: true, stdio: ['ignore', 2, 2] }).status ?? 1;
}
