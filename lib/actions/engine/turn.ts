import { type MergePatch, reread, rewrite, rewriteStatus } from '../../client/rewrite.js';
import { authorNote } from '../../resources/author-version.js';
import { describeObject, isTerminating, type KubeObject } from '../../resources/object.js';
import type { ResourceType } from '../../resources/resource.js';
import type { Runtime } from '../../runtime/runtime.js';
import { RxkubeError } from '../../support/errors.js';
import { applyMergePatch, deepEqual, isRecord, type JsonRecord } from '../../support/json.js';
import { traced } from '../../telemetry/tracing.js';
import { Call, type CallInput } from '../handlers/call.js';
import type { HandlerContext } from '../handlers/context.js';
import type { ActionSettings } from '../options.js';
import type { Cause } from '../outcome.js';
import type { Entry } from './behaviour.js';

/** The finalizers and annotations to write. `null` removes an annotation. */
export interface MetadataPatch {
  finalizers?: string[];
  annotations?: Record<string, string | null>;
}

/** What a step can do to its object. Whatever it learns from the server goes into the entry. */
export class Turn {
  /** Whether the step failed in the user's handler, and not in a read or write of ours. */
  handlerFailed = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly settings: ActionSettings,
    private readonly entry: Entry,
    readonly cause: Cause,
    readonly attempt: number,
    /** Aborts when the term is lost or the action is stopped. */
    readonly signal: AbortSignal,
    private readonly mayAct: () => boolean,
  ) {}

  async call(
    handler: (context: HandlerContext<KubeObject>) => unknown,
    { previous, diff }: Pick<CallInput, 'previous' | 'diff'> = {},
  ): Promise<{ value: unknown; call: Call }> {
    const { entry, settings, cause, attempt } = this;
    // The step may have awaited something since its turn began.
    if (!this.mayAct()) throw new Interrupted();
    const { object } = entry;
    const onWrite = (written: KubeObject, fields: unknown): void => this.noteHandlerWrite(written, fields);
    const call = new Call(this.runtime, settings.name, { previous, diff, object, attempt, onWrite });
    entry.seen = object;
    entry.call = call;
    const attributes = (): Record<string, string | number | undefined> => ({
      'rxkube.action': settings.name,
      'rxkube.cause': cause,
      'rxkube.attempt': attempt,
      'k8s.object.kind': object.kind,
      'k8s.object.name': object.metadata.name,
      'k8s.namespace.name': object.metadata.namespace,
    });
    try {
      const value = await traced(`${settings.name} ${cause}`, attributes, () => call.run(handler, settings.timeoutMs));
      return { value, call };
    } catch (error) {
      this.handlerFailed = true;
      throw error;
    }
  }

  async refresh(): Promise<void> {
    const { informer, object } = this.entry;
    this.take(await reread(this.runtime.api, informer.type, object, this.signal));
  }

  async writeMetadata(patchFor: (current: KubeObject) => MetadataPatch | undefined): Promise<void> {
    const { name, api } = this.runtime;
    let metadata: MetadataPatch | undefined;
    const written = await this.write(
      request => rewrite(api, request),
      current => {
        metadata = patchFor(current);
        const note = metadata && authorNote(current, name, this.entry.informer.versions);
        return (
          metadata && {
            metadata: note ? { ...metadata, annotations: { ...metadata.annotations, ...note } } : { ...metadata },
          }
        );
      },
    );
    if (!written || !metadata) return;
    const { before, after } = written;
    if (after.metadata.resourceVersion !== before.metadata.resourceVersion) return;
    // The write that removes the last finalizer deletes the object, and is answered with no new version.
    if (isTerminating(before) && metadata.finalizers?.length === 0) return this.take(undefined);
    throw undone(before);
  }

  /** Writes only if the object is still as the step saw it, and resolves with whether it was. */
  async writeMetadataIfUnchanged(judged: KubeObject, patch: MetadataPatch): Promise<boolean> {
    let unchanged = false;
    await this.writeMetadata(({ metadata }) => {
      unchanged = metadata.resourceVersion === judged.metadata.resourceVersion;
      return unchanged ? patch : undefined;
    });
    return unchanged;
  }

  async writeStatus(status: object): Promise<void> {
    const { entry, runtime } = this;
    const { api, discovery, name } = runtime;
    const wire = asJson(status);
    const changes = (current: KubeObject): boolean => {
      const present = (current as { status?: unknown }).status ?? {};
      return !wire || !deepEqual(applyMergePatch(present, wire), present);
    };
    if (!changes(entry.object)) return;
    // The status subresource ignores annotations, so the note needs a write of its own.
    const unnoted = (current: KubeObject): boolean => authorNote(current, name, entry.informer.versions) !== undefined;
    if (unnoted(entry.object)) await this.writeMetadata(current => (unnoted(current) ? {} : undefined));
    // At another version than it was written for, a field that the schema lacks must fail rather than vanish.
    const query = this.storageType() === entry.informer.type ? undefined : { fieldValidation: 'Strict' };
    const { seen } = entry;
    const written = await this.write(
      request => rewriteStatus(api, discovery, { query, ...request }),
      current => (changes(current) ? { status } : undefined),
    );
    if (!seen) return;
    const alone = written?.before.metadata.resourceVersion === seen.metadata.resourceVersion;
    const latest = written?.after.metadata.resourceVersion === entry.object.metadata.resourceVersion;
    entry.seen = alone && latest ? entry.object : (applyMergePatch(seen, { status: wire ?? {} }) as KubeObject);
  }

  private async write(
    send: (request: Parameters<typeof rewrite>[1]) => ReturnType<typeof rewrite>,
    patchFor: (current: KubeObject) => MergePatch | undefined,
  ): ReturnType<typeof rewrite> {
    const { entry, signal } = this;
    if (entry.standing === 'gone') return undefined;
    const type = this.storageType();
    const written = await send({ type, object: entry.object, patchFor, signal });
    if (!written || type === entry.informer.type) this.take(written?.after);
    else if (written.after !== entry.object) await this.refresh();
    return written;
  }

  /** A write through an older version would drop the fields that it lacks. */
  private storageType(): ResourceType {
    const { type, versions } = this.entry.informer;
    return versions.storage === type.version ? type : { ...type, version: versions.storage };
  }

  private take(raw: KubeObject | undefined): void {
    if (raw) this.entry.adopt(raw);
    else this.entry.standing = 'gone';
  }

  /** What the handler set itself is no news to it. Whatever else the answer shows still is. */
  private noteHandlerWrite(written: KubeObject, fields: unknown): void {
    const { entry } = this;
    if (written.metadata?.uid !== entry.uid || written.apiVersion !== entry.object.apiVersion) return;
    entry.adopt(written);
    const wire = isRecord(fields) && asJson(fields);
    if (wire && entry.seen) entry.seen = applyMergePatch(entry.seen, wire) as KubeObject;
  }
}

/** The step stopped for a reason that is no failure of it. */
export class Interrupted extends Error {}

export function goneError(object: KubeObject): RxkubeError {
  return new RxkubeError('gone', `${describeObject(object)} is gone`, 'There is nothing more to do for it.');
}

/** Unreported, the same write would be planned again at once, for ever. */
function undone(object: KubeObject): RxkubeError {
  return new RxkubeError(
    'write-undone',
    `The finalizer or state that was written to ${describeObject(object)} was not stored`,
    'Find the mutating webhook or policy that reverts it, and exempt this operator.',
  );
}

/** As the server will read it. `undefined` if it holds a bigint, which our copy of the object cannot be compared with. */
function asJson(value: object): JsonRecord | undefined {
  try {
    return JSON.parse(JSON.stringify(value)) as JsonRecord;
  } catch {
    return undefined;
  }
}
