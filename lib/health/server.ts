import { createServer, type Server } from 'node:http';
import { messageOf } from '../support/errors.js';
import { bind } from '../support/listen.js';

export interface Page {
  readonly status: number;
  readonly body: string;
  readonly contentType?: string;
}

export type Pages = ReadonlyMap<string, () => Page | Promise<Page>>;

/** Serves the pages over plain HTTP. */
export async function servePages(pages: Pages, port: number, host: string | undefined): Promise<Server> {
  const server = createServer((request, response) => {
    void pageFor(pages, request.method, request.url).then(({ status, body, contentType = 'text/plain' }) => {
      response.writeHead(status, { 'content-type': contentType, 'cache-control': 'no-store' }).end(body);
    });
  });
  await bind(server, 'health', { host, port });
  return server;
}

export function closeServer(server: Server): Promise<void> {
  return new Promise(resolve => {
    server.close(() => resolve());
    server.closeAllConnections();
  });
}

async function pageFor(pages: Pages, method = '', url = ''): Promise<Page> {
  const page = pages.get(url.replace(/\/?(\?.*)?$/s, ''));
  if (!page) return { status: 404, body: `This port serves ${[...pages.keys()].join(', ')}.\n` };
  if (method !== 'GET' && method !== 'HEAD') return { status: 405, body: 'Use GET.\n' };
  try {
    return await page();
  } catch (error) {
    return { status: 500, body: `${messageOf(error)}\n` };
  }
}
