import { execFile } from 'node:child_process';
import type { OperatorOptions } from 'rxkube';
import type { Stage } from './stage.js';

/** The cluster that the demo plays on. */
export interface Venue {
  readonly kubectl: string;
  /** Put before every kubectl command's own arguments. */
  readonly flags: string[];
  readonly kubeConfig?: OperatorOptions['kubeConfig'];
}

const ignore = () => {};
const quiet = { debug: ignore, info: ignore, warn: ignore, error: ignore };

export function terminalStage({ kubectl, flags, kubeConfig }: Venue, namespace: string): Stage {
  const run = (args: string[], input?: object) =>
    new Promise<{ ok: boolean; stdout: string; output: string }>(resolve => {
      const child = execFile(kubectl, [...flags, '--namespace', namespace, ...args], (error, stdout, stderr) =>
        resolve({ ok: !error, stdout, output: `${stdout}${stderr}`.trimEnd() || (error?.message ?? '') }),
      );
      child.stdin?.on('error', ignore).end(input && JSON.stringify(input));
    });

  return {
    namespace,
    options: { kubeConfig, logger: quiet },
    say: text => console.log(`\n${text}`),
    async show(args, input) {
      const { ok, output } = await run(args, input);
      const command = args.map(arg => (/^[\w=./:,-]+$/.test(arg) ? arg : `'${arg}'`)).join(' ');
      console.log(`\n  $ kubectl ${command}${input ? ` <<< '${JSON.stringify(input)}'` : ''}`);
      console.log(output.replace(/^/gm, '  '));
      return { ok, output };
    },
    async kubectl(args, input) {
      const { ok, stdout, output } = await run(args, input);
      if (!ok) throw new Error(`kubectl ${args.join(' ')} failed: ${output}`);
      return stdout;
    },
  };
}
