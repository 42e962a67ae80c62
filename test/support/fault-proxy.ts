// A real proxy in front of the real API server. Give its `kubeconfig` to pawl, helm or kubectl.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { Agent, type IncomingHttpHeaders, type IncomingMessage, request, type ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Duplex } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { Credentials } from '../../src/kube/connection/credentials.js';
import { dialer } from '../../src/kube/connection/dial.js';
import { Kubeconfig } from '../../src/kube/connection/kubeconfig.js';
import { proxyFor } from '../../src/kube/connection/proxy.js';
import { quickKey, selfSigned } from './certificates.js';

export interface SeenRequest {
  method: string;
  /** Decoded, and without the query. */
  path: string;
  query: URLSearchParams;
  headers: IncomingHttpHeaders;
  body: string;
  dryRun: boolean;
  watch: boolean;
  /** Exec or port-forward. */
  upgrade: boolean;
  /** It may change an object: no read, no dry run, no exec and no access review. */
  write: boolean;
  /** The real server's answer. Unset until then, and for ever if the request never got there. */
  status?: number;
}

export type Fault =
  /** Answered by the proxy with that status. The server never sees the request. */
  | number
  | { status: number; reason?: string; message?: string; retryAfter?: number }
  /** The connection is reset before the server sees the request. */
  | 'reset'
  /** The server acts, and then the connection is reset. */
  | 'lose-reply'
  /** Never forwarded and never answered. */
  | 'hang'
  /** 410 for a watch or a `continue` token. It matches nothing else. */
  | 'expire';

/** Every given condition must hold. Of the rules that match, all hooks run and the first fault is used. */
export interface Rule {
  method?: string;
  /** A part of the path, or a pattern. */
  path?: string | RegExp;
  write?: boolean;
  watch?: boolean;
  when?: (request: SeenRequest) => boolean;
  /** Let this many matching requests by first. */
  skip?: number;
  /** Default: every time. */
  times?: number;
  fault?: Fault;
  delayMs?: number;
  /**
   * Awaited before the request is forwarded, and may change its query and headers. The request goes on even if its
   * sender has died meanwhile, unless `fault` stops it.
   */
  before?: (request: SeenRequest) => unknown;
  /** Awaited once the server has answered, before the sender hears of it. */
  after?: (request: SeenRequest) => unknown;
}

export interface FaultProxyOptions {
  /** The cluster behind the proxy. Default: that of `KUBECONFIG`. */
  kubeconfig?: string;
  context?: string;
  /** Default: only the token in the proxy's kubeconfig is accepted. */
  accepts?: (token: string) => boolean;
  /** Demands a client certificate from this authority. */
  clientAuthority?: Buffer;
  /** What the proxy presents. Default: a self-signed certificate. */
  certificate?: { cert: Buffer; key: Buffer };
}

export type FaultProxy = Awaited<ReturnType<typeof startFaultProxy>>;

const reasons: Record<number, string> = {
  401: 'Unauthorized',
  403: 'Forbidden',
  404: 'NotFound',
  409: 'Conflict',
  410: 'Expired',
  429: 'TooManyRequests',
  500: 'InternalError',
  503: 'ServiceUnavailable',
};

