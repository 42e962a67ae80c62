import { setMaxListeners } from 'node:events';
import { Agent, type IncomingMessage, request, type RequestOptions } from 'node:http';
import type { Socket } from 'node:net';
import { finished, pipeline, type Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { createGunzip } from 'node:zlib';
import { PawlError, transient } from '../../spec/errors.js';
import { serverError } from '../api/server-error.js';
import { KubeError } from '../errors.js';
import { parseJson } from '../json.js';
import { abortWith } from './abort-requests.js';
import type { Credential, Credentials } from './credentials.js';
import { dialer } from './dial.js';
import type { Cluster } from './kubeconfig.js';
import { proxyFor } from './proxy.js';
import { RequestSlots } from './request-slots.js';
import { DialError, networkCause } from './tcp.js';

export interface Call {
  /** The object and the step, as a prefix for errors. */
  subject: string;
  path: string;
  method?: string;
  accept?: string;
  contentType?: string;
  body?: string;
  /** `if-unsent`, the default for writes, retries only a request that the server cannot have acted on. */
  retry?: 'always' | 'if-unsent' | 'never';
  /** Whether the server's message may quote Secret data. */
  secret?: boolean;
  /** Error statuses whose body the caller reads, as it would that of a success. */
  readsStatuses?: number[];
  signal?: AbortSignal;
  onWarning?: (warning: string) => void;
}

/** The timeouts that tests shorten. */
export const defaultTimeouts = {
  /** How long to wait on a reused connection before retrying on a new one. */
  reusedSocketTimeoutMs: 10_000,
  /** Each watch's `timeoutSeconds`. A stream that outlives it is dead. */
  watchSeconds: 20,
};
export type Timeouts = typeof defaultTimeouts;

const maxInFlight = 24;
const maxAttempts = 4;
/** Load balancers silently drop idle connections, some after only a minute. */
const idleTimeoutMs = 30_000;
/** The API server gives up on a request after a minute. */
const responseTimeoutMs = 65_000;
const maxThrottledMs = 30_000;

interface Pool {
  certificate?: string;
  dial: () => Promise<Socket>;
  agent: Agent;
}

export class Transport {
  private readonly url: URL;
  private readonly proxy?: URL;
  private readonly slots = new RequestSlots(maxInFlight);
  private readonly closing = new AbortController();
  private pool?: Pool;
  private lastResponseAt = -Infinity;
  private serverTime = NaN;
  readonly closed: AbortSignal = this.closing.signal;

  constructor(
    private readonly cluster: Cluster,
    private readonly credentials: Credentials,
    env: NodeJS.ProcessEnv,
    readonly timeouts: Timeouts,
  ) {
    this.url = new URL(cluster.server);
    this.proxy = proxyFor(cluster, env);
    setMaxListeners(0, this.closed);
  }

  async json<T>(call: Call): Promise<T> {
    const text = await this.text(call);
    try {
      return parseJson(text) as T;
    } catch {
      throw new KubeError(transient, `${call.subject}: the answer of ${this.url.origin} is not JSON`);
    }
  }

  text(call: Call): Promise<string> {
    return this.retrying(call, (failFast) => {
      const exchange = async (): Promise<string> => readAll(await this.open(call, failFast));
      // A request that is never retried skips the queue, where the checks behind it would go stale.
      return call.retry === 'never' ? exchange() : this.slots.run(call.signal, exchange);
    });
  }

  /** A stream takes no slot, so watches never starve requests. */
  stream(call: Call): Promise<Readable> {
    return this.retrying(call, (failFast) => this.open(call, failFast));
  }

  /** Opens a connection outside the pool, for a WebSocket. `open` should reject with `responseError`. */
  upgrade<T>(call: Call, open: (url: string, options: RequestOptions) => Promise<T>): Promise<T> {
    return this.retrying(call, async () => {
      const { headers, pool } = await this.prepare();
      const socket = await pool.dial();
      try {
        call.signal?.throwIfAborted();
        return await open(`ws://${this.url.host}${this.pathTo(call)}`, { headers, createConnection: () => socket });
      } catch (error) {
        socket.destroy();
        throw error;
      }
    });
  }

  now(): number {
    return Math.round(this.serverTime + performance.now() - this.lastResponseAt) || Date.now();
  }

  close(): void {
    this.closing.abort();
    this.pool?.agent.destroy();
  }

  private async retrying<T>(call: Call, attempt: (failFast: boolean) => Promise<T>): Promise<T> {
    const { signal, retry = call.method ? 'if-unsent' : 'always' } = call;
    const startedAt = performance.now();
    let retriedAfter401 = false;
    for (let attempts = 1; ; attempts++) {
      signal?.throwIfAborted();
      const sentAt = performance.now();
      try {
        return await attempt(attempts === 1 && retry === 'always');
      } catch (thrown) {
        signal?.throwIfAborted();
        if (thrown instanceof PawlError && !(thrown instanceof KubeError)) throw thrown;
        const error = thrown instanceof KubeError ? thrown : this.networkError(call, thrown);
        if (error.status === 401) this.credentials.invalidate(sentAt);
        if (retry === 'never' || error.kind !== transient || this.closed.aborted) throw error;
        let waitMs = 25 * 2 ** Math.min(attempts, 5);
        if (error.status === 429) {
          waitMs = Math.max(waitMs, error.retryAfterMs);
          if (performance.now() - startedAt + waitMs > maxThrottledMs && attempts > 1) throw error;
        } else if (error.status === 401 && !retriedAfter401) retriedAfter401 = true;
        else {
          const unsent = thrown instanceof DialError;
          // A connect timeout is retried only if the server responded recently, which suggests load, not an outage.
          const respondedRecently = performance.now() - this.lastResponseAt < idleTimeoutMs;
          const mayRetry = unsent
            ? respondedRecently || !thrown.timedOut
            : retry === 'always' && (error.status === 0 || error.status >= 500);
          if (!mayRetry || attempts >= maxAttempts || performance.now() - startedAt > responseTimeoutMs) throw error;
        }
        await sleep(Math.min(waitMs, maxThrottledMs) * (1 + Math.random() / 2), undefined, { signal });
      }
    }
  }

  private networkError({ subject }: Call, error: unknown): KubeError {
    if (error instanceof DialError) {
      const message = `${subject}: cannot reach the cluster at ${this.url.origin}: ${error.message}`;
      return new KubeError(error.permanent ? 'failed' : transient, message);
    }
    // Whatever broke this connection has probably broken the idle ones too.
    for (const socket of Object.values(this.pool?.agent.freeSockets ?? {}).flat()) socket?.destroy();
    return new KubeError(transient, `${subject}: no answer from ${this.url.origin}: ${networkCause(error)}`);
  }

  private async prepare(): Promise<{ headers: Credential['headers']; pool: Pool }> {
    const credential = await this.credentials.get();
    if (this.closed.aborted) throw new PawlError(transient, `the connection to ${this.url.origin} was closed`);
    // A client certificate is bound to a connection, so a new certificate needs a new pool. The old pool idles out.
    if (!this.pool || this.pool.certificate !== credential.cert) {
      const dial = dialer(this.cluster, credential, this.proxy);
      const agent = new Agent({ keepAlive: true, keepAliveMsecs: 5000, timeout: idleTimeoutMs });
      agent.createConnection = (_, done) => {
        dial().then((socket) => done?.(null, socket), done as (error: Error) => void);
        return undefined;
      };
      this.pool = { certificate: credential.cert, dial, agent };
    }
    return {
      headers: Object.assign({ host: this.url.host, 'user-agent': 'pawl' }, credential.headers),
      pool: this.pool,
    };
  }

  private pathTo(call: Call): string {
    return this.url.pathname.replace(/\/+$/, '') + call.path;
  }

  private async open(call: Call, failFast: boolean): Promise<Readable> {
    const { headers, pool } = await this.prepare();
    const { method = 'GET', signal, body } = call;
    signal?.throwIfAborted();
    headers.accept = call.accept ?? 'application/json';
    if (!this.cluster['disable-compression'] && !/^(127\.|localhost$)/.test(this.url.hostname)) {
      headers['accept-encoding'] = 'gzip';
    }
    if (body !== undefined) {
      headers['content-type'] = call.contentType ?? 'application/json';
      headers['content-length'] = String(Buffer.byteLength(body));
    }
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const sent = request({ agent: pool.agent, method, path: this.pathTo(call), headers });
      if (signal) abortWith(signal, sent);
      sent.on('socket', (socket) => {
        socket.setTimeout(failFast && sent.reusedSocket ? this.timeouts.reusedSocketTimeoutMs : responseTimeoutMs);
      });
      sent.on('timeout', () => sent.destroy(Object.assign(new Error('timed out'), { code: 'ETIMEDOUT' })));
      sent.on('error', reject);
      sent.on('response', (incoming) => {
        incoming.socket.setTimeout(responseTimeoutMs);
        resolve(incoming);
      });
      sent.end(body);
    });
    this.lastResponseAt = performance.now();
    this.serverTime = Date.parse(response.headers.date ?? '');
    const status = response.statusCode ?? 0;
    for (const header of call.onWarning ? (response.headersDistinct.warning ?? []) : []) {
      const warning = header.replace(/^\d+ \S+ "(.*)"$/, '$1').replace(/\\(.)/g, '$1');
      // A webhook's warning about a Secret may quote it (guarantee "secrets stay in the cluster").
      if (!call.secret || /^unknown field "[-\w.]*"$/.test(warning)) call.onWarning?.(warning);
    }
    if (status >= 300 && !call.readsStatuses?.includes(status)) throw await responseError(call, response);
    return decompressed(response);
  }
}

function decompressed(response: IncomingMessage): Readable {
  return response.headers['content-encoding'] === 'gzip' ? pipeline(response, createGunzip(), () => {}) : response;
}

export async function responseError(call: Call, response: IncomingMessage): Promise<KubeError> {
  const error = serverError(call.subject, response.statusCode ?? 0, await readAll(decompressed(response)), call.secret);
  error.retryAfterMs = Number(response.headers['retry-after']) * 1000 || 0;
  return error;
}

/** Uses events, because the async iterator behind `toArray` makes a dozen promises for one short response. */
function readAll(stream: Readable): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    stream.on('data', (chunk: Buffer) => chunks.push(chunk));
    finished(stream, (error) => (error ? reject(error) : resolve(Buffer.concat(chunks).toString())));
  });
}
