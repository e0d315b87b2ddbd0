import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../lib/testing/wait-for.js';
import { startProxy } from '../support/proxy.js';
import { checkHistory, checkQuiet, checkState, type Evidence, type Violation } from './checker.js';
import { Client, Diary } from './client.js';
import { type FaultKind, inflict, planFaults } from './faults.js';
import { type Ground, widgetNamespace } from './ground.js';
import { readLedger } from './ledger.js';
import { Random } from './random.js';
import { Replica, startBalancer } from './replicas.js';
import type { Sabotage } from './sabotage.js';
import { widgetsPath } from './widget.js';

export interface SeedOptions {
  readonly seed: number;
  readonly faults: number;
  readonly sabotage?: readonly Sabotage[];
  /** Short, so that takeovers are many. A starved machine needs more, or nobody keeps a lease. */
  readonly leaseSeconds?: number;
  /** How long the operator has to put things right once it is calm. */
  readonly patienceMs?: number;
  /** The clients go on until `create` has run so often, even after the last fault. */
  readonly leastCreates?: number;
}

export interface SeedReport {
  readonly shards: number;
  readonly faults: readonly FaultKind[];
  readonly violations: readonly Violation[];
  readonly writes: number;
  readonly denials: number;
  /** The effects that handlers had before it was calm again. */
  readonly effectsInStorm: number;
  /** From the end of the last fault and write until all was in order for good. */
  readonly recoveryMs: number;
  /** Every fault, write, effect and log line, in order of time. */
  timeline(): string;
}

const NAMES = 24;
// Longer than the replicas' longest wait between retries.
const QUIET_MS = 1500;

/** One storm on two new replicas in a new namespace, and the verdict on it. Odd seeds are sharded. */
export async function runSeed(ground: Ground, options: SeedOptions): Promise<SeedReport> {
  const { seed, sabotage = [], leaseSeconds = 3 } = options;
  const namespace = await widgetNamespace(ground.api);
  const name = `${namespace}.example.com`;
  const ledgerFile = join(ground.directory, `${namespace}.ledger`);
  writeFileSync(ledgerFile, '');

  const replicas: Replica[] = [];
  const balancer = await startBalancer(() => replicas.flatMap(({ port }) => port ?? []));
  try {
    const shared = {
      seed,
      name,
      namespace,
      ledgerFile,
      sabotage,
      leaseSeconds,
      shards: seed % 2 ? 4 : 1,
      webhookUrl: balancer.url,
    };
    for (const replica of ['0', '1']) {
      const proxy = await startProxy(ground);
      if (sabotage.includes('blind-watch')) {
        proxy.intercept(({ watch, query }) => watch && query.labelSelector === 'tier=gold', 'hang');
      }
      const access = { server: proxy.url, ca: ground.ca, token: ground.token };
      replicas.push(
        new Replica({ ...shared, replica, access, failingFile: `${ledgerFile}.failing-${replica}` }, proxy),
      );
    }
    await Promise.all(replicas.map(replica => replica.start().then(() => replica.ready())));
    return await new Run(ground, replicas, options).play();
  } finally {
    await Promise.all(replicas.map(replica => replica.kill().then(replica.proxy.close)));
    balancer.close();
    await ground.api('DELETE', `/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/${name}`);
  }
}

class Run {
  private readonly diary = new Diary();
  private readonly begun: FaultKind[] = [];
  private readonly settings: Replica['settings'];
  private readonly clients: Client[];

  constructor(
    private readonly ground: Ground,
    private readonly replicas: readonly Replica[],
    private readonly options: SeedOptions,
  ) {
    this.settings = replicas[0]!.settings;
    const path = widgetsPath(this.settings.namespace);
    this.clients = Array.from(
      { length: NAMES },
      (_, index) => new Client(ground.api, path, `w${index}`, new Random(`${options.seed}/w${index}`), this.diary),
    );
  }

