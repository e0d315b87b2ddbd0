import { Runtime } from '../runtime/runtime.js';
import type { Operator } from './operator.js';
import { checkOptions, type OperatorOptions } from './options.js';
import { run } from './run.js';

/**
 * Creates an operator. It does no I/O.
 *
 * @example
 * ```ts
 * const op = createOperator({ name: 'sites.example.com' });
 * await op.run(op.watch(Pod).pipe(reconcile('log', ({ object, log }) => log.info(object.metadata.name))));
 * ```
 */
export function createOperator(options: OperatorOptions): Operator {
  checkOptions(options);
  const { name, kubeConfig, namespaces, logger, drainMs } = options;
  const runtime = new Runtime({ name, kubeConfig, namespaces, logger, drainMs });
  return {
    name,
    client: runtime.client,
    errors: runtime.errors$,
    leader: runtime.leadership.leader$,
    run: (...pipelines) => run(runtime, pipelines),
    ready: ({ timeoutMs } = {}) => runtime.readiness.ready(timeoutMs),
    close: () => runtime.shutdown.run(),
  };
}
