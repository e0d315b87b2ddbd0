// Runs database.ts, compiled against the installed package, as a process of its own, and uses it through kubectl.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { waitFor } from 'rxkube/testing';

const PATIENCE = { timeoutMs: 60_000, intervalMs: 200 };

function deploymentOnHostNetwork(name) {
  const labels = { app: name };
  const template = { metadata: { labels }, spec: { hostNetwork: true, containers: [{ name, image: name }] } };
  const spec = { selector: { matchLabels: labels }, template };
  return { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name }, spec };
}

export async function checkDatabase({ kubectl, kubeconfigPath }) {
  const create = (object, ...flags) => kubectl('create', '-f', '-', ...flags, { input: JSON.stringify(object) });
  const patch = (target, body, ...flags) =>
    kubectl('patch', target, '--type=merge', '-p', JSON.stringify(body), ...flags);
  const get = async target => JSON.parse((await kubectl('get', target, '--ignore-not-found', '-o', 'json')) || 'null');
  const until = (target, accept = Boolean) => waitFor(() => get(target), accept, PATIENCE);
  const ready = database => database.status.conditions.find(({ type }) => type === 'Ready');

  await create(deploymentOnHostNetwork('old'));
  const env = { ...process.env, KUBECONFIG: kubeconfigPath };
  const operator = spawn(process.execPath, ['database.js'], { env, stdio: 'inherit' });
  const exited = once(operator, 'exit');
  try {
    await waitFor(
      () => create(deploymentOnHostNetwork('new'), '--dry-run=server').catch(String),
      answer => answer.includes('no host network'),
      PATIENCE,
    );
    // The policy is enforced only for new violations.
    await patch('deployment/old', { spec: { replicas: 2 } });

    const shop = { apiVersion: 'example.com/v1', kind: 'Database', metadata: { name: 'shop' }, spec: { replicas: 2 } };
    await waitFor(() => create(shop), Boolean, PATIENCE);
    const { metadata } = await until('database/shop', database => ready(database).reason === 'Starting');
    const children = await Promise.all(['secret/shop', 'statefulset/shop', 'poddisruptionbudget/shop'].map(get));
    for (const child of children) assert.equal(child.metadata.ownerReferences[0].uid, metadata.uid);

    await patch('database/shop', { spec: { replicas: 1 } });
    await until('statefulset/shop', ({ spec }) => spec.replicas === 1);
    await patch('statefulset/shop', { status: { replicas: 1, readyReplicas: 1 } }, '--subresource=status');
    await until('database/shop', database => ready(database).status === 'True');
    await until('poddisruptionbudget/shop', budget => budget === null);
    assert.equal((await get('secret/shop')).data.password, children[0].data.password);
  } finally {
    operator.kill('SIGTERM');
    await exited;
  }
  assert.equal(operator.exitCode, 0);
  console.log('The database operator applies, prunes, reports Ready and denies.');
}