  async play(): Promise<SeedReport> {
    const { diary, clients } = this;
    await this.storm();
    const calmAt = Date.now();
    const effectsInStorm = readLedger(this.settings.ledgerFile).length;
    const unsettled = await this.settle(QUIET_MS);
    const recoveryMs = Math.max(0, Date.now() - QUIET_MS - calmAt);
    await Promise.all(clients.map(client => client.inspect()));
    // An object that the operator has lost track of can look right until it is deleted.
    await Promise.all(clients.map(client => client.clearAway()));
    unsettled.push(...(await this.settle(0)));
    const evidence = await this.gather();
    const crashes = this.crashes().map((detail): Violation => ({ check: 'crash', detail }));
    return {
      shards: this.settings.shards,
      faults: this.begun,
      violations: [...crashes, ...diary.violations, ...checkHistory(evidence), ...unsettled],
      writes: diary.writes,
      denials: diary.denials,
      effectsInStorm,
      recoveryMs,
      timeline: () => this.timeline(evidence),
    };
  }

  private async storm(): Promise<void> {
    const { diary, begun, replicas, ground } = this;
    const { seed, faults, leastCreates = 0 } = this.options;
    let isOver = false;
    const weather = inflict(planFaults(seed, faults), { replicas, restartApiServer: ground.restart }, fault => {
      begun.push(fault.kind);
      diary.lines.push(`${Date.now()} FAULT ${JSON.stringify(fault)}`);
    }).finally(() => (isOver = true));
    // Every other client stops early, since a later edit would mend a lost event and so hide it.
    const lastFaultOf = (index: number) => (index % 2 ? Infinity : (faults * (index + NAMES / 2)) / (1.5 * NAMES));
    const creates = () => readLedger(this.settings.ledgerFile).filter(({ cause }) => cause === 'create').length;
    const needsMore = () => leastCreates > 0 && creates() < leastCreates && this.crashes().length === 0;
    const work = this.clients.map((client, index) =>
      client.work(() => needsMore() || (!isOver && begun.length <= lastFaultOf(index))),
    );
    await Promise.all([weather, ...work]);
  }

  /** Waits until all is in order and has stayed so, with no work done, for `quietMs`. Returns what is not. */
  private async settle(quietMs: number): Promise<Violation[]> {
    const giveUpAt = Date.now() + (this.options.patienceMs ?? 100_000);
    for (;;) {
      const isLastChance = Date.now() >= giveUpAt || this.crashes().length > 0;
      let violations = checkState(await this.gather());
      if (quietMs > 0 && (violations.length === 0 || isLastChance)) {
        const since = Date.now();
        await sleep(quietMs);
        const evidence = await this.gather();
        violations = [...checkState(evidence), ...checkQuiet(evidence, since)];
      }
      if (violations.length === 0 || isLastChance) return violations;
      await sleep(200);
    }
  }

  private async gather(): Promise<Evidence> {
    const { name, namespace, ledgerFile } = this.settings;
    const { body } = await waitFor(
      () => this.ground.api('GET', widgetsPath(namespace)),
      ({ status }) => status === 200,
    );
    return {
      operator: name,
      widgets: body.items,
      caches: await Promise.all(this.replicas.map(replica => replica.caches())),
      bookings: readLedger(ledgerFile),
      leftReserveAt: this.diary.leftReserveAt,
      requests: this.replicas.flatMap(({ proxy }) => proxy.requests),
    };
  }

  private crashes(): string[] {
    return this.replicas.flatMap(({ crashes }) => crashes);
  }

  private timeline({ bookings, widgets }: Evidence): string {
    const ofReplicas = this.replicas.flatMap(({ proxy, lives }, index) => [
      ...proxy.find('/widgets').map(({ time, method, path, query, body, status }) => {
        const target = path.slice(path.indexOf('/widgets'));
        return `${time} replica ${index} ${method} ${target} ${JSON.stringify(query)} ${body} ${status}`;
      }),
      ...lives.flatMap(({ stderr }) => stderr.map(line => `${loggedAt(line)} replica ${index} logs ${line}`)),
    ]);
    const effects = bookings.map(({ time, ...booking }) => `${time} ledger ${JSON.stringify(booking)}`);
    const left = widgets.map(({ metadata, ...rest }) =>
      JSON.stringify({ ...rest, metadata: { ...metadata, managedFields: undefined } }),
    );
    return [...[...this.diary.lines, ...ofReplicas, ...effects].sort(), ...left].join('\n');
  }
}

function loggedAt(line: string): number {
  const time = /"time":"?([^",]+)/.exec(line)?.[1] ?? '0';
  return Number(time) || Date.parse(time);
}
