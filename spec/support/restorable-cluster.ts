import { cpSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { prepareApiServer } from '../../lib/testing/control-plane/api-server.js';
import { locateBinaries } from '../../lib/testing/control-plane/binaries.js';
import { type Daemon, startDaemon } from '../../lib/testing/control-plane/daemon.js';
import { etcdFlags, etcdIsReady } from '../../lib/testing/control-plane/etcd.js';
import { freePort } from '../../lib/testing/control-plane/free-port.js';
import { renderKubeconfig } from '../../lib/testing/control-plane/kubeconfig.js';
import { startReaper } from '../../lib/testing/control-plane/reaper.js';
import { createApi } from './api.js';
import type { Identity } from './cluster.js';
import { uniqueName } from './unique-name.js';

const START_MS = 120_000;

/** A control plane whose etcd can be backed up and restored. It fits `startProxy`. The caller must `stop()` it. */
export async function startRestorableCluster() {
  const binaries = await locateBinaries({});
  const directory = mkdtempSync(join(tmpdir(), 'rxkube-'));
  const reaper = startReaper(directory);
  const [etcdUrl, peerUrl] = [`http://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`];
  const setup = await prepareApiServer({ directory, port: await freePort(), etcdUrl, clientCa: undefined });
  const [data, backup] = [join(directory, 'etcd'), join(directory, 'backup')];
  const daemons: Daemon[] = [];

  async function start() {
    daemons.push(startDaemon(binaries.etcd, etcdFlags(directory, etcdUrl, peerUrl), directory, reaper));
    await daemons[0]!.ready(etcdIsReady, START_MS);
    await startApiServer();
  }
  async function startApiServer() {
    daemons.push(startDaemon(binaries.apiServer, setup.flags, directory, reaper));
    await daemons[1]!.ready(setup.isReady, START_MS);
  }
  const kill = () => Promise.all(daemons.splice(0).map(daemon => daemon.kill()));
  const stop = () => kill().then(() => reaper.reap());

  function kubeConfigFor({ server = setup.url, token = setup.token, user = { token } }: Identity = {}) {
    const kubeconfigPath = join(directory, uniqueName('kubeconfig'));
    writeFileSync(kubeconfigPath, renderKubeconfig({ server, ca, user }));
    const kubeConfig = new KubeConfig();
    kubeConfig.loadFromFile(kubeconfigPath);
    return { kubeConfig, kubeconfigPath };
  }

  await start().catch(async error => {
    await stop();
    throw error;
  });
  const details = { url: setup.url, token: setup.token, ca: await setup.readCa(), directory, binaries };
  const { ca } = details;
  return {
    ...details,
    ...kubeConfigFor(),
    api: createApi(details),
    kubeConfigFor,
    stop,
    /** Restarts the API server alone. */
    async restart() {
      await daemons.pop()!.kill();
      await startApiServer();
    },
    /** Copies etcd's files while it runs. The database is copied before the log, from which etcd repairs it. */
    backUp() {
      rmSync(backup, { recursive: true, force: true });
      for (const part of ['member/snap', 'member/wal'])
        cpSync(join(data, part), join(backup, part), { recursive: true });
    },
    /** Restarts etcd on the backup, and the API server with it. Revisions go back to what they were. */
    async restore() {
      await kill();
      rmSync(data, { recursive: true });
      cpSync(backup, data, { recursive: true });
      await start();
    },
  };
}
