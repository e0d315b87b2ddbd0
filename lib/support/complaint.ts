import { messageOf } from './errors.js';

/** Reports the faults of something that is tried again and again, but not the same one twice in a row. */
export class Complaint {
  private last?: string;

  constructor(private readonly report: (error: unknown) => void) {}

  readonly raise = (error: unknown): void => {
    const message = messageOf(error);
    if (message !== this.last) this.report(error);
    this.last = message;
  };

  /** It has worked, so any fault is news again. */
  withdraw(): void {
    this.last = undefined;
  }
}
