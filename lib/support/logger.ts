import { createRequire } from 'node:module';

type LogMethod = (fields: object, message: string) => void;

/** The part of pino's interface that the library uses. `console` fits too. */
export interface Logger {
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
}

/** A logger whose methods also take a message alone. */
export type Log = Record<keyof Logger, ((message: string) => void) & ((fields: object, message?: string) => void)>;

/** JSON lines on stderr. pino is loaded with the first line, so a host with its own logger never pays for it. */
export function defaultLogger(name: string): Logger {
  let logger: Logger | undefined;
  const load = (): Logger => {
    const pino = createRequire(import.meta.url)('pino') as (options: object, stream: object) => Logger;
    return pino({ name, level: process.env.RXKUBE_LOG_LEVEL || 'info' }, process.stderr);
  };
  return eachLevel(level => (fields: object, message: string) => (logger ??= load())[level](fields, message));
}

/** Adds `context` to every line. A logger that throws must not break the work that it describes. */
export function logWith(logger: Logger, context: object): Log {
  return eachLevel(level => (first: object | string, message?: string) => {
    try {
      if (typeof first === 'string') logger[level](context, first);
      else if (first instanceof Error) logger[level]({ ...context, err: first }, message ?? first.message);
      else logger[level]({ ...context, ...first }, message ?? '');
    } catch {
      // There is nowhere left to report it.
    }
  });
}

function eachLevel<M>(method: (level: keyof Logger) => M): Record<keyof Logger, M> {
  return { debug: method('debug'), info: method('info'), warn: method('warn'), error: method('error') };
}
