import type { IncomingMessage } from 'node:http';
import { toError } from '../support/errors.js';
import { overlay } from '../support/json.js';
import type { Route } from './connections.js';

export interface Outgoing {
  method: string;
  path: string;
  headers: Record<string, string>;
  body?: string;
  timeoutMs: number;
  signal?: AbortSignal;
  /** Hand over a successful response as soon as it starts. Its reader then decides how long to wait. */
  stream: boolean;
}

export interface Answer {
  status: number;
  text: string;
  response: IncomingMessage;
}

export interface ExchangeFailure extends Error {
  code?: string;
  /** The server had closed a kept-alive connection as we sent on it. */
  staleSocket?: boolean;
}

/** One HTTP request and its answer, with no retry and no judgement of the status. */
export function exchange(
  route: Route,
  { method, path, headers, body, timeoutMs, signal, stream }: Outgoing,
): Promise<Answer> {
  return new Promise((resolve, reject) => {
    const request = route.send(
      overlay(route.options, { method, path: route.pathPrefix + path, headers: overlay(route.headers, headers) }),
    );
    const fail = (error: Error): void => {
      reject(error);
      request.destroy();
    };
    const abort = (): void => fail(toError(signal?.reason));
    const timer = setTimeout(
      () => fail(Object.assign(new Error(`nothing came within ${timeoutMs} ms`), { code: 'ETIMEDOUT' })),
      timeoutMs,
    );
    signal?.addEventListener('abort', abort);
    request.on('close', () => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', abort);
    });
    request.on('error', (error: ExchangeFailure) => {
      error.staleSocket = request.reusedSocket && (error.code === 'ECONNRESET' || error.code === 'EPIPE');
      reject(error);
    });
    request.on('response', response => {
      const status = response.statusCode ?? 0;
      response.on('error', reject);
      if (stream && status === 200) {
        clearTimeout(timer);
        return resolve({ status, text: '', response });
      }
      const chunks: Buffer[] = [];
      response.on('data', (chunk: Buffer) => chunks.push(chunk));
      response.on('end', () => {
        const bytes = chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks);
        resolve({ status, text: bytes.toString(), response });
      });
    });
    request.end(body);
  });
}
