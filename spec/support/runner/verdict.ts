import { stripVTControlCharacters } from 'node:util';

export interface Verdict {
  readonly passed: number;
  readonly failed: number;
  readonly skipped: number;
  /** Why the file failed, if it did. */
  readonly problem?: string;
}

interface Ending {
  readonly output: string;
  readonly status: number | string;
  /** The last step that the file announced. */
  readonly step: string;
  readonly hung: boolean;
}

const SUMMARY = /^ {2}Total: +(\d+)\n {2}Passed: +(\d+)\n {2}Skipped: +(\d+)$/gm;

/** uvu exits 0 after several kinds of failure, so a file passes only if its counts agree with its exit status. */
export function judge({ output, status, step, hung }: Ending): Verdict {
  const summary = [...stripVTControlCharacters(output).matchAll(SUMMARY)].at(-1);
  const [total = 0, passed = 0, skipped = 0] = summary?.slice(1).map(Number) ?? [];
  const failure = (problem: string): Verdict => ({ passed, failed: Math.max(1, total - passed), skipped, problem });

  if (hung) return failure(`hung in "${step}" and was killed`);
  if (!summary) return failure(`ended with ${status} in "${step}", before its tests had finished`);
  if (total === 0) return failure('ran no test; is test.run() missing?');
  if (passed < total) return failure(`${total - passed} of ${total} did not pass`);
  if (status !== 0) return failure(`passed its tests, but ended with ${status}`);
  return { passed, failed: 0, skipped };
}
