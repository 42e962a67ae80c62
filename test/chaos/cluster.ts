// The run's own way to the API server, which passes no fault proxy and uses none of pawl's code.
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { Agent, request } from 'node:https';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { kubectl } from '../support/kubectl.js';
import { collectionPath, itemsOf } from '../support/rest.js';
import { until } from '../support/until.js';
import type { Change } from './evidence.js';
import { clock } from './journal.js';

const watchedResources = [
  ...['pods', 'configmaps', 'secrets', 'persistentvolumeclaims'],
  ...['statefulsets', 'deployments', 'jobs', 'networkpolicies', 'poddisruptionbudgets'],
];

export function pathOf({ kind, metadata: { namespace, name } }: any): string {
  return `${collectionPath(`${kind.toLowerCase()}s`, namespace)}/${name}`;
}

export type Cluster = Awaited<ReturnType<typeof openCluster>>;

export async function openCluster() {
  const { clusters, users } = JSON.parse(await kubectl(['config', 'view', '--minify', '--raw', '-o', 'json']));
  const [{ cluster }, { user }] = [clusters[0], users[0]];
  const agent = new Agent({ keepAlive: true, ca: Buffer.from(cluster['certificate-authority-data'], 'base64') });
  const changes: Change[] = [];
  const listeners: ((change: Change) => void)[] = [];
  let isClosed = false;

  async function open(method: string, path: string, body?: object): Promise<IncomingMessage> {
    const text = body ? JSON.stringify(body) : '';
    const type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
    const headers = { authorization: `Bearer ${user.token}`, 'content-type': type, 'content-length': text.length };
    const sent = request(cluster.server + path, { method, headers, agent }).on('error', () => undefined);
    return (await once(sent.end(text), 'response'))[0];
  }

  /** One try, for a fault that is of use only at this moment. */
  async function send(method: string, path: string, body?: object) {
    const response = await open(method, path, body);
    return { status: response.statusCode!, body: (await json(response)) as any };
  }

  /** Outlasts a restart of the API server. A 404 or a 409 is an answer, since a lost try may have done the work. */
  async function call(method: string, path: string, body?: object): Promise<any> {
    const answer = async () => {
      const { status, body: answered } = await send(method, path, body);
      if (status < 300 || status === 404 || status === 409) return answered;
      throw new Error(answered.message);
    };
    return until(answer, { what: `${method} ${path}` });
  }

  function record(type: Change['type'], object: any, at = Number(object.metadata.resourceVersion)) {
    delete object.metadata.managedFields;
    changes.push({ type, object, at, seenAt: clock() });
    for (const listener of listeners) listener(changes.at(-1)!);
  }

  async function follow(path: string, version: string) {
    const known = new Map<string, any>();
    const see = (type: Change['type'], object: any, at?: number) => {
      if (type === 'DELETED') known.delete(object.metadata.uid);
      else known.set(object.metadata.uid, object);
      record(type, object, at);
    };
    // A restarted API server has forgotten its events. What changed while it started is read from etcd in one step.
    const catchUp = async (oldest: string) => {
      const list = await call('GET', `${path}?resourceVersion=${oldest}&resourceVersionMatch=Exact`);
      const items = new Map<string, any>(itemsOf(list).map((item: any) => [item.metadata.uid, item]));
      const sameName = ({ metadata }: any) => list.items.find((item: any) => item.metadata.name === metadata.name);
      for (const [uid, object] of known) {
        const at = Number(sameName(object)?.metadata.resourceVersion ?? oldest) - 0.5;
        if (!items.has(uid)) see('DELETED', object, at);
      }
      for (const [uid, item] of items) {
        if (known.get(uid)?.metadata.resourceVersion === item.metadata.resourceVersion) continue;
        see(known.has(uid) ? 'MODIFIED' : 'ADDED', item);
      }
      version = oldest;
    };
    for (; !isClosed; await sleep(200)) {
      try {
        const input = await open('GET', `${path}?watch=1&timeoutSeconds=7200&resourceVersion=${version}`);
        const lines = createInterface({ input });
        input.on('close', () => lines.close());
        for await (const line of lines) {
          const { type, object } = JSON.parse(line);
          const oldest = type === 'ERROR' && /too old resource version: \d+ \((\d+)\)/.exec(object.message)?.[1];
          if (oldest) await catchUp(oldest);
          if (!type || type === 'ERROR') continue;
          version = object.metadata.resourceVersion;
          see(type, object);
        }
      } catch {
        // The watch goes on from `version` when the server is back.
      }
    }
  }

  /** Where the cluster's history stands now. */
  const now = async () =>
    Number((await call('GET', '/api/v1/namespaces/default/limitranges')).metadata.resourceVersion);
  const sorted = () => changes.toSorted((a, b) => a.at - b.at);

  /** The objects as last seen, without those that are being deleted. */
  function objects(kind?: string): any[] {
    const latest = [...new Map(changes.map((change) => [change.object.metadata.uid, change])).values()];
    const alive = latest.filter(({ type, object }) => type !== 'DELETED' && !object.metadata.deletionTimestamp);
    return alive.map(({ object }) => object).filter((object) => (kind ?? object.kind) === object.kind);
  }

  const watched: string[] = [];
  return {
    send,
    call,
    now,
    objects,
    changes: sorted,
    onChange: (listener: (change: Change) => void) => void listeners.push(listener),
    create: (object: any) => call('POST', pathOf(object).replace(/\/[^/]+$/, ''), object),
    /** Makes the namespace, and records every change in it. */
    async watch(name: string) {
      const from = String(await now());
      await call('POST', '/api/v1/namespaces', { metadata: { name } });
      for (const resource of watchedResources) {
        watched.push(collectionPath(resource, name)!);
        void follow(watched.at(-1)!, from);
      }
    },
    /** Waits until the watches have brought all that a list shows now, so that the evidence has no gap at its end. */
    async untilCurrent() {
      const lists = await Promise.all(watched.map((path) => call('GET', path)));
      const isSeen = ({ metadata: { uid, resourceVersion } }: any) =>
        changes.some(({ object, at }) => object.metadata.uid === uid && at >= Number(resourceVersion));
      const items = lists.flatMap((list) => list.items);
      const listedAt = Math.min(...lists.map((list) => Number(list.metadata.resourceVersion)));
      const isGone = ({ metadata }: any) =>
        Number(metadata.resourceVersion) <= listedAt && !items.some((item) => item.metadata.uid === metadata.uid);
      await until(() => items.every(isSeen) && !objects().some(isGone), { what: 'the watches', everyMs: 50 });
    },
    close() {
      isClosed = true;
      agent.destroy();
    },
  };
}
