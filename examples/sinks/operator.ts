import { appendFile } from 'node:fs/promises';
import { concatMap, type Observable } from 'rxjs';
import { ConfigMap, createOperator, type OperatorOptions } from 'rxkube';
import { deliver } from 'rxkube/operators';

export interface Sinks {
  file: string;
  /** Without it, only the file is written. */
  url?: string;
}

const fromEnvironment: Sinks = { file: process.env.SINK_FILE ?? 'changes.ndjson', url: process.env.SINK_URL };

export function build(options: Partial<OperatorOptions> = {}, { file, url }: Sinks = fromEnvironment) {
  const op = createOperator({ name: 'sinks.example.com', ...options });
  const changes = op.watch(ConfigMap);

  // A fast sink can take every change, in order, with plain RxJS.
  const pipelines: Observable<unknown>[] = [
    changes.pipe(concatMap(change => appendFile(file, `${JSON.stringify(change)}\n`))),
  ];

  // A slow or failing one gets each object's latest change, so its backlog is bounded.
  if (url) {
    const post = deliver(
      'http',
      async (change, { signal }) => {
        const headers = { 'content-type': 'application/json' };
        const response = await fetch(url, { method: 'POST', headers, body: JSON.stringify(change), signal });
        await response.body?.cancel();
        if (!response.ok) throw new Error(`${url} answered ${response.status}`);
      },
      { concurrency: 4, timeoutMs: 10_000 },
    );
    pipelines.push(changes.pipe(post));
  }
  return { op, pipelines };
}
