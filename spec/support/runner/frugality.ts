// The suite is bound by CPU time, and most of its processes live for seconds. The runtimes' defaults suit programs
// that live for days on cores of their own.
import { writeFileSync } from 'node:fs';
import { setFlagsFromString } from 'node:v8';

/**
 * Has V8 optimize only the hottest code, since the rest would not run long enough to repay it, and collect less often.
 * Call it once the modules are loaded: under other flags, Node cannot use the compiled form of its own.
 */
export function makeV8Frugal(): void {
  const isNode20 = process.versions.node.startsWith('20.');
  setFlagsFromString(isNode20 ? '--interrupt-budget=500000' : '--invocation-count-for-turbofan=20000');
  setFlagsFromString('--no-turbo-inlining --semi-space-growth-factor=16');
}

/** Sets what the processes that this one starts will inherit. */
export function makeChildrenFrugal({ shareCores }: { shareCores: boolean }): void {
  // Tests reach only loopback, and Node would take a tenth of a second to read these at each start.
  delete process.env.NODE_EXTRA_CA_CERTS;

  // Go collects garbage less often, and does not give back the memory and stacks that it will soon need again.
  process.env.GOGC ??= '400';
  process.env.GODEBUG ??= 'gcshrinkstackoff=1,madvdontneed=0';
  // Where programs share the cores anyway, Go's threads only cost time in handing work to each other.
  if (shareCores) process.env.GOMAXPROCS ??= '1';

  try {
    // A busy Go program wakes every 20 µs to check on its threads. This lets Linux put a timer off by a millisecond.
    writeFileSync('/proc/self/timerslack_ns', '1000000');
  } catch {
    // Other systems have no such setting.
  }
}
