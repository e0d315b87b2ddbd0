/** The error that a promise rejects with. Fails if it resolves. */
export function rejection<Reason = Error>(promise: PromiseLike<unknown>): Promise<Reason> {
  return Promise.resolve(promise).then(
    () => Promise.reject(new Error('Expected a rejection, but the promise resolved.')),
    (reason: Reason) => reason,
  );
}
