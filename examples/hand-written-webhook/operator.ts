import { join } from 'node:path';
import { createOperator, deny, Deployment, type OperatorOptions } from 'rxkube';
import { validate } from 'rxkube/operators';

export function build(options: Partial<OperatorOptions> = {}) {
  // Where the chart mounts its Secret.
  const folder = process.env.TLS_DIR ?? '/etc/webhook/tls';
  const tls = { certFile: join(folder, 'tls.crt'), keyFile: join(folder, 'tls.key') };
  const op = createOperator({
    name: 'replicas.example.com',
    ...options,
    webhooks: { manage: false, tls, ...options.webhooks },
  });

  // The chart's configuration calls `/`, which runs every validating pipeline that matches.
  const keepRunning = op.validating('keep-running', Deployment, { operations: ['UPDATE'] }, request$ =>
    request$.pipe(
      validate(
        ({ object }) => object.spec.replicas === 0 && deny('must not be set to zero', { field: 'spec.replicas' }),
      ),
    ),
  );

  return { op, pipelines: [keepRunning] };
}
