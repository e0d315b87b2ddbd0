import { isOlder, type KubeObject } from '../../resources/object.js';
import { groupResource, type ResourceType } from '../../resources/resource.js';

/** A change of a child, from the watch of its kind. */
export interface ChildEvent {
  readonly key: string;
  readonly child: KubeObject;
  /** It has been deleted, or has lost the label. */
  readonly gone: boolean;
  readonly backlog: boolean;
  /** Its version has not gone up, so etcd has been restored, and no version that we remember means anything. */
  readonly rewound: boolean;
}

/** A child with its address. */
export interface Child {
  readonly type: ResourceType;
  readonly object: KubeObject;
}

interface Known {
  readonly uid: string;
  /** The version that the handler was given. */
  readonly version: string;
  /** The note of the draft that this version is known to match. */
  readonly note?: string;
  /** The child as it was applied, if the watch caches it at another API version. */
  readonly unwatched?: KubeObject;
  /** The reply to our write, until the watch has caught up with it. */
  reply?: Child & { readonly at: number };
}

// A watch that is this far behind may never catch up, as when it is forbidden.
const REPLY_MS = 10_000;

/** What one action knows of one owner's children beyond the cache. It tells other writers' changes from its own. */
export class AppliedChildren {
  /** The owner was seen being deleted with the policy `Orphan`. */
  orphaned = false;
  /** A child is owned by label, so the owner needs the finalizer. */
  labelled = false;
  private readonly known = new Map<string, Known>();
  private pruned?: Set<string>;
  /** The uids of the children that have gone from the watch, perhaps only because a PUT has dropped our marks. */
  private lost?: Map<string, string>;
  private events?: Map<string, ChildEvent>;

  /** Whether a child has changed since the last call began, other than by that call. */
  get changed(): boolean {
    for (const { key, child, gone } of this.events?.values() ?? []) {
      const version = this.known.get(key)?.version;
      if (gone || version === undefined || isOlder(atVersion(version), child)) return true;
    }
    return false;
  }

  get replies(): Child[] {
    return [...this.known.keys()].flatMap(key => this.reply(key) ?? []);
  }

  begin(): void {
    this.events = undefined;
  }

  /** Returns whether the event may be news. Its reply may still be on its way, so that is decided after the call. */
  note(event: ChildEvent): boolean {
    const { key, child, gone } = event;
    if (event.rewound) this.known.delete(key);
    const known = this.known.get(key);
    if (known && !isOlder(child, atVersion(known.version))) {
      known.reply = undefined;
      if (gone) {
        this.known.delete(key);
        (this.lost ??= new Map()).set(key, known.uid);
      }
    }
    const { uid } = child.metadata;
    if (gone ? this.pruned?.delete(uid) : this.pruned?.has(uid)) return false;
    if (!gone && known?.version === child.metadata.resourceVersion) return false;
    (this.events ??= new Map()).set(key, event);
    return true;
  }

  /**
   * A child that is created and deleted while its watch is down is in no event and in no list. So after a list, each
   * child of that kind which the watch has never shown counts as gone. Returns whether there was one.
   */
  noteList(type: ResourceType, watches: { cached(type: ResourceType, child: KubeObject): unknown }): boolean {
    let isNews = false;
    for (const [key, { reply }] of this.known) {
      if (!reply || groupResource(reply.type) !== groupResource(type) || watches.cached(type, reply.object)) continue;
      isNews = this.note({ key, child: reply.object, gone: true, backlog: false, rewound: false }) || isNews;
    }
    return isNews;
  }

  reply(key: string): Child | undefined {
    const reply = this.known.get(key)?.reply;
    return reply && performance.now() - reply.at < REPLY_MS ? reply : undefined;
  }

  /** The cached state of the child at the API version that it was applied at, if that is known. */
  converted(key: string, { metadata }: KubeObject): KubeObject | undefined {
    const known = this.known.get(key);
    return known?.version === metadata.resourceVersion ? known.unwatched : undefined;
  }

  /** Whether this very version of the child is the result of applying the draft with this note. */
  matches(key: string, { metadata }: KubeObject, note: string): boolean {
    const known = this.known.get(key);
    return known?.version === metadata.resourceVersion && known.note === note;
  }

  /** Whether this very object was applied, whatever has been done to it since. */
  includes(key: string, { metadata: { uid } }: KubeObject): boolean {
    return this.known.get(key)?.uid === uid || this.lost?.get(key) === uid;
  }

  forgetLost(wanted: ReadonlySet<string> | undefined): void {
    for (const key of this.lost?.keys() ?? []) if (!wanted?.has(key)) this.lost!.delete(key);
  }

  remember(key: string, child: Child, note: string | undefined, cached: KubeObject | undefined): void {
    const { uid, resourceVersion } = child.object.metadata;
    const ahead = !cached || isOlder(cached, child.object);
    const reply = ahead
      ? {
          ...child,
          at: this.known.get(key)?.reply?.object === child.object ? this.known.get(key)!.reply!.at : performance.now(),
        }
      : undefined;
    const unwatched = cached && cached.apiVersion !== child.object.apiVersion ? child.object : undefined;
    this.known.set(key, { uid, version: resourceVersion, note, unwatched, reply });
    this.lost?.delete(key);
    this.pruned?.delete(uid);
  }

  /** The child is about to be deleted by us, which is no news. Returns a function that takes this back. */
  willPrune(key: string, { metadata: { uid } }: KubeObject): () => void {
    (this.pruned ??= new Set()).add(uid);
    this.known.delete(key);
    return () => void this.pruned?.delete(uid);
  }
}

function atVersion(resourceVersion: string): KubeObject {
  return { metadata: { resourceVersion } } as KubeObject;
}
