import type { ControlPlane } from 'rxkube/testing';
import type { KeyPair } from '../certificates.js';

export const DEFAULT_TIMEOUT_MS = Number(process.env.RXKUBE_TEST_TIMEOUT_MS) || 60_000;
/** How long a file may take to exit after its last test, and to notice a timeout by itself. */
export const GRACE_MS = Number(process.env.RXKUBE_TEST_GRACE_MS) || 10_000;

export interface ClusterDetails extends Pick<
  ControlPlane,
  'url' | 'ca' | 'token' | 'kubeconfigPath' | 'directory' | 'binaries' | 'controllerManager'
> {
  readonly clientAuthority: KeyPair;
}

export type Question = { type: 'cluster' } | { type: 'restart'; downMs?: number };

/** What a test file's process sends to the runner. */
export type Message = { type: 'step'; name: string; timeoutMs: number } | (Question & { id: number });

export interface Answer {
  readonly id: number;
  readonly value?: unknown;
  readonly error?: string;
}
