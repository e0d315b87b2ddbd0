import { Certificates } from '../certificates/certificates.js';
import { fileSupply } from '../certificates/file-supply.js';
import { SecretSupply } from '../certificates/secret-supply.js';
import type { Supply } from '../certificates/supply.js';
import { persist } from '../runtime/persist.js';
import type { Runtime } from '../runtime/runtime.js';
import { childController } from '../support/abort.js';
import { invalidArgument } from '../support/errors.js';
import { type Address, describeAddress, hostOf } from './address.js';
import { listen, type Listener } from './listener.js';
import { secretName } from './names.js';
import { lifetimesOf, type WebhookOptions } from './options.js';
import { place, type Placement } from './placement.js';
import type { Routes } from './routes.js';

/** One run of the HTTPS endpoint. Each part is made when first asked for, so a host that needs none pays nothing. */
export class Endpoint {
  /** Resolves when requests can be answered. */
  readonly started: Promise<void>;
  isStarted = false;
  /** Known if the endpoint has started, and either listens or has been told the host's port. */
  port?: number;
  private readonly controller: AbortController;
  private listener?: Listener;
  private placing?: Promise<Placement>;
  private certifying?: Promise<Certificates>;

  constructor(
    private readonly runtime: Runtime,
    private readonly options: WebhookOptions,
    private readonly routes: Routes,
    portFree: Promise<unknown>,
  ) {
    this.controller = childController(runtime.closed);
    this.port = options.port || undefined;
    this.started = portFree.then(() => this.start());
  }

  certificates(): Promise<Certificates> {
    return (this.certifying ??= this.supply().then(
      async supply =>
        new Certificates(this.runtime, supply, await this.patiently(() => supply.read()), this.controller.signal),
    ));
  }

  /** `undefined` if only the user's own configuration knows. */
  async knownAddress(): Promise<Address | undefined> {
    await this.started;
    const { address, port } = await this.placement();
    return address?.(this.port ?? port);
  }

  async address(): Promise<Address> {
    const address = await this.knownAddress();
    if (address) return address;
    throw invalidArgument('The address of the webhooks is not known', 'Set webhooks.url or webhooks.service.');
  }

  /** The operator's own namespace. */
  async home(): Promise<string> {
    return this.options.service?.namespace ?? (await this.runtime.api.cluster()).namespace;
  }

  async stop(): Promise<void> {
    this.controller.abort();
    await this.started.catch(() => {});
    this.isStarted = false;
    await this.listener?.close();
  }

  private async start(): Promise<void> {
    const { listen: listens = true, manage = true } = this.options;
    if (listens || manage) {
      const [placement, certificates] = await Promise.all([this.placement(), this.certificates()]);
      this.controller.signal.throwIfAborted();
      if (listens) {
        this.listener = await listen(this.runtime, this.routes, certificates, placement);
        this.port = this.listener.port;
        const address = placement.address && describeAddress(placement.address(this.port));
        this.runtime.log.info({ host: placement.listenOn, port: this.port, address }, 'Listening for webhooks');
      }
    }
    this.isStarted = true;
  }

  private placement(): Promise<Placement> {
    return (this.placing ??= this.patiently(() => place(this.runtime, this.options, this.controller.signal)));
  }

  private async supply(): Promise<Supply> {
    const { runtime, options, controller } = this;
    if (options.tls) return fileSupply(options.tls, options.manage ?? true, controller.signal);
    const { address, port } = await this.placement();
    const hosts = [...(address ? [hostOf(address(port))] : []), 'localhost', '127.0.0.1'];
    const name = { name: secretName(runtime.name), namespace: await this.home() };
    return new SecretSupply(runtime, name, hosts, lifetimesOf(options), controller.signal);
  }

  private patiently<T>(attempt: () => Promise<T>): Promise<T> {
    return persist(this.runtime, this.controller, attempt);
  }
}
