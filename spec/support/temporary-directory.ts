import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { defer } from './suite.js';

/** An empty folder that is deleted after the current test. */
export function temporaryDirectory(): string {
  const directory = mkdtempSync(join(tmpdir(), 'rxkube-spec-'));
  defer(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}
