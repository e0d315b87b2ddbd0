import { persist } from '../../runtime/persist.js';
import { childController } from '../../support/abort.js';
import { bundleIn } from '../../webhooks/address.js';
import type { Webhooks } from '../../webhooks/webhooks.js';
import { type Site, sparedNamespaces } from './configuration.js';
import type { Entry, WebhookType } from '../declaration.js';
import { type Listing, Registration } from './registration.js';

/** Tells the API server of the pipelines, for as long as any is subscribed. */
export class Registrar {
  private readonly controller: AbortController;
  private readonly registrations: Record<WebhookType, Registration>;
  private readonly started: Promise<Site>;

  constructor(
    private readonly webhooks: Webhooks,
    listings: () => Listing[],
  ) {
    this.controller = childController(webhooks.runtime.closed);
    const of = (type: WebhookType): Registration => {
      const ofType = (): Listing[] => listings().filter(({ declaration }) => declaration.type === type);
      return new Registration(webhooks.runtime, type, ofType, this.controller.signal);
    };
    this.registrations = { validating: of('validating'), mutating: of('mutating') };
    this.started = this.start();
    // Each pipeline hears of a failure as it enrols.
    this.started.catch(() => {});
  }

  /** Resolves once the API server is shown to enforce the pipeline. */
  async enrol(entry: Entry): Promise<void> {
    const { runtime, options } = this.webhooks;
    const { name, type } = entry.declaration;
    const spared = sparedNamespaces(await this.started, entry);
    if (spared.length > 0) {
      runtime.log.info(
        { webhook: name, namespaces: spared },
        'These namespaces are exempt; a namespaceSelector overrides that',
      );
    }
    await this.patiently(() => this.registrations[type].sync());
    // A new Pod gets no traffic until a kubelet has found it ready, and a host's server may start after us.
    const { inCluster } = await runtime.api.cluster();
    await this.registrations[type].prove(inCluster ? 120_000 : options.listen === false ? 10_000 : 4000);
  }

  /** Stores the pipelines as they are now. */
  async sync(): Promise<void> {
    await this.started;
    await this.patiently(() => this.each(registration => registration.sync()));
  }

  stop(): void {
    this.controller.abort();
  }

  async remove(): Promise<void> {
    this.stop();
    await this.each(registration => registration.remove());
  }

  private async start(): Promise<Site> {
    const { endpoint, runtime } = this.webhooks;
    const address = await endpoint.address();
    const site = { operator: runtime.name, namespace: await endpoint.home(), namespaces: runtime.namespaces, address };
    const publish = (caBundle: string): Promise<void> =>
      this.patiently(() => this.each(registration => registration.sync({ ...site, caBundle })));
    await this.webhooks.publish('', config => publish(bundleIn(config)), this.controller.signal);
    return site;
  }

  private async each(act: (registration: Registration) => Promise<unknown>): Promise<void> {
    await Promise.all(Object.values(this.registrations).map(act));
  }

  private patiently<T>(attempt: () => Promise<T>): Promise<T> {
    return persist(this.webhooks.runtime, this.controller, attempt);
  }
}
