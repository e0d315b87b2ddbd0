import { describeObject, isTerminating, type KubeObject } from '../../resources/object.js';
import type { Runtime } from '../../runtime/runtime.js';
import { quote, RxkubeError } from '../../support/errors.js';

// Long enough for a debounceTime or a delay that is meant well.
const PATIENCE_MS = 3000;

/** Reports an object that waits on an action's finalizer while the news of its deletion does not reach the action. */
export class HiddenDeletions {
  private readonly timers = new Map<string, NodeJS.Timeout>();

  constructor(
    private readonly runtime: Runtime,
    private readonly action: string,
    private readonly blocks: (object: KubeObject) => boolean,
    private readonly known: (uid: string) => KubeObject | undefined,
  ) {}

  /** Call it with each state that the watch has seen, after the action has had its chance. */
  check(object: KubeObject, present: boolean): void {
    const { uid } = object.metadata;
    if (present && this.isHidden(object)) {
      if (!this.timers.has(uid))
        this.timers.set(
          uid,
          setTimeout(() => this.report(object), PATIENCE_MS),
        );
    } else if (this.timers.size > 0) {
      clearTimeout(this.timers.get(uid));
      this.timers.delete(uid);
    }
  }

  stop(): void {
    for (const timer of this.timers.values()) clearTimeout(timer);
    this.timers.clear();
  }

  private isHidden(object: KubeObject): boolean {
    if (!isTerminating(object) || !this.blocks(object)) return false;
    const known = this.known(object.metadata.uid);
    return !known || !isTerminating(known);
  }

  private report(object: KubeObject): void {
    if (!this.isHidden(object)) return;
    this.runtime.report(
      new RxkubeError(
        'hidden-deletion',
        `${describeObject(object)} is stuck terminating on the finalizer of ${quote(this.action)}, because its events ` +
          "do not reach that action: an RxJS operator such as RxJS's own filter hides them, or a predicate throws",
        "Select with rxkube's filter or when, which let a deletion through.",
      ),
    );
  }
}
