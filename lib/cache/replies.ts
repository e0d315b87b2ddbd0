// The server sends the result of each write twice: as the reply, and then on the watch. Equal text is an equal object,
// so the second copy need not be parsed, decoded and frozen, and only one stays in memory.
import type { KubeObject } from '../resources/object.js';

const OPENING = '{"type":"MODIFIED","object":';
/** An echo may never come, as when the write has taken the object out of the watch's selection. */
const MAX_CHARACTERS = 2 ** 18;

/** The recent replies to writes that the watch has not repeated yet, in their cached form. */
export class Replies {
  private readonly byText = new Map<string, KubeObject>();
  private characters = 0;

  add(reply: string, object: KubeObject): void {
    const text = reply.trimEnd();
    if (text.length > MAX_CHARACTERS || this.byText.has(text)) return;
    this.byText.set(text, object);
    this.characters += text.length;
    while (this.characters > MAX_CHARACTERS) this.remove(this.byText.keys().next().value!);
  }

  /** The object of a line of the watch, if the line repeats a reply. */
  take(line: string): KubeObject | undefined {
    if (this.characters === 0 || !line.startsWith(OPENING) || !line.endsWith('}')) return undefined;
    const text = line.slice(OPENING.length, -1);
    const object = this.byText.get(text);
    if (object) this.remove(text);
    return object;
  }

  clear(): void {
    this.byText.clear();
    this.characters = 0;
  }

  private remove(text: string): void {
    this.byText.delete(text);
    this.characters -= text.length;
  }
}
