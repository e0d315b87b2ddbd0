import { RxkubeError } from 'rxkube';
import { parseFlags } from './flags.js';
import { build } from './operator.js';

try {
  const { op, pipelines } = build(...parseFlags(process.argv.slice(2)));
  await op.run(...pipelines);
} catch (error) {
  console.error(error instanceof RxkubeError ? error.message : error);
  process.exitCode = 1;
}