export async function startFaultProxy(options: FaultProxyOptions = {}) {
  const access = new Kubeconfig({ kubeconfig: options.kubeconfig }).access(options.context);
  const credentials = new Credentials(() => access);
  const dial = dialer(access.cluster, await credentials.get(), proxyFor(access.cluster, process.env));
  const upstream = new URL(access.cluster.server);
  const agent = new Agent({ keepAlive: true });
  agent.createConnection = (_, done: any) => void dial().then((socket) => done(null, socket), done);

  const dir = mkdtempSync(join(tmpdir(), 'pawl-proxy-'));
  const { cert, key } =
    options.certificate ?? (await selfSigned(dir, 'fault-proxy', ['IP:127.0.0.1', 'DNS:fault-proxy.test'], quickKey));
  const token = randomUUID();
  const accepts = options.accepts ?? ((given: string) => given === token);
  const requests: SeenRequest[] = [];
  const rules = new Set<Rule & { matched: number; hits: number }>();
  const sockets = new Set<Duplex>();
  const silenced = new WeakSet<Duplex>();
  const watches = new Map<ServerResponse, IncomingMessage>();
  const hookErrors: unknown[] = [];
  let connections = 0;

  /** Records the request and runs what comes before forwarding it. */
  async function admit(incoming: IncomingMessage, body: Buffer) {
    const seen = describe(incoming, body);
    if (silenced.has(incoming.socket)) return { seen, fault: 'hang' as Fault, after: async () => {} };
    requests.push(seen);
    const hit = [...rules].filter((rule) => {
      if (!matches(rule, seen) || rule.matched++ < (rule.skip ?? 0)) return false;
      return rule.hits < (rule.times ?? Infinity) && ++rule.hits;
    });
    const run = async (hook: 'before' | 'after') => {
      for (const rule of hit) await (async () => rule[hook]?.(seen))().catch((error) => hookErrors.push(error));
    };
    await run('before');
    for (const { delayMs } of hit) if (delayMs) await sleep(delayMs);
    const known = accepts(incoming.headers.authorization?.replace(/^Bearer /, '') ?? '');
    return { seen, fault: known ? hit.find((rule) => rule.fault)?.fault : 401, after: () => run('after') };
  }

  async function forwarded(incoming: IncomingMessage, { query, headers: { authorization, ...headers } }: SeenRequest) {
    const own = (await credentials.get()).headers;
    const url = incoming.url!.split('?')[0] + (query.size ? `?${query}` : '');
    return { path: upstream.pathname.replace(/\/$/, '') + url, headers: { ...headers, ...own, host: upstream.host } };
  }

  async function relay(incoming: IncomingMessage, response: ServerResponse) {
    const body = await buffer(incoming);
    const { seen, fault, after } = await admit(incoming, body);
    if (fault === 'hang') return;
    if (fault === 'reset') return void response.destroy();
    if (fault === 'expire' && seen.watch) return void response.end(expiredEvent);
    if (fault && fault !== 'lose-reply') {
      const { status, headers, text } = answerFor(fault);
      return void response.writeHead(status, headers).end(text);
    }
    const sent = request({ agent, method: incoming.method, ...(await forwarded(incoming, seen)) });
    sent.on('error', () => response.destroy()).end(body);
    const [answer] = (await once(sent, 'response')) as [IncomingMessage];
    answer.on('error', () => silenced.has(incoming.socket) || response.destroy());
    seen.status = answer.statusCode;
    await after();
    if (fault === 'lose-reply' || incoming.socket.destroyed) {
      answer.destroy();
      return void response.destroy();
    }
    response.writeHead(answer.statusCode!, answer.headers);
    if (seen.watch) {
      response.flushHeaders();
      watches.set(response, answer);
    }
    answer.pipe(response);
    response.on('close', () => {
      watches.delete(response);
      if (!answer.complete) answer.destroy();
    });
  }

  async function tunnel(incoming: IncomingMessage, client: Duplex, head: Buffer) {
    const { seen, fault, after } = await admit(incoming, Buffer.alloc(0));
    if (fault === 'hang') return;
    if (fault === 'reset') return void client.destroy();
    if (fault && fault !== 'lose-reply') {
      const { status, headers, text } = answerFor(fault);
      return void client.end(preamble(`HTTP/1.1 ${status} Injected`, headers) + text);
    }
    const { path, headers } = await forwarded(incoming, seen);
    const server = await dial();
    sockets.add(server.on('close', () => sockets.delete(server)));
    server.write(preamble(`${incoming.method} ${path} HTTP/1.1`, headers));
    await once(server, 'readable');
    const first: Buffer = server.read();
    seen.status = Number(first.toString('latin1', 9, 12));
    await after();
    if (fault === 'lose-reply') return void server.resume().on('close', () => client.destroy());
    client.write(first);
    server.write(head);
    splice(client, server);
  }

  const ca = options.clientAuthority;
  const server = createServer({ cert, key, ca, requestCert: Boolean(ca), keepAliveTimeout: 90_000, noDelay: true });
  server.on('request', (incoming, response) => relay(incoming, response).catch(() => response.destroy()));
  server.on('upgrade', (incoming, client, head) => tunnel(incoming, client, head).catch(() => client.destroy()));
  server.on('secureConnection', (socket) => {
    connections++;
    sockets.add(socket.on('error', () => {}).on('close', () => sockets.delete(socket)));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  // The context keeps its name, so a worker behind the proxy serves a command that is not.
  const { context: name, namespace } = access;
  const cluster = {
    server: `https://127.0.0.1:${(server.address() as AddressInfo).port}`,
    'certificate-authority-data': cert.toString('base64'),
  };
  const kubeconfig = join(dir, 'kubeconfig');
  const content = {
    ...{ apiVersion: 'v1', kind: 'Config', 'current-context': name },
    clusters: [{ name, cluster }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name, namespace } }],
  };
  writeFileSync(kubeconfig, JSON.stringify(content), { mode: 0o600 });

  return {
    kubeconfig,
    context: name,
    /** The kubeconfig's `cluster` entry and token, for a test that writes its own. */
    cluster,
    token,
    /** Every request so far, in order. Set its `length` to 0 to start afresh. */
    requests,
    writes: () => requests.filter((seen) => seen.write),
    connections: () => connections,
    openWatches: () => watches.size,
    inject(rule: Rule) {
      const entry = { ...rule, matched: 0, hits: 0 };
      rules.add(entry);
      return { hits: () => entry.hits, remove: () => void rules.delete(entry) };
    },
    clearRules: () => rules.clear(),
    /** Ends every open watch with a 410. */
    expireWatches() {
      for (const [response, answer] of watches) {
        answer.unpipe(response);
        response.end(expiredEvent);
      }
      watches.clear();
    },
    dropConnections: () => sockets.forEach((socket) => socket.destroy()),
    /** The open connections stay open and say nothing more, as when a load balancer forgets them. New ones work. */
    silenceConnections() {
      sockets.forEach((socket) => silenced.add(socket));
      watches.forEach((answer, response) => answer.unpipe(response));
      watches.clear();
    },
    /** Throws what a hook threw, if one did. */
    async close() {
      server.close();
      sockets.forEach((socket) => socket.destroy());
      agent.destroy();
      rmSync(dir, { recursive: true, force: true });
      if (hookErrors.length) throw hookErrors[0];
    },
  };
}

