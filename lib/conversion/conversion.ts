import { type Observable, Subject } from 'rxjs';
import { CrdDeclarations, type DeclaredConversion, track } from '../crds/declarations.js';
import { type LiveCrd, requireCrd, setConversion, storedVersionsOf } from '../crds/live-crd.js';
import { checkResource, groupResource, type Resource } from '../resources/resource.js';
import { persist } from '../runtime/persist.js';
import type { Runtime } from '../runtime/runtime.js';
import { type Session, source } from '../runtime/source.js';
import type { Crd, CrdConversion } from '../schema/crd.js';
import { isCustomResource } from '../schema/custom-resource.js';
import { checkFunction } from '../support/arguments.js';
import { Complaint } from '../support/complaint.js';
import { hasCode, invalidArgument } from '../support/errors.js';
import { sleep } from '../support/time.js';
import { secondsSince } from '../telemetry/metrics.js';
import { traced } from '../telemetry/tracing.js';
import type { ClientConfig } from '../webhooks/address.js';
import type { RouteRequest } from '../webhooks/routes.js';
import type { Webhooks } from '../webhooks/webhooks.js';
import { Converter } from './converter.js';
import { answerReview, type ReviewListener } from './review.js';
import { conversionPath, conversionSettings } from './settings.js';
import type { AnsweredConversion, ConversionPipeline } from './types.js';

// What the API server allows a conversion.
const TIMEOUT_MS = 30_000;
// Whoever installed the CRD may replace it, and our settings with it.
const RESYNC_MS = 5000;

export function conversion(
  runtime: Runtime,
  webhooks: Webhooks,
  resource: Resource,
  pipeline: ConversionPipeline,
): Observable<AnsweredConversion> {
  checkResource('op.conversion()', resource);
  checkFunction('The pipeline of op.conversion()', pipeline);
  const webhook = new ConversionWebhook(runtime, webhooks, resource, pipeline);
  runtime.part(CrdDeclarations).conversions.push(webhook);
  return source(runtime, `the conversion of ${resource.name}`, session => webhook.serve(session));
}

/** One CRD's conversion: its route, and its settings in the cluster. */
class ConversionWebhook implements DeclaredConversion {
  private readonly answers = new Subject<AnsweredConversion>();
  private readonly listener: ReviewListener;
  private built?: Converter;
  private route?: { holders: number; remove: () => void };

  constructor(
    private readonly runtime: Runtime,
    private readonly webhooks: Webhooks,
    readonly resource: Resource,
    readonly pipeline: ConversionPipeline,
  ) {
    this.listener = { answered: answer => this.answers.next(answer), report: runtime.report };
  }

  private get converter(): Converter {
    return (this.built ??= new Converter(this.pipeline));
  }

  async settingsFor(crd: Crd, signal: AbortSignal): Promise<CrdConversion | undefined> {
    this.converter.check(crd);
    this.converter.learn(crd);
    await this.listen(crd.metadata.name, signal);
    if (!this.webhooks.manage) return undefined;
    return conversionSettings(await this.webhooks.clientConfig(conversionPath(crd.metadata.name)));
  }

  async serve(session: Session<AnsweredConversion>): Promise<void> {
    const { runtime, webhooks } = this;
    const { signal, subscriber, gate } = session;
    subscriber.add(this.answers.subscribe(answer => subscriber.next(answer)));

    // Until the settings are in place a watch would get objects unconverted, and our writes would store them so.
    // But a CRD that is not installed yet must not hold up the watches of others.
    const attempt = (): Promise<LiveCrd | undefined> =>
      track(
        persist(runtime, session, () => this.start(signal)),
        runtime.installing,
      );
    const crd = await persist(runtime, session, attempt, error => hasCode(error, 'unknown-resource'));
    gate.open();
    if (!crd) return;

    const { name } = crd.metadata;
    const complaint = new Complaint(runtime.report);
    for (await sleep(RESYNC_MS, signal); !signal.aborted && !runtime.shutdown.begun; await sleep(RESYNC_MS, signal)) {
      try {
        const config = webhooks.manage ? await webhooks.clientConfig(conversionPath(name)) : undefined;
        await this.sync(name, config, signal, false);
        complaint.withdraw();
      } catch (error) {
        if (!signal.aborted) complaint.raise(error);
      }
    }
  }

  /** Resolves with the cluster's CRD, unless there is no need to know it. */
  private async start(signal: AbortSignal): Promise<LiveCrd | undefined> {
    const { runtime, webhooks, resource, converter } = this;
    if (isCustomResource(resource)) {
      // At once: the API server may be waiting for us since the last process stopped.
      await this.settingsFor(resource.crd, signal);
      if (!webhooks.manage) return undefined;
    }
    await Promise.resolve();
    await Promise.allSettled(runtime.part(CrdDeclarations).installing);

    const type = await runtime.discovery.resolve(resource);
    if (!type.group.includes('.')) {
      throw invalidArgument(`op.conversion() got the built-in ${resource.name}`, 'Pass a custom resource.');
    }
    const name = groupResource(type);
    const crd = await requireCrd(runtime, name, signal);
    converter.check(crd, storedVersionsOf(crd));
    converter.learn(crd);
    await this.listen(name, signal);
    if (webhooks.manage)
      await webhooks.publish(conversionPath(name), config => this.sync(name, config, signal), signal);
    return crd;
  }

  /** With `takeOver` off, another address is left alone: it is another replica's, or a newer release's. */
  private async sync(
    name: string,
    config: ClientConfig | undefined,
    signal: AbortSignal,
    takeOver = true,
  ): Promise<void> {
    const crd = await requireCrd(this.runtime, name, signal);
    this.converter.learn(crd);
    const theirs = crd.spec.conversion?.webhook?.clientConfig;
    const isBroken = !theirs || (!theirs.caBundle && config?.caBundle !== undefined);
    if (config && (takeOver || isBroken)) await setConversion(this.runtime, crd, conversionSettings(config), signal);
    if (!takeOver) this.converter.check(crd, storedVersionsOf(crd));
  }

  /** Serves the route until the last holder's signal has aborted. */
  private listen(name: string, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const route = (this.route ??= {
      holders: 0,
      remove: this.webhooks.route(conversionPath(name), request => this.answer(name, request), TIMEOUT_MS),
    });
    route.holders++;
    signal.addEventListener('abort', () => {
      if (--route.holders > 0) return;
      this.route = undefined;
      route.remove();
    });
    return this.webhooks.started();
  }

  private async answer(name: string, request: RouteRequest): Promise<string> {
    const start = performance.now();
    const { text, isSuccess } = await traced(
      `convert ${name}`,
      () => ({ 'rxkube.webhook': name }),
      () => answerReview(this.converter, request, this.listener),
    );
    this.runtime.metrics.reviewAnswered('conversion', name, isSuccess ? 'allowed' : 'error', secondsSince(start));
    return text;
  }
}
