import { parseArgs } from 'node:util';
import { type OperatorOptions, RxkubeError } from 'rxkube';
import type { FeatureGates, Settings } from './operator.js';

const FLAGS = {
  'feature-gates': { type: 'string', multiple: true },
  'drain-timeout-seconds': { type: 'string' },
  'leader-elect': { type: 'boolean' },
} as const;

const GATES = ['GraceDeleteWebhook'];

/** The arguments of `build`, from a command line. */
export function parseFlags(args: string[]): [Partial<OperatorOptions>, Settings] {
  const flags = readFlags(args);
  const timeout = flags['drain-timeout-seconds'];
  if (timeout !== undefined && !/^[1-9]\d*$/.test(timeout)) {
    throw badFlag(`--drain-timeout-seconds is "${timeout}"`, 'Give a whole number above 0, or leave it out.');
  }
  return [
    { leaderElection: flags['leader-elect'] },
    {
      featureGates: parseGates(flags['feature-gates'] ?? []),
      drainTimeoutSeconds: timeout === undefined ? undefined : Number(timeout),
    },
  ];
}

function readFlags(args: string[]) {
  try {
    return parseArgs({ args, options: FLAGS }).values;
  } catch (error) {
    throw badFlag((error as Error).message, `The flags are --${Object.keys(FLAGS).join(', --')}.`);
  }
}

function parseGates(lists: string[]): FeatureGates {
  const entries = lists.flatMap(list => list.split(',')).filter(entry => entry.trim() !== '');
  return Object.fromEntries(
    entries.map(entry => {
      const [, name, value] = /^\s*(\w+)\s*=\s*(true|false)\s*$/i.exec(entry) ?? [];
      if (!name) throw badFlag(`The feature gate "${entry}" is malformed`, `Write ${GATES[0]}=true or =false.`);
      if (!GATES.includes(name)) throw badFlag(`The feature gate "${name}" is unknown`, `Use ${GATES.join(', ')}.`);
      return [name, value?.toLowerCase() === 'true'];
    }),
  );
}

function badFlag(problem: string, remedy: string): RxkubeError {
  return new RxkubeError('invalid-argument', problem, remedy);
}
