import type { Observable } from 'rxjs';
import { createOperator, type Operator, type OperatorOptions } from 'rxkube';
import { convert, reconcile } from 'rxkube/operators';
import { CronTab, CronTabV1, CronTabV2, steps } from './crontab.js';

const publishTarget = (op: Operator, resource: typeof CronTab | typeof CronTabV2) =>
  op
    .watch(resource)
    .pipe(reconcile('target', ({ object }) => ({ status: { target: `${object.host}:${object.port}` } })));

/** Three releases of one operator. */
export const RELEASES = {
  before: op => [
    op.install(CronTabV1),
    op.watch(CronTabV1).pipe(reconcile('target', ({ object }) => ({ status: { target: object.hostPort } }))),
  ],
  during: op => [
    op.install(CronTab),
    op.conversion(CronTab, request$ => request$.pipe(convert(steps))),
    op.migrate(CronTab),
    publishTarget(op, CronTab),
  ],
  // Migrating again clears what late writes at v1 have left in managedFields.
  after: op => [op.install(CronTabV2), op.migrate(CronTabV2), publishTarget(op, CronTabV2)],
} satisfies Record<string, (op: Operator) => Observable<unknown>[]>;

export type Release = keyof typeof RELEASES;

export function build(options: Partial<OperatorOptions> = {}, release: Release = 'during') {
  const op = createOperator({ name: 'crontabs.example.com', ...options });
  const pipelines: Observable<unknown>[] = RELEASES[release](op);
  return { op, pipelines };
}
