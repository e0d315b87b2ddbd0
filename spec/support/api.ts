import { Agent, request } from 'node:https';
import { text } from 'node:stream/consumers';
import { createSecureContext } from 'node:tls';

export interface ApiResponse<Body = any> {
  readonly status: number;
  /** Parsed if it is JSON, else text. */
  readonly body: Body;
}

/** One request, whatever its status. PATCH defaults to a merge patch, or to a JSON Patch if the body is an array. */
export type Api = <Body = any>(
  method: string,
  path: string,
  body?: unknown,
  contentType?: string,
) => Promise<ApiResponse<Body>>;

/** A client that shares no code with the library, so that tests can check one against the other. */
export function createApi({ url, ca, token }: { url: string; ca: string; token: string }): Api {
  const agent = new Agent({ keepAlive: true, secureContext: createSecureContext({ ca }) });

  const api: Api = (method, path, body, contentType = defaultContentType(method, body)) =>
    new Promise((resolve, reject) => {
      const payload = body === undefined ? '' : typeof body === 'string' ? body : JSON.stringify(body);
      const headers = {
        authorization: `Bearer ${token}`,
        'user-agent': 'spec',
        'content-type': contentType,
        'content-length': Buffer.byteLength(payload),
      };
      const outgoing = request(url + path, { method, agent, headers }, response => {
        const isJson = response.headers['content-type']?.includes('json');
        text(response)
          .then(content => ({ status: response.statusCode!, body: isJson && content ? JSON.parse(content) : content }))
          .then(resolve, reject);
      });
      outgoing.on('error', (error: NodeJS.ErrnoException) => {
        // A kept-alive socket may date from before a restart.
        const wasStale = outgoing.reusedSocket && (error.code === 'ECONNRESET' || error.code === 'EPIPE');
        if (wasStale) resolve(api(method, path, body, contentType));
        else reject(error);
      });
      outgoing.end(payload);
    });
  return api;
}

function defaultContentType(method: string, body: unknown): string {
  if (method !== 'PATCH') return 'application/json';
  return Array.isArray(body) ? 'application/json-patch+json' : 'application/merge-patch+json';
}
