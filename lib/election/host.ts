import type { Api } from '../client/api.js';
import type { Log } from '../support/logger.js';
import type { Metrics } from '../telemetry/metrics.js';

/** What an election needs of the operator's runtime. */
export interface ElectionHost {
  readonly name: string;
  readonly drainMs: number;
  readonly api: Api;
  readonly log: Log;
  readonly metrics: Metrics;
  readonly closed: AbortSignal;
  readonly shutdown: {
    readonly begun: boolean;
    on(phase: 'leases', step: () => Promise<void>): unknown;
  };
  readonly report: (error: unknown) => void;
  start(): void;
  installed(): Promise<void>;
}
