import { decodeObject } from '../../resources/decode.js';
import { describeObject, type KubeObject } from '../../resources/object.js';
import type { Runtime } from '../../runtime/runtime.js';
import { RxkubeError } from '../../support/errors.js';
import { deepFreeze } from '../../support/json.js';
import type { Entry, Step } from '../engine/behaviour.js';
import type { Holdings } from '../engine/holdings.js';
import type { Turn } from '../engine/turn.js';
import type { Handler } from '../handlers/context.js';
import type { ActionSettings } from '../options.js';
import {
  leavingText,
  type Progress,
  progressSince,
  progressSinceStored,
  readState,
  stateText,
  type StoredState,
} from '../state/stored-state.js';
import { type Input, Lifecycle, LifeMemory } from './lifecycle.js';

export type CauseHandlers = Partial<Record<LiveCause | 'delete' | 'exclude', Handler<KubeObject>>>;
type LiveCause = 'create' | 'update' | 'resume';

export class HandleMemory extends LifeMemory {
  /** This process has met the object since it began to act on it. */
  resumed = false;
  /** The whole of the state that the annotation `text` stands for. The annotation may hold only digests of it. */
  handled?: { text: string; object: KubeObject };
  /** The state of an `update` that was called but not recorded. It may have had its effect all the same. */
  attempted?: KubeObject;
  /** An unreadable annotation that has been reported. */
  reported?: string;
}

/** `handle`: a handler for each cause, found by comparing the object with the state stored on it. */
export class Handling extends Lifecycle<HandleMemory> {
  private readonly keepsState: boolean;

  constructor(
    runtime: Runtime,
    holdings: Holdings<Entry<HandleMemory>>,
    settings: ActionSettings,
    private readonly handlers: CauseHandlers,
  ) {
    const { create, update, resume, exclude, delete: cleanup } = handlers;
    const keepsState = Boolean(create ?? update ?? resume ?? exclude);
    super(runtime, holdings, settings, { cleanup, exclude, cleanupCause: 'delete', firstCause: 'create', keepsState });
    this.keepsState = keepsState;
  }

  protected blankMemory(): HandleMemory {
    return new HandleMemory();
  }

  override tookOver(entry: Entry<HandleMemory>): void {
    super.tookOver(entry);
    entry.memory.resumed = false;
  }

  protected work(entry: Entry<HandleMemory>): Step | undefined {
    if (!this.keepsState) return undefined;
    const { memory, initial } = entry;
    const { create, resume } = this.handlers;
    const progress = this.progress(entry);
    const resumeDue = resume && !memory.resumed && (progress || (initial && !create));
    if (resumeDue) return this.step(entry, 'resume', progress, false);
    if (!progress) return this.step(entry, 'create', undefined, true);
    if (progress.diff.length > 0) return this.step(entry, 'update', progress, true);
    const undone = memory.attempted && progressSince(memory.attempted, entry.object);
    if (undone?.diff.length) return this.step(entry, 'update', undone, true);
    return this.isRequeueDue(entry) ? this.step(entry, memory.requeue!.cause as LiveCause, progress, false) : undefined;
  }

  protected lastHandled(entry: Entry<HandleMemory>): Input {
    const { standing, lastSelected, object } = entry;
    if (standing === 'excluded' && lastSelected) return progressSince(lastSelected, object);
    const state = this.stored(entry);
    return this.progress(entry) ?? (state?.kept ? this.restore(entry, state) : {});
  }

  protected override async beginLeaving(entry: Entry<HandleMemory>, turn: Turn): Promise<boolean> {
    const state = this.stored(entry);
    if (state?.leaving) return true;
    const annotations = { [this.marks.stateKey]: leavingText(state, entry.object) };
    return (await turn.writeMetadataIfUnchanged(entry.object, { annotations })) && entry.standing === 'excluded';
  }

  private step(entry: Entry<HandleMemory>, cause: LiveCause, progress: Progress | undefined, records: boolean): Step {
    const handler = this.handlers[cause];
    return {
      cause,
      run: async turn => {
        const { object, memory } = entry;
        if (records && progress && progress.previous !== memory.attempted) memory.attempted = object;
        if (handler) await this.callAndStore(entry, turn, handler, progress ?? {});
        memory.resumed = true;
        // What is recorded is what the handler saw, so a change that came meanwhile is still an update.
        if (records) await this.record(entry, turn, handler ? entry.seen! : object);
        return handler && object;
      },
    };
  }

  private async record({ memory }: Entry<HandleMemory>, turn: Turn, object: KubeObject): Promise<void> {
    const key = this.marks.stateKey;
    const text = stateText(object, key);
    await turn.writeMetadata(({ metadata }) =>
      metadata.annotations?.[key] === text ? undefined : { annotations: { [key]: text } },
    );
    [memory.handled, memory.attempted] = [{ text, object }, undefined];
  }

  /** `undefined` for an object that has never been handled. */
  private progress(entry: Entry<HandleMemory>): Progress | undefined {
    const { object, memory } = entry;
    const text = this.marks.state(object);
    const state = text === memory.handled?.text ? undefined : this.stored(entry);
    let progress: Progress;
    if (state && !state.leaving) progress = this.restore(entry, state);
    else if (text !== undefined && text === memory.handled?.text)
      progress = progressSince(memory.handled.object, object);
    else return undefined;
    if (progress.diff.length === 0) memory.handled = { text: text!, object };
    return progress;
  }

  private restore({ object, informer }: Entry<HandleMemory>, state: StoredState): Progress {
    const { previous, diff } = progressSinceStored(state, object);
    if (diff.length === 0) return { previous: object, diff };
    return { previous: deepFreeze(decodeObject(informer.spec.resource, previous).object ?? previous), diff };
  }

  private stored({ object, memory }: Entry<HandleMemory>): StoredState | undefined {
    const text = this.marks.state(object);
    const reading = readState(text, object.metadata.uid);
    if (reading.type === 'unreadable' && memory.reported !== text) {
      memory.reported = text;
      this.runtime.report(
        new RxkubeError(
          'unreadable-state',
          `The annotation ${this.marks.stateKey} of ${describeObject(object)} cannot be read: ${reading.problem}`,
          'The object is handled as a new one, which replaces it. Leave that annotation to the operator.',
        ),
      );
    }
    return reading.type === 'stored' ? reading.state : undefined;
  }
}
