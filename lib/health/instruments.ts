import { createRequire } from 'node:module';
import type * as Prometheus from 'prom-client';
import { invalidArgument } from '../support/errors.js';

export type Registry = Prometheus.Registry<Prometheus.RegistryContentType>;

/** Adds a reading to a gauge, and returns a function that removes it. */
export type Track = (labels: string[], read: () => number) => () => void;

type Readings = Set<{ labels: string[]; read: () => number }>;

// On the gauge itself, so that operators on one registry find it even if each has its own copy of the library.
const READINGS = Symbol.for('rxkube.gauge-readings');
const SECONDS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];

/** Makes metrics whose first label is `operator`. A metric that is already in the registry is shared. */
export class Instruments {
  private readonly prometheus = createRequire(import.meta.url)('prom-client') as typeof Prometheus;
  private readonly removals = new Set<() => void>();
  readonly registry: Registry;

  constructor(
    private readonly operator: string,
    registry?: Registry,
  ) {
    this.registry = registry ?? new this.prometheus.Registry();
  }

  counter(name: string, help: string, labelNames: string[]): (labels: string[], by?: number) => void {
    const counter = this.shared(name, help, labelNames, config => new this.prometheus.Counter(config));
    return (labels, by = 1) => counter.labels(this.operator, ...labels).inc(by);
  }

  seconds(name: string, help: string, labelNames: string[]): (labels: string[], seconds: number) => void {
    const histogram = this.shared(
      name,
      help,
      labelNames,
      config => new this.prometheus.Histogram({ ...config, buckets: SECONDS }),
    );
    return (labels, seconds) => histogram.labels(this.operator, ...labels).observe(seconds);
  }

  /** A gauge that is read when scraped. `combine` joins the readings that have equal labels. */
  gauge(name: string, help: string, labelNames: string[], combine: (a: number, b: number) => number): Track {
    const { [READINGS]: readings } = this.shared(name, help, labelNames, config => {
      const all: Readings = new Set();
      const gauge: Prometheus.Gauge = new this.prometheus.Gauge({
        ...config,
        collect: () => fill(gauge, all, combine),
      });
      return Object.assign(gauge, { [READINGS]: all });
    });
    return (labels, read) => {
      const reading = { labels: [this.operator, ...labels], read };
      const remove = (): void => {
        readings.delete(reading);
        this.removals.delete(remove);
      };
      readings.add(reading);
      this.removals.add(remove);
      return remove;
    };
  }

  /** Removes this operator's gauge readings. Its counts stay, as they remain true. */
  close(): void {
    for (const remove of this.removals) remove();
  }

  private shared<M>(
    shortName: string,
    help: string,
    labelNames: string[],
    create: (config: { name: string; help: string; labelNames: string[]; registers: Registry[] }) => M,
  ): M {
    const name = `rxkube_${shortName}`;
    const config = { name, help, labelNames: ['operator', ...labelNames], registers: [this.registry] };
    const existing = this.registry.getSingleMetric(name) as { labelNames?: string[] } | undefined;
    if (!existing) return create(config);
    if (String(existing.labelNames) === String(config.labelNames)) return existing as M;
    throw invalidArgument(
      `health.registry already has a metric ${name} with other labels`,
      'Rename that metric, or give the operator a registry of its own.',
    );
  }
}

function fill(gauge: Prometheus.Gauge, readings: Readings, combine: (a: number, b: number) => number): void {
  const values = new Map<string, number>();
  gauge.reset();
  for (const { labels, read } of readings) {
    const key = JSON.stringify(labels);
    const value = values.has(key) ? combine(values.get(key)!, read()) : read();
    values.set(key, value);
    gauge.labels(...labels).set(value);
  }
}
