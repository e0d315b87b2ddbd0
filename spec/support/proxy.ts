import { readFileSync } from 'node:fs';
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import { Agent, request as send } from 'node:https';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { createSecureContext } from 'node:tls';
import type { Cluster, Credentials } from './cluster.js';
import { type Connection, type FrontOptions, startFront } from './proxy/front.js';
import { keepAnswer, matches, record, type Match, type RecordedRequest } from './proxy/requests.js';
import { relayWatch, type WatchConditions, type WatchRelay } from './proxy/watch-relay.js';
import { defer } from './suite.js';

export type { Match, RecordedRequest };

export interface Reply {
  readonly status: number;
  readonly headers?: Record<string, string>;
  /** A string is sent as text, anything else as JSON. Default: a Kubernetes Status. */
  readonly body?: unknown;
}

/**
 * `hang` never answers, `cut` drops the connection, and `lose-response` drops it after the server has acted.
 * `refuse-stream` turns the request away as an HTTP/2 server does when it has not begun to process it.
 */
export type Fault = Reply | 'hang' | 'cut' | 'lose-response' | 'refuse-stream';

/** Decides per request, and may take its time. Returning nothing forwards the request. */
export type Interceptor = (request: RecordedRequest) => Fault | void | Promise<Fault | void>;

const REFUSED_STREAM = 7;

type Undo = () => void;

export interface Proxy extends Credentials {
  readonly url: string;
  /** Every request since the start or the last `clear()`, oldest first. */
  readonly requests: readonly RecordedRequest[];
  /** `Date.now()` of every attempt to connect, refused ones included. */
  readonly connections: readonly number[];
  find(match?: Match): RecordedRequest[];
  /** The requests other than GET. Leases and Events count too, so narrow by path. */
  writes(match?: Match): RecordedRequest[];
  /** The watches that the server has accepted and that are still open. */
  openWatches(match?: Match): RecordedRequest[];
  openSockets(): number;
  clear(): void;

  /** The connections that exist now stay open but never carry anything again. New ones work. */
  stall(): void;
  /** These watches stay open but never carry anything again, while their connections go on working. */
  stallWatches(match?: Match): void;
  /** Sends GOAWAY on every HTTP/2 connection, whose open streams go on. Idle HTTP/1.1 connections are closed. */
  goAway(): void;
  /** Drops every connection. */
  cut(): void;
  /** Drops every connection and resets new ones, until undone. */
  refuse(): Undo;
  /** Applies a fault to matching requests, `times` times or until undone. The earliest matching rule wins. */
  intercept(match: Match, fault: Fault | Interceptor, options?: { times?: number }): Undo;
  /** Delays each watch event from now on; 0 ends that. */
  delayWatchEvents(delayMs: number): void;
  /** Keeps watch events back, and delivers them when undone. */
  holdWatchEvents(): Undo;
  /** Ends watches the way a server does on timeout. */
  endWatches(match?: Match): void;
  /** Writes a line into open watches: a string as it is, anything else as JSON. */
  injectLine(line: string | object, match?: Match): void;
  close(): Promise<void>;
}

export type Upstream = Pick<Cluster, 'url' | 'ca' | 'directory' | 'kubeConfigFor'>;

export interface ProxyOptions extends Partial<FrontOptions> {
  readonly token?: string;
}

