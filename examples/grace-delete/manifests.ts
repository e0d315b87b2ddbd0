import { parseFlags } from './flags.js';
import { build } from './operator.js';

const [image, namespace, ...flags] = process.argv.slice(2);
if (!image || !namespace || namespace.startsWith('-') || image.startsWith('-')) {
  console.error('Usage: manifests.ts <image> <namespace> [flags of main.ts]');
  process.exitCode = 1;
} else {
  const args = ['--leader-elect', ...flags];
  const { op, rules } = build(...parseFlags(args));
  process.stdout.write(op.manifests({ image, namespace, rules, container: { args } }));
}
