// Runs a program of the manual in this process, as it is written. Its imports get the modules that the tests have
// already loaded, and its operator gets the shared cluster.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { transform } from 'esbuild';
import * as t from 'io-ts';
import * as rxjs from 'rxjs';
import * as rxkube from 'rxkube';
import * as operators from 'rxkube/operators';

const AsyncFunction = (async () => {}).constructor as FunctionConstructor;

const readProjectFile = (path: string) => readFileSync(join(import.meta.dirname, '../..', path), 'utf8');

/** The first `ts` block of a page that follows the heading. */
export function blockOf(page: string, heading: string): string {
  const [, section = ''] = readProjectFile(page).split(`# ${heading}\n`);
  const [, code] = /^```ts\n(.*?)^```/ms.exec(section) ?? [];
  if (!code) throw new Error(`${page} has no ts block under "${heading}".`);
  return code;
}

/**
 * Resolves with the program's exported constants once it has ended. `op` is also what its `createOperator` returns,
 * `declared` gives the values of its other `declare` statements and globals, and `imports` adds or replaces modules.
 */
export async function evaluate(source: string, op?: rxkube.Operator, declared = {}, imports = {}): Promise<any> {
  const modules = {
    'io-ts': t,
    rxjs,
    rxkube: { ...rxkube, createOperator: () => op },
    'rxkube/operators': operators,
    ...imports,
  };
  const { code } = await transform(source, { loader: 'ts' });
  const body = code
    .replace(/^import (?:\* as )?(\w+|\{[^}]*\}) from (".*");/gm, 'const $1 = modules[$2];')
    .replace(/^export const (\w+)/gm, 'const $1 = exported.$1');
  const exported = {};
  const scope = { modules, exported, op, ...declared };
  // The block lets the program declare an `op` of its own.
  await new AsyncFunction(...Object.keys(scope), `{${body}}`)(...Object.values(scope));
  return exported;
}
