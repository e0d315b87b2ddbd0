import { closedError, type Runtime } from '../runtime/runtime.js';
import { type ClientConfig, clientConfigFor } from './address.js';
import { Endpoint } from './endpoint.js';
import { checkWebhookOptions, type WebhookOptions } from './options.js';
import { type RouteHandler, Routes } from './routes.js';

/** An operator's HTTPS side. It runs from its first user to its last, and knows nothing of what they serve. */
export class Webhooks {
  /** Whether the operator itself tells the API server where to call, and whom to trust. */
  readonly manage: boolean;
  readonly routes: Routes;
  private running?: Endpoint;
  private users = 0;
  private stopping: Promise<unknown> = Promise.resolve();
  private closed = false;

  constructor(
    readonly runtime: Runtime,
    readonly options: WebhookOptions = {},
  ) {
    checkWebhookOptions(options);
    this.manage = options.manage ?? true;
    this.routes = new Routes(runtime, options);
    runtime.shutdown.on('http', async () => {
      this.closed = true;
      this.stop();
      await Promise.all([this.stopping, this.routes.drain(runtime.drainMs)]);
    });
  }

  /** Whether all that is routed can be answered: the endpoint listens with a certificate, or nothing needs it. */
  get serving(): boolean {
    return this.users === 0 || this.running?.isStarted === true;
  }

  /** Starts it if it is not running. */
  get endpoint(): Endpoint {
    if (this.running) return this.running;
    if (this.closed) throw closedError(this.runtime.name);
    const endpoint = (this.running = new Endpoint(this.runtime, this.options, this.routes, this.stopping));
    // Those who wait for it hear of the failure. The next to ask gets a new attempt.
    endpoint.started.catch(() => this.running === endpoint && this.stop());
    return endpoint;
  }

  /** Keeps the endpoint running until the returned function is called. */
  hold(): () => void {
    void this.endpoint;
    this.users++;
    let held = true;
    return () => {
      if (held && --this.users === 0) this.stop();
      held = false;
    };
  }

  /** Serves POST at `path` until the returned function is called. `timeoutMs` is for a request that names none. */
  route(path: string, handler: RouteHandler, timeoutMs?: number): () => void {
    const remove = this.routes.add(path, handler, timeoutMs);
    const release = this.hold();
    return () => {
      remove();
      release();
    };
  }

  /** Resolves when the endpoint listens with a certificate. */
  async started(): Promise<void> {
    await this.endpoint.started;
  }

  async clientConfig(path: string): Promise<ClientConfig> {
    const { endpoint } = this;
    return clientConfigFor(await endpoint.address(), path, (await endpoint.certificates()).caBundle);
  }

  /**
   * Calls `write` now, and whenever the CA bundle changes, until `signal` aborts. Only the first call's failure
   * rejects. The serving certificate moves to a new authority only after every such `write` has resolved.
   */
  async publish(path: string, write: (config: ClientConfig) => Promise<void>, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    signal.addEventListener('abort', this.hold(), { once: true });
    const { endpoint } = this;
    const address = await endpoint.address();
    await (await endpoint.certificates()).publish(bundle => write(clientConfigFor(address, path, bundle)), signal);
  }

  private stop(): void {
    this.stopping = Promise.all([this.stopping, this.running?.stop()]).catch(this.runtime.report);
    this.running = undefined;
  }
}
