import { finalizerName, isStateOf, stateKey } from '../../resources/bookkeeping.js';
import type { KubeObject } from '../../resources/object.js';
import type { MetadataPatch } from '../engine/turn.js';
import { isWholeFinalizer } from '../options.js';

/** What one action leaves on objects, under its name and its earlier ones, and the patches that change that. */
export class Marks {
  readonly finalizer: string;
  readonly stateKey: string;
  /** Every finalizer that it takes for its own. */
  readonly finalizers: readonly string[];
  private readonly stateKeys: string[];

  constructor(operator: string, name: string, formerly: readonly string[] = [], finalizer?: string) {
    const whole = (action: string): string => (isWholeFinalizer(action) ? action : finalizerName(operator, action));
    const names = [name, ...formerly];
    this.finalizer = finalizer ?? whole(name);
    this.stateKey = stateKey(operator, name);
    this.finalizers = [...new Set([this.finalizer, ...names.map(whole)])];
    this.stateKeys = names.filter(action => !isWholeFinalizer(action)).map(action => stateKey(operator, action));
  }

  hasFinalizer({ metadata }: KubeObject): boolean {
    return metadata.finalizers?.some(finalizer => this.finalizers.includes(finalizer)) ?? false;
  }

  state(object: KubeObject): string | undefined {
    const key = this.keysOn(object)[0];
    return key && object.metadata.annotations?.[key];
  }

  any(object: KubeObject): boolean {
    return this.hasFinalizer(object) || this.state(object) !== undefined;
  }

  /** Brings a held object's marks into order: the finalizer on or off, and nothing under an earlier name. */
  toHold(object: KubeObject, wants: { finalizer: boolean; state: boolean }): MetadataPatch | undefined {
    const ours = object.metadata.finalizers?.filter(finalizer => this.finalizers.includes(finalizer)) ?? [];
    const inOrder = wants.finalizer ? ours.length === 1 && ours[0] === this.finalizer : ours.length === 0;
    const stale = this.keysOn(object).filter(key => !wants.state || key !== this.stateKey);
    if (inOrder && stale.length === 0) return undefined;

    const patch: MetadataPatch = {};
    if (!inOrder) patch.finalizers = [...this.othersOn(object), ...(wants.finalizer ? [this.finalizer] : [])];
    if (stale.length > 0) {
      patch.annotations = removalOf(stale);
      if (wants.state) patch.annotations[this.stateKey] = this.state(object)!;
    }
    return patch;
  }

  toRemove(object: KubeObject): MetadataPatch | undefined {
    return this.toHold(object, { finalizer: false, state: false });
  }

  private othersOn({ metadata }: KubeObject): string[] {
    return metadata.finalizers?.filter(finalizer => !this.finalizers.includes(finalizer)) ?? [];
  }

  private keysOn(object: KubeObject): string[] {
    const { annotations } = object.metadata;
    return annotations ? this.stateKeys.filter(key => isStateOf(object, annotations[key])) : [];
  }
}

export function removalOf(keys: string[]): Record<string, string | null> {
  return Object.fromEntries(keys.map(key => [key, null]));
}
