import * as t from 'io-ts';
import { createOperator, customResource, deny, type OperatorOptions, warn } from 'rxkube';
import { validate } from 'rxkube/operators';

export const Database = customResource({
  group: 'example.com',
  kind: 'Database',
  plural: 'databases',
  scope: 'Namespaced',
  storage: 'v1',
  versions: { v1: t.type({ spec: t.type({ sizeGb: t.number, public: t.boolean, replicas: t.number }) }) },
});

export function build(options: Partial<OperatorOptions> = {}) {
  const op = createOperator({ name: 'databases.example.com', ...options });

  // A create handler would run once the object exists. This runs before it is stored.
  const policy = op.validating('policy', Database, { operations: ['CREATE', 'UPDATE'] }, request$ =>
    request$.pipe(
      validate(
        ({ object }) => object.spec.sizeGb > 500 && deny('must be 500 or less', { field: 'spec.sizeGb' }),
        ({ object }) => object.spec.public && deny('databases must be private', { field: 'spec.public' }),
        ({ object, previous }) =>
          previous && object.spec.sizeGb < previous.spec.sizeGb && deny('cannot shrink', { field: 'spec.sizeGb' }),
        ({ object }) => object.spec.replicas < 2 && warn('one replica will not survive the loss of a node'),
      ),
    ),
  );

  return { op, pipelines: [op.install(Database), policy] };
}
