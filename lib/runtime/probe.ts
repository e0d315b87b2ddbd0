let probing = false;

/**
 * RxJS shows how a pipeline is wired only to a subscriber. While `subscribe` runs, which it must do synchronously,
 * the library's sources start nothing.
 */
export function probe(subscribe: () => void): void {
  probing = true;
  try {
    subscribe();
  } finally {
    probing = false;
  }
}

export function isProbing(): boolean {
  return probing;
}
