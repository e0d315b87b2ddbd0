export const HAS_PROCESS_GROUPS = process.platform !== 'win32';

/** Kills a test file's process together with whatever it started and left running. */
export function killGroup(leader: number): void {
  try {
    process.kill(HAS_PROCESS_GROUPS ? -leader : leader, 'SIGKILL');
  } catch {
    // Nothing was left.
  }
}
