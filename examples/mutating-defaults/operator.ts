import { createOperator, type OperatorOptions, Pod } from 'rxkube';
import { mutate } from 'rxkube/operators';

const REQUESTS = { cpu: '100m', memory: '64Mi' };

export function build(options: Partial<OperatorOptions> = {}) {
  const op = createOperator({ name: 'defaults.example.com', ...options });

  // The API server applies the selector, so other Pods do not depend on this operator at all.
  const defaults = op.mutating(
    'pods',
    Pod,
    { operations: ['CREATE'], objectSelector: 'example.com/defaults' },
    request$ =>
      request$.pipe(
        mutate(
          (pod, { user }) => {
            pod.metadata.annotations = { ...pod.metadata.annotations, 'example.com/created-by': user.username };
          },
          pod => {
            for (const container of pod.spec.containers) {
              container.resources ??= {};
              container.resources.requests = { ...REQUESTS, ...container.resources.requests };
            }
          },
        ),
      ),
  );

  return { op, pipelines: [defaults] };
}
