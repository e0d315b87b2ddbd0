import { merge, type Observable } from 'rxjs';
import type { Operator } from 'rxkube';

/** Starts an example's operator, runs `act` once it is ready, and closes it. Rejects on a fatal error. */
export async function whileRunning(
  { op, pipelines }: { op: Operator; pipelines: Observable<unknown>[] },
  act: (op: Operator) => Promise<unknown>,
): Promise<void> {
  try {
    const failed = new Promise((_, reject) => merge(...pipelines).subscribe({ error: reject }));
    await Promise.race([failed, op.ready().then(() => act(op))]);
  } finally {
    await op.close();
  }
}