/** An HTTPS proxy before the API server that records requests and injects faults. It closes after the test. */
export async function startProxy(cluster: Upstream, { token, ...options }: ProxyOptions = {}): Promise<Proxy> {
  const requests: RecordedRequest[] = [];
  const connections: number[] = [];
  const stalledWatches = new WeakSet<RecordedRequest>();
  const watches = new Map<RecordedRequest, WatchRelay>();
  const rules = new Set<{ match: Match; fault: Fault | Interceptor; remaining: number }>();
  const refusals = new Set<Undo>();
  const conditions: WatchConditions = { delayMs: 0, released: Promise.resolve() };
  const agent = new Agent({ keepAlive: true, secureContext: createSecureContext({ ca: cluster.ca }) });

  async function faultFor(request: RecordedRequest): Promise<Fault | void> {
    const rule = [...rules].find(({ match, remaining }) => remaining > 0 && matches(request, match));
    if (!rule) return;
    rule.remaining--;
    return typeof rule.fault === 'function' ? rule.fault(request) : rule.fault;
  }

  async function serve(incoming: IncomingMessage, response: ServerResponse, connection: Connection) {
    const { method } = incoming;
    let closed = false;
    response.on('close', () => (closed = true));
    const body = await buffer(incoming).catch(() => undefined);
    if (!body) return;
    const request = record(incoming, body);
    requests.push(request);
    const isStalled = () => connection.stalled || stalledWatches.has(request);
    if (isStalled()) return;

    const fault = await faultFor(request);
    if (fault === 'hang' || closed) return;
    if (fault === 'cut') return connection.cut();
    if (fault === 'refuse-stream') return (incoming as any).stream.on('error', () => {}).close(REFUSED_STREAM);
    if (typeof fault === 'object') {
      request.status = fault.status;
      return reply(response, fault);
    }

    const fail = () => void (closed || isStalled() || connection.cut());
    const headers = endToEnd(incoming.headers);
    const outgoing = send(cluster.url + incoming.url, { method, headers, agent }, upstream => {
      request.status = upstream.statusCode;
      if (method === 'PATCH') keepAnswer(request, upstream);
      if (fault === 'lose-response' || isStalled()) return fail();
      if (closed) return;
      response.writeHead(upstream.statusCode!, endToEnd(upstream.headers));
      if (request.watch && upstream.statusCode === 200) {
        watches.set(
          request,
          relayWatch(upstream, response, conditions, () => closed || isStalled()),
        );
      } else {
        upstream.on('data', chunk => closed || isStalled() || response.write(chunk));
        upstream.on('end', () => closed || isStalled() || response.end()).on('error', fail);
      }
    });
    // After the response has begun, its own stream reports the failure, in order with the events before it.
    outgoing.on('error', () => response.headersSent || fail()).end(body);
    response.on('close', () => {
      watches.delete(request);
      outgoing.destroy();
    });
  }

  // With the API server's own certificate, the cluster's CA holds for the proxy too.
  const read = (extension: string) => readFileSync(join(cluster.directory, `apiserver.${extension}`), 'utf8');
  const front = await startFront({ cert: read('crt'), key: read('key'), ...options }, serve, () => {
    connections.push(Date.now());
    return refusals.size === 0;
  });
  const url = `https://127.0.0.1:${front.port}`;

  const find = (match?: Match) => requests.filter(request => matches(request, match));
  const watchesOf = (match?: Match) => [...watches].filter(([request]) => matches(request, match));
  const cut = () => front.connections.forEach(connection => connection.cut());

  async function close() {
    agent.destroy();
    await front.close();
  }
  defer(close);

  return {
    ...cluster.kubeConfigFor({ server: url, token }),
    url,
    requests,
    connections,
    find,
    cut,
    close,
    writes: match => find(match).filter(({ method }) => method !== 'GET'),
    openWatches: match => watchesOf(match).map(([request]) => request),
    openSockets: () => front.connections.size,
    clear: () => void (requests.length = connections.length = 0),
    stall: () => front.connections.forEach(connection => (connection.stalled = true)),
    stallWatches: match => watchesOf(match).forEach(([request]) => stalledWatches.add(request)),
    goAway: front.goAway,
    refuse() {
      const undo = () => void refusals.delete(undo);
      refusals.add(undo);
      cut();
      return undo;
    },
    intercept(match, fault, { times = Infinity } = {}) {
      const rule = { match, fault, remaining: times };
      rules.add(rule);
      return () => void rules.delete(rule);
    },
    delayWatchEvents: delayMs => void (conditions.delayMs = delayMs),
    holdWatchEvents() {
      let release!: Undo;
      conditions.released = new Promise(resolve => (release = resolve));
      return release;
    },
    endWatches: match => watchesOf(match).forEach(([, relay]) => relay.end()),
    injectLine(line, match) {
      for (const [, relay] of watchesOf(match)) relay.inject(typeof line === 'string' ? line : JSON.stringify(line));
    },
  };
}

/** Leaves out the headers that belong to one hop or one version of HTTP. */
function endToEnd(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  const isHop = (name: string) => /^(:.*|connection|keep-alive|transfer-encoding)$/.test(name);
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !isHop(name)));
}

function reply(response: ServerResponse, { status, headers, body }: Reply): void {
  const content = body ?? {
    apiVersion: 'v1',
    kind: 'Status',
    status: 'Failure',
    code: status,
    message: 'injected fault',
  };
  const isText = typeof content === 'string';
  response.writeHead(status, { 'content-type': isText ? 'text/plain' : 'application/json', ...headers });
  response.end(isText ? content : JSON.stringify(content));
}
