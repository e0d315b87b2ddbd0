import { build, type Release, RELEASES } from './operator.js';

const release = process.argv[2] ?? 'during';
if (!Object.hasOwn(RELEASES, release)) throw new Error(`Name a release: ${Object.keys(RELEASES).join(', ')}.`);

const { op, pipelines } = build({}, release as Release);
await op.run(...pipelines);
