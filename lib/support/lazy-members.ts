/**
 * Returns a function that gives an object members which are made only when read. They are own and enumerable, so they
 * survive `{ ...object }`, and shared, so all such objects have one shape.
 */
export function lazyMembers<Host extends object, Members>(getters: {
  [Key in keyof Members]: (host: Host) => Members[Key];
}): <T extends Host>(host: T) => T & Members {
  const descriptors = Object.entries<(host: Host) => unknown>(getters).map(([key, read]) => ({
    key,
    descriptor: {
      enumerable: true,
      get(this: Host): unknown {
        return read(this);
      },
    },
  }));
  return <T extends Host>(host: T) => {
    // Twice as fast as Object.defineProperties.
    for (const { key, descriptor } of descriptors) Object.defineProperty(host, key, descriptor);
    return host as T & Members;
  };
}
