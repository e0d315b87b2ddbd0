// The test file's end of the connection to the runner.
import type { Answer, Message, Question } from './protocol.js';

let lastId = 0;
let unanswered = 0;

/** Lets the runner end this process if the step blocks the event loop, where no timer of ours would fire. */
export function announceStep(name: string, timeoutMs: number): void {
  process.send?.({ type: 'step', name, timeoutMs } satisfies Message);
}

export function askRunner<T>(question: Question): Promise<T> {
  if (!process.send) throw new Error('This file needs the test runner: npm test -- <part of its path>');
  const id = ++lastId;
  return new Promise((resolve, reject) => {
    process.on('message', function onAnswer(answer: Answer) {
      if (answer.id !== id) return;
      process.off('message', onAnswer);
      if (--unanswered === 0) process.channel?.unref();
      if (answer.error === undefined) resolve(answer.value as T);
      else reject(new Error(answer.error));
    });
    unanswered++;
    process.channel?.ref();
    process.send?.({ ...question, id } satisfies Message);
  });
}
