// The library's own writes to the object that an action holds. Each is made from the server's copy, and is conditional
// on its resourceVersion. The reply goes into the object's state, so the next step need not wait for the watch.
import { hasStatus } from '../client/errors.js';
import { type MergePatch, reread, type Rewrite, rewrite, rewriteStatus, type Rewritten } from '../client/rewrite.js';
import { authorNote } from '../resources/author-version.js';
import { describeObject, isOlder, isTerminating, type KubeObject } from '../resources/object.js';
import type { ResourceType } from '../resources/resource.js';
import { RxkubeError } from '../support/errors.js';
import { applyMergePatch, deepEqual, isRecord, type JsonRecord, toPlain, withoutKeys } from '../support/json.js';
import { subscriptionOf } from '../watch/subscription.js';
import type { ActionContext } from './action-context.js';
import { type Entry, hasSameContent } from './entry.js';
import type { MetadataPatch } from './finalizer.js';
import type { WriteSignature } from './loop-guard.js';
import { isSameVersion } from './object-state.js';

type PatchFor<Patch> = (current: KubeObject) => Patch | undefined;

export class Writer {
  /** One for each write of this pass that changed something. */
  readonly writes: WriteSignature[] = [];
  /** The handler has changed the object through its client. */
  handlerWrote = false;

  constructor(
    private readonly context: ActionContext,
    private readonly entry: Entry,
    /** Aborts when the Lease is lost or the action is stopped. */
    readonly signal: AbortSignal,
  ) {}

  /** Reads the object again. Resolves with it as the server sent it, or with `undefined` if it is gone. */
  async refresh(): Promise<KubeObject | undefined> {
    const { entry, context } = this;
    const known = entry.state.stored;
    const raw = await reread(context.runtime.api, entry.informer.type, known, this.signal);
    if (!raw) entry.apply({ type: 'vanished' });
    // A reply is the truth whatever its version, unless the watch has brought something meanwhile.
    else if (entry.state.stored === known || isOlder(entry.state.stored, raw)) {
      entry.observe(entry.prepare(raw), context.inputs.plain);
    }
    return raw;
  }

  /** Resolves with false if the annotations did not fit, in which case the rest of the patch was written without them. */
  async writeMetadata(patchFor: PatchFor<MetadataPatch>, signature?: string): Promise<boolean> {
    const noted: PatchFor<MetadataPatch> = current => {
      const patch = patchFor(current);
      const note = patch && authorNote(current, this.context.runtime.name, this.entry.informer.versions);
      return note ? { ...patch, annotations: { ...patch.annotations, ...note } } : patch;
    };
    try {
      await this.sendMetadata(noted, signature);
      return true;
    } catch (error) {
      if (!hasStatus(error, 422) || !/metadata\.annotations: Too long/.test(error.message)) throw error;
      this.context.reportOnce(annotationsFull(this.entry.state.stored));
      await this.sendMetadata(current => withoutAdditions(patchFor(current)), signature);
      return false;
    }
  }

  /** Writes only if the object is still as it was judged, and resolves with whether it was. */
  async writeMetadataIfUnchanged(judged: KubeObject, patch: MetadataPatch): Promise<boolean> {
    let unchanged = false;
    await this.writeMetadata(current => {
      unchanged = isSameVersion(current, judged);
      return unchanged ? patch : undefined;
    });
    return unchanged;
  }

  /** @param from the state to start from, if the cached one has been trimmed */
  async writeStatus(patchFor: PatchFor<JsonRecord>, from?: KubeObject): Promise<Rewritten | undefined> {
    const { entry } = this;
    const { api, discovery, name } = this.context.runtime;
    const start = from ?? entry.state.stored;
    const first = patchFor(start);
    if (!first) return undefined;
    // The status subresource ignores annotations, so the note of the author's version needs a write of its own.
    const unnoted = (current: KubeObject): boolean => authorNote(current, name, entry.informer.versions) !== undefined;
    if (unnoted(entry.state.stored)) await this.writeMetadata(current => (unnoted(current) ? {} : undefined));
    // At another version than it was written for, a field that the schema lacks must fail rather than vanish.
    const query = this.writesAtWatchedVersion ? undefined : { fieldValidation: 'Strict' };
    let status: JsonRecord | undefined;
    return this.write(
      request => rewriteStatus(api, discovery, { query, ...request, object: from ?? request.object }),
      current => (status = current === start ? first : patchFor(current)) && { status },
      () => ({ fields: { status }, signature: status }),
    );
  }

  get writesAtWatchedVersion(): boolean {
    const { type, versions } = this.entry.informer;
    return versions.storage === type.version;
  }

  /** Records what the handler wrote through its client as seen, so that it does not trigger another call. */
  noteHandlerWrite(raw: KubeObject, body: unknown): void {
    const { entry } = this;
    const known = entry.state.stored;
    if (raw.metadata?.uid !== entry.uid || raw.apiVersion !== known.apiVersion) return void this.writes.push(undefined);
    const prepared = entry.prepare(raw);
    const { seen = known } = entry.history;
    const fields = isRecord(body) ? (toPlain(body) as JsonRecord) : undefined;
    const expected = applyMergePatch(seen, fields ?? {}) as KubeObject;
    const changed = fields ? !entry.history.isAlike(expected, seen) : !isSameVersion(raw, seen);
    if (changed) this.writes.push(fields);
    this.handlerWrote ||= changed;
    const before = entry.history.isAlike(expected, prepared.stored) ? seen : undefined;
    entry.noteWrite(prepared, this.context.inputs.plain, { before, fields, byHandler: true }, isOlder(known, raw));
  }

