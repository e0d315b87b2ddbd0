import type { ControlPlane } from 'rxkube/testing';
import { startServing } from '../../../lib/testing/control-plane/control-plane.js';
import { createApi } from '../api.js';
import type { KeyPair } from '../certificates.js';
import { removeLeftovers } from './leftovers.js';
import type { ClusterDetails, Question } from './protocol.js';

/** Owns the control plane that a sequence of test files use, one after another. It starts when first asked for. */
export class Lane {
  #running?: { controlPlane: ControlPlane; clientAuthority: KeyPair };
  #queue: Promise<unknown> = Promise.resolve();

  /** One at a time, so that a restart left by a crashed file ends before the next file gets the cluster. */
  answer(question: Question): Promise<unknown> {
    const answer = this.#queue.then<unknown>(() =>
      question.type === 'cluster' ? this.#handOver() : this.#running?.controlPlane.restart(question),
    );
    this.#queue = answer.catch(() => undefined);
    return answer;
  }

  async close(): Promise<void> {
    await this.#queue;
    await this.#stop();
  }

  async #handOver(): Promise<ClusterDetails> {
    if (this.#running) {
      const isTidy = await removeLeftovers(createApi(this.#running.controlPlane)).catch((error: Error) => {
        console.log(`Replacing a control plane that could not be tidied. ${error.message}`);
        return false;
      });
      if (!isTidy) await this.#stop();
    }
    const { controlPlane, clientAuthority } = (this.#running ??= await start());
    const { url, ca, token, kubeconfigPath, directory, binaries, controllerManager } = controlPlane;
    return { url, ca, token, kubeconfigPath, directory, binaries, controllerManager, clientAuthority };
  }

  async #stop(): Promise<void> {
    await this.#running?.controlPlane.stop();
    this.#running = undefined;
  }
}

async function start() {
  const { createAuthority, issueApiServerCertificate } = await import('../certificates.js');
  const clientAuthority = await createAuthority();
  const controlPlane = await startServing(await issueApiServerCertificate(), { clientCa: clientAuthority.cert });
  return { controlPlane, clientAuthority };
}
