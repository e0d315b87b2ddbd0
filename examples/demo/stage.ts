import type { OperatorOptions } from 'rxkube';

/** What a scene of the demo plays on. */
export interface Stage {
  /** For `createOperator`: the demo's cluster, and a quiet logger. */
  readonly options: Partial<OperatorOptions>;
  /** The scene's own namespace. */
  readonly namespace: string;
  /** Narrates a step. */
  say(text: string): void;
  /** Runs kubectl in the scene's namespace, and shows the command and its output. It resolves also when kubectl fails. */
  show(args: string[], input?: object): Promise<{ ok: boolean; output: string }>;
  /** Runs kubectl in the scene's namespace without showing it. It rejects when kubectl fails. */
  kubectl(args: string[], input?: object): Promise<string>;
}
