import { createRequire } from 'node:module';
import type * as OpenTelemetry from '@opentelemetry/api';
import { toError } from '../support/errors.js';

// An SDK registers itself under this key. Until one has, the API is not even loaded.
const REGISTRY = Symbol.for('opentelemetry.js.api.1');
let api: typeof OpenTelemetry | undefined;

type Attributes = Record<string, string | number | boolean | undefined>;

/** Runs `work` inside an active span if the host has set up tracing, and plainly if not. */
export function traced<T>(name: string, attributes: () => Attributes, work: () => Promise<T>): Promise<T> {
  if (!(globalThis as { [REGISTRY]?: { trace?: unknown } })[REGISTRY]?.trace) return work();
  const { trace, SpanStatusCode } = (api ??= createRequire(import.meta.url)(
    '@opentelemetry/api',
  ) as typeof OpenTelemetry);
  return trace.getTracer('rxkube').startActiveSpan(name, { attributes: attributes() }, async span => {
    try {
      return await work();
    } catch (thrown) {
      const error = toError(thrown);
      span.recordException(error);
      span.setStatus({ code: SpanStatusCode.ERROR, message: error.message });
      throw thrown;
    } finally {
      span.end();
    }
  });
}
