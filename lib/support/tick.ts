let tick = 0;
let advancing = false;

function advance(): void {
  advancing = false;
  tick++;
}

/** A number that stays the same throughout one synchronous run of code. */
export function currentTick(): number {
  if (!advancing) {
    advancing = true;
    // This runs for each event, and Node's queueMicrotask would make an AsyncResource each time.
    void Promise.resolve().then(advance);
  }
  return tick;
}
