import { setMaxListeners } from 'node:events';
import { SharedAnswers } from '../../runtime/shared-answers.js';
import { untilAborted } from '../../runtime/until-aborted.js';
import { PawlError, transient } from '../../spec/errors.js';
import type { WorkerLimits } from '../../spec/limits.js';
import type { KubeContext } from '../connection/kubeconfig.js';
import type { Call, Transport } from '../connection/transport.js';
import { hasStatus, KubeError } from '../errors.js';
import { stringifyJson } from '../json.js';
import type { Kube, Page, Query, Resource, RevisionReader, WriteOptions } from '../kube.js';
import { describeRef, type Kind, type LiveObject, type ObjectRef, type Pod, refOf } from '../objects.js';
import type { PodCall } from '../pods/channel.js';
import { execInPod } from '../pods/exec.js';
import { PodHttp } from '../pods/http.js';
import { readAccessRules, readAdmissionRules } from './admission.js';
import { Discovery } from './discovery.js';
import { acceptFor, collectionPath, podSegments, queryString, segment } from './paths.js';
import { getFromService } from './service-proxy.js';
import { startWatch } from './watch.js';

const pageSize = 500;
/** Short, because a cluster can be rebuilt behind the same address. */
const clusterIdTtlMs = 10_000;
const patchTypes = { merge: 'merge-patch+json', strategic: 'strategic-merge-patch+json', json: 'json-patch+json' };

interface Shared {
  access: KubeContext;
  transport: Transport;
  discovery: Discovery;
  podHttp: PodHttp;
  answers: SharedAnswers;
}

type Scope = { signal?: AbortSignal; limits?: WorkerLimits; readRevisions?: RevisionReader };
type List<T> = { items?: T[]; metadata: { continue?: string; resourceVersion: string } };
type Write = Pick<Call, 'method' | 'contentType' | 'retry'> & { step: string; body: unknown };

export function createKube(access: KubeContext, transport: Transport): Kube {
  const [discovery, podHttp] = [new Discovery(transport), new PodHttp(transport.closed)];
  return client({ access, transport, discovery, podHttp, answers: new SharedAnswers() }, {});
}

