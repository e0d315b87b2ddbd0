import { merge } from 'rxjs';
import { build } from '../../block-creation/operator.js';
import type { Stage } from '../stage.js';

const database = (spec: object) => ({
  apiVersion: 'example.com/v1',
  kind: 'Database',
  metadata: { name: 'orders' },
  spec,
});

/** Keeps a bad Database from ever existing. */
export async function play(stage: Stage): Promise<void> {
  const { op, pipelines } = build({ ...stage.options, webhooks: { removeOnClose: true } });
  try {
    stage.say('The operator issues a certificate, registers its webhook, and proves that the API server calls it.');
    const failed = new Promise((_, reject) => merge(...pipelines).subscribe({ error: reject }));
    await Promise.race([failed, op.ready()]);

    stage.say('A Database that breaks two rules is denied, with both reasons, and is never stored.');
    await stage.show(['create', '-f', '-'], database({ sizeGb: 900, public: true, replicas: 2 }));
    await stage.show(['get', 'databases']);

    stage.say('One that is merely unwise gets in, with a warning.');
    await stage.show(['create', '-f', '-'], database({ sizeGb: 100, public: false, replicas: 1 }));
  } finally {
    await op.close();
  }
  await stage.kubectl(['delete', 'crd', 'databases.example.com']);
}
