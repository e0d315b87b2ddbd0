import type { IncomingMessage } from 'node:http';
import { Readable } from 'node:stream';
import { stringify } from '../support/json.js';
import type { Deadline } from './deadline.js';
import { HttpFault } from './fault.js';

/** Far above any real object, and far below what overflows the stack of a recursive walk. */
const MAX_DEPTH = 1000;

export function readNodeBody(request: IncomingMessage, limit: number, deadline: Deadline): Promise<string> | string {
  if (request.readableEnded) return alreadyRead(request, limit);
  if (Number(request.headers['content-length']) > limit) throw tooLarge(limit);
  return collect(request, limit, deadline);
}

export async function readWebBody({ body }: Request, limit: number, deadline: Deadline): Promise<string> {
  if (!body) return '';
  if (body.locked) throw consumed();
  const stream = Readable.fromWeb(body);
  return collect(stream, limit, deadline).finally(() => stream.destroy());
}

function collect(stream: Readable, limit: number, deadline: Deadline): Promise<string> {
  return new Promise((resolve, reject) => {
    let chunks: Buffer[] | undefined = [];
    let size = 0;
    // The rest is read and dropped, since a client that is cut off while it sends never sees why.
    const refuse = (fault: () => HttpFault): void => {
      if (chunks) reject(fault());
      chunks = undefined;
    };
    stream.on('data', (chunk: Buffer | string) => {
      const bytes = typeof chunk === 'string' ? Buffer.from(chunk) : chunk;
      if ((size += bytes.length) > limit) refuse(() => tooLarge(limit));
      chunks?.push(bytes);
    });
    stream.on('end', () => {
      if (chunks) resolve((chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks)).toString());
      chunks = undefined;
    });
    stream.on('error', () => refuse(() => new HttpFault(400, 'The body broke off', 'Send the request again.')));
    deadline.onExpiry(() =>
      refuse(() => new HttpFault(408, `The body did not arrive within ${deadline.ms} ms`, 'Send all of it at once.')),
    );
  });
}

/** A host's body parser, such as `express.json()`, has been here first. */
function alreadyRead(request: IncomingMessage, limit: number): string {
  const { rawBody, body = rawBody } = request as { rawBody?: unknown; body?: unknown };
  if (body === undefined) throw consumed();
  const raw = [rawBody, body].find(value => typeof value === 'string' || Buffer.isBuffer(value));
  let text: string;
  try {
    text = raw?.toString() ?? stringify(body);
  } catch {
    throw tooDeep();
  }
  if (Buffer.byteLength(text) > limit) throw tooLarge(limit);
  return text;
}

export function checkNesting(json: string): void {
  if (countUpTo(json, '{', MAX_DEPTH) + countUpTo(json, '[', MAX_DEPTH) <= MAX_DEPTH) return;
  let depth = 0;
  let inString = false;
  for (let at = 0; at < json.length; at++) {
    const character = json[at];
    if (character === '"') inString = !inString;
    else if (inString) at += Number(character === '\\');
    else if (character === '}' || character === ']') depth--;
    else if ((character === '{' || character === '[') && ++depth > MAX_DEPTH) throw tooDeep();
  }
}

/** `indexOf` is so much faster than a scan that most requests are cleared by counting alone. */
function countUpTo(text: string, character: string, enough: number): number {
  let count = 0;
  for (let at = text.indexOf(character); at !== -1 && count <= enough; at = text.indexOf(character, at + 1)) count++;
  return count;
}

function tooLarge(limit: number): HttpFault {
  return new HttpFault(413, `The body is larger than ${limit} bytes`, 'Send less, or raise webhooks.maxBodyBytes.');
}

function tooDeep(): HttpFault {
  return new HttpFault(400, `The body is nested more than ${MAX_DEPTH} levels deep`, 'Flatten the object.');
}

function consumed(): HttpFault {
  return new HttpFault(
    500,
    'The host has read the body and not kept it',
    "Mount the operator before the host's parser.",
  );
}