function client(shared: Shared, scope: Scope): Kube {
  const { access, transport, discovery } = shared;
  const { signal, limits = {} } = scope;

  const kube: Kube = {
    context: access.context,
    namespace: access.namespace,
    server: access.cluster.server,

    withSignal(signal) {
      setMaxListeners(0, signal);
      return client(shared, { ...scope, signal });
    },
    confinedTo: (limits) => client(shared, { ...scope, limits }),
    withRevisionReader: (readRevisions) => client(shared, { ...scope, readRevisions }),
    revisionSecrets: async (release) => (await scope.readRevisions?.(kube, release)) ?? [],

    clusterId() {
      const ask = async (): Promise<string> => {
        const subject = `context ${access.context}: identify the cluster`;
        return (await send<LiveObject>({ subject, path: '/api/v1/namespaces/kube-system' })).metadata.uid;
      };
      return untilAborted(shared.answers.get('cluster', ask, performance.now() - clusterIdTtlMs), signal);
    },
    now: () => transport.now(),
    async version() {
      const subject = `context ${access.context}: read the version`;
      return (await send<{ gitVersion: string }>({ subject, path: '/version' })).gitVersion;
    },
    resource: findResource,
    discover: () => untilAborted(discovery.refresh(), signal),

    async get<T extends LiveObject>(ref: ObjectRef, options = {}) {
      // Any served version will do, because all versions of a kind address the same object.
      const resource = await findResource(ref, true);
      if (!resource) return undefined;
      const call = { ...callFor(resource, ref, 'get'), accept: acceptFor(options) };
      const object = await unlessNotFound(resource, send<T>(call));
      return object && withKind(object, resource);
    },
    list: async <T extends LiveObject>(query: Query) => (await listAll<T>(kube, query)).items,
    listPage,
    watch(query, onChange) {
      const { apiVersion, kind, namespace, labelSelector, fieldSelector } = query;
      const subject = describeQuery(query, 'watch');
      const timeoutSeconds = transport.timeouts.watchSeconds;
      const parameters = { watch: true, allowWatchBookmarks: true, labelSelector, fieldSelector, timeoutSeconds };
      return startWatch({
        subject,
        kind: { apiVersion, kind },
        timeoutSeconds,
        signals: signal ? [signal, transport.closed] : [transport.closed],
        onChange,
        list: (signal) => listAll(client(shared, { signal }), query),
        stream: async (resourceVersion, signal) => {
          const path = collectionPath(await requireResource(query, subject), namespace);
          const search = queryString({ ...parameters, resourceVersion });
          return transport.stream({ subject, path: path + search, accept: acceptFor(query), signal });
        },
      });
    },

    apply(body, options) {
      const contentType = 'application/apply-patch+yaml';
      return sendWrite(refOf(body), { step: 'apply', method: 'PATCH', contentType, body, retry: 'always' }, options);
    },
    create: (body, options) => sendWrite(refOf(body), { step: 'create', method: 'POST', body }, options),
    replace: (body, options) =>
      sendWrite(refOf(body), { step: 'replace', method: 'PUT', body, retry: 'always' }, options),
    patch(ref, type, body, options) {
      const contentType = `application/${patchTypes[type]}`;
      // A JSON patch may append to a list, which must not happen twice.
      const retry = type === 'json' ? 'if-unsent' : 'always';
      return sendWrite(ref, { step: 'patch', method: 'PATCH', contentType, body, retry }, options);
    },
    async delete(ref, { uid, resourceVersion, propagation = 'Background', dryRun, once } = {}) {
      const resource = await findResource(ref, true);
      if (!resource) return false;
      assertAllowed(ref, resource.namespaced);
      const call = callFor(resource, ref, 'delete');
      const preconditions = { uid, resourceVersion };
      const sent = send({
        ...call,
        // The server reads dryRun from the body. The copy in the query is for audit logs and proxies.
        path: call.path + queryString({ dryRun: dryRun && 'All' }),
        method: 'DELETE',
        body: stringifyJson({ preconditions, propagationPolicy: propagation, dryRun: dryRun ? ['All'] : [] }),
        // Without a precondition, a retry could delete the object's replacement (guarantee "a crash loses nothing").
        retry: once ? 'never' : uid || resourceVersion ? 'always' : 'if-unsent',
      });
      const existed = (await unlessNotFound(resource, sent)) !== undefined;
      if (ref.kind === 'CustomResourceDefinition' && !dryRun) discovery.invalidate();
      return existed;
    },

    async userName() {
      const { status } = await send<{ status?: { userInfo?: { username?: string } } }>({
        subject: `context ${access.context}: identify the user`,
        path: '/apis/authentication.k8s.io/v1/selfsubjectreviews',
        method: 'POST',
        body: stringifyJson({ apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' }),
        retry: 'always',
      });
      return status?.userInfo?.username;
    },
    admissionRules: () => readAdmissionRules(send),
    accessRules: (namespace) => readAccessRules(send, namespace),
    async getFromService(request) {
      const { namespace, name } = request;
      const isAllowed = limits.services?.includes(`${namespace}/${name}`) ?? limits.namespaces?.includes(namespace);
      if (isAllowed === false) {
        const allowed = limits.services?.join(', ') ?? `the Services in ${limits.namespaces?.join(', ')}`;
        const problem = `this worker may query only ${allowed} (--allow-service)`;
        throw new PawlError('refused', `Service ${namespace}/${name}: ${problem}`);
      }
      return getFromService(transport, request, signal);
    },

    async http(pod, request) {
      return shared.podHttp.send(podCall(pod, `${request.method} on port ${request.port}`), request);
    },
    async session(pod, session, exchange) {
      return shared.podHttp.lend(podCall(pod, `connect to port ${session.port}`), session, exchange);
    },
    async exec(pod, request) {
      const call = podCall(pod, `exec in ${request.container}`);
      if (limits.forbidExec) throw new PawlError('refused', 'this worker may not run commands in pods');
      return execInPod(call, request);
    },
    async logs(pod, { container, tailLines, previous }) {
      const { subject } = podCall(pod, `read the log of ${container}`);
      const [namespace, name] = podSegments(pod);
      const query = queryString({ container, tailLines: String(tailLines), previous, limitBytes: 2 ** 20 });
      const path = `/api/v1/namespaces/${namespace}/pods/${name}/log${query}`;
      return transport.text({ subject, path, accept: '*/*', signal });
    },
  };
  return kube;

  function send<T>(call: Call): Promise<T> {
    return transport.json<T>({ ...call, signal });
  }

  async function findResource(kind: Kind, anyVersion = false): Promise<Resource | undefined> {
    return discovery.cached(kind) ?? untilAborted(discovery.find(kind, anyVersion), signal);
  }

  async function requireResource(kind: Kind, subject: string): Promise<Resource> {
    const resource = await findResource(kind);
    if (resource) return resource;
    const cause = `the cluster does not serve ${kind.kind} in ${kind.apiVersion}; check the apiVersion, or install its CRD`;
    throw new KubeError('failed', `${subject}: ${cause}`, 404, 'NoKindMatch');
  }

  /** Enforces the worker's namespace allow-list, whichever step calls and whatever a stored revision contains. */
  function assertAllowed(ref: ObjectRef, namespaced: boolean): void {
    const namespace = namespaced ? ref.namespace || access.namespace : undefined;
    if (!limits.namespaces || (namespace && limits.namespaces.includes(namespace))) return;
    const allowed = `this worker may act only in the namespaces ${limits.namespaces.join(', ')}`;
    throw new PawlError('refused', `${describeRef({ ...ref, namespace })}: ${allowed}`);
  }

  function callFor(resource: Resource, ref: ObjectRef, step: string): Call {
    const namespace = resource.namespaced ? ref.namespace || access.namespace : undefined;
    return {
      subject: `${describeRef({ ...ref, namespace, name: ref.name ?? '' })}: ${step}`,
      path: collectionPath(resource, namespace) + (step.startsWith('create') ? '' : `/${segment(ref.name)}`),
      secret: ref.kind === 'Secret',
    };
  }

  function podCall(pod: Pod, step: string): PodCall {
    assertAllowed(refOf(pod), true);
    return { transport, pod, subject: `${describeRef(refOf(pod))}: ${step}`, signal };
  }

  async function listPage<T extends LiveObject>(query: Query, limit: number, token?: string): Promise<Page<T>> {
    const subject = describeQuery(query, 'list');
    const resource = await requireResource(query, subject);
    const { namespace, labelSelector, fieldSelector } = query;
    const search = queryString({ labelSelector, fieldSelector, limit, continue: token });
    const path = collectionPath(resource, namespace) + search;
    const { items, metadata } = await send<List<T>>({ subject, path, accept: acceptFor(query, 'List') });
    const { continue: next, resourceVersion } = metadata;
    return { items: items?.map((item) => withKind(item, resource)) ?? [], token: next || undefined, resourceVersion };
  }

  async function sendWrite<T extends LiveObject>(ref: ObjectRef, write: Write, options: WriteOptions): Promise<T> {
    const { manager, dryRun, once, subresource, onWarning } = options;
    const step = dryRun ? `${write.step} (dry run)` : write.step;
    const resource = await requireResource(ref, `${describeRef(ref)}: ${step}`);
    const createsNamespace = write.step === 'create' && ref.kind === 'Namespace' && ref.apiVersion === 'v1';
    if (!createsNamespace || !limits.namespaces?.includes(ref.name)) assertAllowed(ref, resource.namespaced);
    const call = callFor(resource, ref, step);
    const isApply = write.step === 'apply';
    const fieldValidation = options.ignoreUnknownFields ? 'Warn' : 'Strict';
    const parameters = { fieldManager: manager, fieldValidation, force: isApply, dryRun: dryRun && 'All' };
    try {
      const result = await send<T>({
        ...call,
        path: call.path + (subresource ? `/${subresource}` : '') + queryString(parameters),
        method: write.method,
        contentType: write.contentType,
        accept: acceptFor(options),
        body: isApply ? escapeForYaml(stringifyJson(write.body)) : stringifyJson(write.body),
        retry: once ? 'never' : dryRun ? 'always' : write.retry,
        onWarning,
      });
      return options.metadataOnly ? withKind(result, resource) : result;
    } catch (error) {
      if (subresource || !hasStatus(error, 404) || error.reason) throw error;
      // The kind's CRD was deleted, or is so new that this API server replica does not serve it yet.
      discovery.invalidate();
      await requireResource(ref, call.subject);
      throw new KubeError(transient, error.message, 503);
    }
  }

  /** Only a NotFound Status proves that an object is gone. A bare 404 may come from a proxy, or mean a deleted CRD. */
  async function unlessNotFound<T>(resource: Resource, sent: Promise<T>): Promise<T | undefined> {
    try {
      return await sent;
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
      if (error.reason === 'NotFound') return undefined;
      discovery.invalidate();
      if (!(await findResource(resource, true))) return undefined;
      throw new KubeError(transient, error.message, 503);
    }
  }
}

async function listAll<T extends LiveObject>(kube: Kube, query: Query, limit = pageSize): Promise<Page<T>> {
  const all = await kube.listPage<T>(query, limit);
  try {
    while (all.token) {
      const page = await kube.listPage<T>(query, limit, all.token);
      all.items = all.items.concat(page.items);
      all.token = page.token;
    }
    return all;
  } catch (error) {
    // Continuing after a token expires would give an inconsistent list. An unpaged list has no token to expire.
    if (hasStatus(error, 410) && limit) return listAll(kube, query, 0);
    throw error;
  }
}

/**
 * The server parses an apply as YAML, which rejects or folds a few characters that JSON leaves unescaped (guarantee
 * "what you wrote is applied").
 */
function escapeForYaml(json: string): string {
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return json.replace(/[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g, escape);
}

/** List items and metadata-only responses lack their own apiVersion and kind. */
function withKind<T extends LiveObject>(object: T, { apiVersion, kind }: Kind): T {
  return Object.assign(object, { apiVersion, kind });
}

function describeQuery({ kind, namespace }: Query, step: string): string {
  return `${kind}${namespace ? ` in ${namespace}` : ''}: ${step}`;
}
