import { createHash } from 'node:crypto';
import { hostname } from 'node:os';
import { hasStatus } from '../../client/errors.js';
import { requestIfPresent } from '../../client/rewrite.js';
import { Event } from '../../resources/built-in.js';
import type { KubeObject } from '../../resources/object.js';
import type { Runtime } from '../../runtime/runtime.js';

/** Options of a handler's `event`. */
export interface EventOptions {
  /** Default `Normal`. */
  type?: 'Normal' | 'Warning';
}

const REMEMBERED_COUNTS = 4096;
const MAX_MESSAGE = 1024;

/** Records Kubernetes Events. A repeat raises the count of the first, so a retrying handler cannot flood etcd. */
export class EventRecorder {
  private readonly counts = new Map<string, number>();

  constructor(private readonly runtime: Runtime) {}

  /** It never rejects: a missing Event is no reason to run a handler again. */
  async record(
    object: KubeObject,
    reason: string,
    message: string,
    { type = 'Normal' }: EventOptions = {},
  ): Promise<void> {
    try {
      await this.write(object, { type, reason, message: message.slice(0, MAX_MESSAGE) });
    } catch (error) {
      this.runtime.report(error);
    }
  }

  private async write({ apiVersion, kind, metadata }: KubeObject, content: object): Promise<void> {
    const { api, name: operator } = this.runtime;
    const { name: objectName, namespace, uid } = metadata;
    const hash = createHash('sha256')
      .update(JSON.stringify([operator, uid, content]))
      .digest('hex')
      .slice(0, 16);
    const name = `${
      objectName
        .toLowerCase()
        .replace(/[^a-z0-9]+/g, '-')
        .slice(0, 200)
        .replace(/^-|-$/g, '') || 'object'
    }.${hash}`;
    const address = { type: Event.type, namespace: namespace ?? 'default', name };
    const now = new Date().toISOString();
    const repeat = (count: number): Promise<unknown> =>
      requestIfPresent(api, { ...address, verb: 'patch', body: { count, lastTimestamp: now } });

    const count = this.count(name);
    if (count > 1 && (await repeat(count))) return;
    const body = {
      metadata: { name },
      involvedObject: { apiVersion, kind, name: objectName, namespace, uid },
      ...content,
      count,
      firstTimestamp: now,
      lastTimestamp: now,
      source: { component: operator },
      reportingComponent: operator,
      reportingInstance: hostname(),
    };
    try {
      await api.request({ ...address, verb: 'create', body });
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
      await repeat(count > 1 ? count : this.count(name));
    }
  }

  private count(name: string): number {
    const count = (this.counts.get(name) ?? 0) + 1;
    this.counts.delete(name);
    this.counts.set(name, count);
    if (this.counts.size > REMEMBERED_COUNTS) this.counts.delete(this.counts.keys().next().value!);
    return count;
  }
}