/** Joins two connections, so that each ends with the other. */
export function splice(one: Duplex, other: Duplex): void {
  for (const [from, to] of [
    [one, other],
    [other, one],
  ] as const) {
    from
      .on('error', () => to.destroy())
      .on('close', () => to.end(() => to.destroy()))
      .pipe(to);
  }
}

function describe({ method = 'GET', url = '', headers }: IncomingMessage, bytes: Buffer): SeenRequest {
  const [encoded = '', search] = url.split(/\?(.*)/);
  const [path, query, body] = [decodeURIComponent(encoded), new URLSearchParams(search), bytes.toString()];
  const dryRun = query.has('dryRun') || (method === 'DELETE' && body.includes('"dryRun":["All"]'));
  const upgrade = Boolean(headers.upgrade);
  const write = !['GET', 'HEAD'].includes(method) && !dryRun && !upgrade && !/^\/apis\/auth\w+\.k8s\.io\//.test(path);
  return {
    method,
    path,
    query,
    headers,
    body,
    dryRun,
    upgrade,
    write,
    watch: /^(true|1)$/.test(query.get('watch') ?? ''),
  };
}

function matches({ method, path, write, watch, when, fault }: Rule, seen: SeenRequest): boolean {
  return (
    (method ?? seen.method) === seen.method &&
    (write ?? seen.write) === seen.write &&
    (watch ?? seen.watch) === seen.watch &&
    (path instanceof RegExp ? path.test(seen.path) : seen.path.includes(path ?? '')) &&
    (fault !== 'expire' || seen.watch || seen.query.has('continue')) &&
    (when?.(seen) ?? true)
  );
}

function answerFor(fault: Exclude<Fault, 'reset' | 'lose-reply' | 'hang'>) {
  const given = typeof fault === 'object' ? fault : { status: fault === 'expire' ? 410 : fault };
  const {
    status,
    reason = reasons[status],
    message = `injected ${status}`,
    retryAfter = status === 429 ? 1 : 0,
  } = given;
  const text = JSON.stringify({ apiVersion: 'v1', kind: 'Status', status: 'Failure', code: status, reason, message });
  const headers = { 'content-type': 'application/json', 'content-length': Buffer.byteLength(text) };
  return { status, text, headers: retryAfter ? { ...headers, 'retry-after': retryAfter } : headers };
}

const expiredEvent = `{"type":"ERROR","object":${answerFor('expire').text}}\n`;

function preamble(line: string, headers: object): string {
  const lines = Object.entries(headers).flatMap(([name, value]) =>
    [value].flat().map((item) => `${name}: ${item}\r\n`),
  );
  return `${line}\r\n${lines.join('')}\r\n`;
}