  private async sendMetadata(patchFor: PatchFor<MetadataPatch>, signature: string | undefined): Promise<void> {
    let patch: MetadataPatch | undefined;
    const written = await this.write(
      request => rewrite(this.context.runtime.api, request),
      current => (patch = patchFor(current)) && { metadata: { ...patch } },
      () => ({ signature: signature ?? patch }),
    );
    if (!written || !patch) return;
    const { before, after } = written;
    // The write that removes the last finalizer deletes the object, and is answered with no new version.
    if (isSameVersion(before, after) && isTerminating(before) && patch.finalizers?.length === 0) {
      this.entry.apply({ type: 'vanished' });
    } else if (!isReflected(patch, before, after)) throw undone(before);
  }

  /** @param describe the patch that was sent. Without `fields` it was bookkeeping. */
  private write(
    send: (request: Rewrite) => Promise<Rewritten | undefined>,
    patchFor: PatchFor<MergePatch>,
    describe: () => { fields?: JsonRecord; signature: WriteSignature },
  ): Promise<Rewritten | undefined> {
    const { entry, signal } = this;
    return this.context.siblings.inTurn(entry.uid, async () => {
      const { status, stored: known, link } = entry.state;
      if (status.type === 'gone') return undefined;
      if (subscriptionOf(link.branch).spec.readOnly) throw readOnly(known);
      const written = await send({ type: this.storageType(), object: known, patchFor, signal });
      if (!written) return void entry.apply({ type: 'vanished' });
      if (written.after === known) return written;
      const raw = this.writesAtWatchedVersion ? written.after : await this.refresh();
      const effective = !isSameVersion(written.before, written.after);
      if (raw) this.take(known, written, raw, effective ? describe() : undefined);
      return written;
    });
  }

  private take(
    known: KubeObject,
    written: Rewritten,
    raw: KubeObject,
    sent?: { fields?: JsonRecord; signature: WriteSignature },
  ): void {
    const { entry, context } = this;
    const latest = entry.state.stored;
    const reply = raw === written.after ? written.reply : undefined;
    const prepared = isSameVersion(raw, latest) ? { stored: latest, decoded: true } : entry.prepare(raw, reply);
    const before =
      sent && isSameVersion(raw, written.after) ? this.soleChange(known, written, prepared.stored) : undefined;
    const newest = latest === known || isOlder(latest, raw);
    if (sent) {
      this.writes.push(sent.signature);
      entry.noteWrite(prepared, context.inputs.plain, { before, fields: sent.fields }, newest);
    } else if (newest) entry.observe(prepared, context.inputs.plain);
    if (!before || sent?.fields) return;

    // The other actions on this object are about to write too, and would otherwise all meet a conflict.
    for (const { sibling, entry: other } of context.siblings.othersOf(entry)) {
      const { stored } = other.state;
      if (!isSameVersion(stored, before) || stored.apiVersion !== raw.apiVersion) continue;
      const theirs = other.informer === entry.informer ? prepared : other.prepare(raw);
      other.noteWrite(theirs, sibling.inputs.plain, { before: stored });
    }
  }

  /** The state before the write, unless a webhook has added more than annotations, which handlers must hear of. */
  private soleChange(known: KubeObject, written: Rewritten, after: KubeObject): KubeObject | undefined {
    const conflicted = !isSameVersion(written.before, known);
    if (conflicted && !this.writesAtWatchedVersion) return undefined;
    const before = conflicted ? this.entry.prepare(written.before).stored : known;
    if (hasSameContent(before, after) && deepEqual(before.metadata.labels, after.metadata.labels)) return before;
    this.writes.push('mutated by a webhook');
    return undefined;
  }

  /** A write through an older version would drop the fields that it lacks. */
  private storageType(): ResourceType {
    const { type, versions } = this.entry.informer;
    return this.writesAtWatchedVersion ? type : { ...type, version: versions.storage };
  }
}

function withoutAdditions(patch: MetadataPatch | undefined): MetadataPatch | undefined {
  const annotations = withoutKeys(patch?.annotations, key => patch?.annotations?.[key] !== null) as Record<
    string,
    null
  >;
  return patch?.finalizers || Object.keys(annotations).length > 0 ? { ...patch, annotations } : undefined;
}

/** Whether the reply shows the finalizers and annotations that the patch added or removed. */
function isReflected({ finalizers, annotations }: MetadataPatch, before: KubeObject, after: KubeObject): boolean {
  const had = before.metadata.finalizers ?? [];
  const has = after.metadata.finalizers ?? [];
  for (const key in annotations) if ((after.metadata.annotations?.[key] ?? null) !== annotations[key]) return false;
  return (
    !finalizers ||
    (finalizers.every(name => had.includes(name) || has.includes(name)) &&
      had.every(name => finalizers.includes(name) || !has.includes(name)))
  );
}

function undone(object: KubeObject): RxkubeError {
  return new RxkubeError(
    'write-undone',
    `The finalizer or state that was written to ${describeObject(object)} was not stored`,
    'Find the mutating webhook or policy that reverts it, and exempt this operator.',
  );
}

function annotationsFull(object: KubeObject): RxkubeError {
  return new RxkubeError(
    'annotations-full',
    `The annotations of ${describeObject(object)} leave no room for the operator's state, which is kept in memory only`,
    'Its handlers may be repeated after a restart. Shorten its annotations, which may total 256 kB.',
  );
}

function readOnly(object: KubeObject): RxkubeError {
  return new RxkubeError(
    'read-only-watch',
    `The action has to write to ${describeObject(object)}, but its watch has readOnly: true`,
    'Remove that option from the watch, or use an action that stores nothing.',
  );
}
