import { setMaxListeners } from 'node:events';

/** A controller for many listeners that also aborts with `parent`. Abort it when done, so the parent lets go. */
export function childController(parent?: AbortSignal): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  if (parent?.aborted) controller.abort(parent.reason);
  else if (parent) {
    const follow = (): void => controller.abort(parent.reason);
    parent.addEventListener('abort', follow);
    controller.signal.addEventListener('abort', () => parent.removeEventListener('abort', follow));
  }
  return controller;
}
