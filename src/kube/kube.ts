import type { Duplex } from 'node:stream';
import type { WorkerLimits } from '../spec/limits.js';
import type { AccessRule, AdmissionRule } from './api/admission.js';
import type { Kind, KubeObject, LiveObject, ObjectRef, Pod, ReleaseRef } from './objects.js';

/** A client for one cluster. It sends raw JSON over kept-alive connections, and throws `KubeError`. */
export interface Kube {
  readonly context: string;
  /** The context's namespace, or `default`. */
  readonly namespace: string;
  readonly server: string;

  // These three return a client on the same connections.
  withSignal(signal: AbortSignal): Kube;
  /** Refuses the writes and pod access that `limits` forbid. */
  confinedTo(limits: WorkerLimits): Kube;
  withRevisionReader(reader: RevisionReader): Kube;

  /** For masking. Empty without a reader, so the output of a pod whose Secret has changed is withheld. */
  revisionSecrets(release: ReleaseRef): Promise<RevisionSecrets[]>;

  /** The UID of `kube-system`. */
  clusterId(): Promise<string>;
  /** The API server's time in epoch milliseconds, to about a second, estimated from its last response. */
  now(): number;
  version(): Promise<string>;
  /** Undefined if the kind is not served. A cache miss repeats discovery, so a new CRD is found. */
  resource(kind: Kind): Promise<Resource | undefined>;
  /** Every served resource in every version, and the group versions whose discovery failed. */
  discover(): Promise<Served>;

  get<T extends LiveObject>(ref: ObjectRef, options?: { metadataOnly?: boolean }): Promise<T | undefined>;
  /** Reads every page. */
  list<T extends LiveObject>(query: Query): Promise<T[]>;
  /** One page. An expired token gives a `KubeError` with status 410, and `continueToken` if the server offers one. */
  listPage<T extends LiveObject>(query: Query, limit: number, token?: string): Promise<Page<T>>;
  /**
   * Lists, then stays current through 410s, dropped connections and API server restarts. Resolves with the first list
   * in `items`; `onChange` gets only later changes.
   */
  watch<T extends LiveObject>(query: Query, onChange: (change: WatchChange<T>) => void): Promise<Watch<T>>;

  /** Server-side apply, forced, with strict field validation. A `resourceVersion` or `uid` is a precondition. */
  apply<T extends LiveObject>(object: KubeObject, options: WriteOptions): Promise<T>;
  create<T extends LiveObject>(object: KubeObject, options: WriteOptions): Promise<T>;
  replace<T extends LiveObject>(object: KubeObject, options: WriteOptions): Promise<T>;
  patch<T extends LiveObject>(ref: ObjectRef, type: PatchType, patch: unknown, options: WriteOptions): Promise<T>;
  /** False when the object was already gone. A failed precondition is a `KubeError` with status 409. */
  delete(ref: ObjectRef, options?: DeleteOptions): Promise<boolean>;

  /** The user that the cluster takes these credentials for. It stores nothing. */
  userName(): Promise<string | undefined>;
  /** The rules of every admission webhook and policy, read now. Undefined if they cannot all be known. */
  admissionRules(): Promise<AdmissionRule[] | undefined>;
  /** All that these credentials may do in the namespace, read now. Undefined if that cannot be known. */
  accessRules(namespace: string): Promise<AccessRule[] | undefined>;
  /** A GET through the API server's proxy. Also returns the body of a 400 or a 422, which explains a bad query. */
  getFromService(request: ServiceRequest): Promise<string>;

  /** Sends a request to the pod over port-forward. Returns any response, whatever its status. */
  http(pod: Pod, request: PodRequest): Promise<PodResponse>;
  /** Lends `exchange` a connection to the pod over port-forward, for a protocol other than HTTP. */
  session<T>(pod: Pod, session: PodSession, exchange: (connection: Duplex) => Promise<T>): Promise<T>;
  exec(pod: Pod, request: PodCommand): Promise<ExecResult>;
  logs(pod: Pod, options: { container: string; tailLines: number; previous?: boolean }): Promise<string>;
}

export interface Resource extends Kind {
  plural: string;
  singular: string;
  shortNames: string[];
  namespaced: boolean;
  subresources: string[];
  /** The server prefers this version of the kind. */
  preferred: boolean;
}

export type Served = { resources: Resource[]; unavailable: string[] };

export interface Query extends Kind {
  /** Default: every namespace. */
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
  metadataOnly?: boolean;
}

export interface Page<T> {
  items: T[];
  token?: string;
  resourceVersion: string;
}

export interface WatchChange<T> {
  /** After a relist, the differences are reported as ordinary changes. */
  type: 'added' | 'modified' | 'deleted';
  object: T;
}

export interface Watch<T> {
  items(): T[];
  /** Set while the watch is reconnecting, and once it is closed. `items` may then be stale. */
  error(): Error | undefined;
  close(): void;
}

type PatchType = 'merge' | 'strategic' | 'json';

interface SendOptions {
  dryRun?: boolean;
  /** Never retry, because the checks that justified the request go stale. */
  once?: boolean;
}

export interface WriteOptions extends SendOptions {
  manager: string;
  subresource?: 'status';
  metadataOnly?: boolean;
  /** The server drops an unknown field with a warning. A server-side apply refuses it even so. */
  ignoreUnknownFields?: boolean;
  onWarning?: (warning: string) => void;
}

interface DeleteOptions extends SendOptions {
  uid?: string;
  resourceVersion?: string;
  propagation?: 'Foreground' | 'Background' | 'Orphan';
}

/** In PEM. */
export type ClientCertificate = { cert: string; key: string };

export interface PodSession {
  port: number;
  tls: boolean;
  certificate?: ClientCertificate;
  /** The exchange changes nothing and leaves no state, so it may share a connection and may be sent twice. */
  reusable?: boolean;
  timeoutMs: number;
}

export interface PodRequest {
  port: number;
  scheme: 'http' | 'https';
  certificate?: ClientCertificate;
  method: string;
  /** Sent as written. It cannot address anything but the pod. */
  path: string;
  headers?: Record<string, string>;
  body?: string;
  timeoutMs: number;
}

export interface ServiceRequest {
  namespace: string;
  name: string;
  port: number | string;
  scheme: 'http' | 'https';
  /** With its query. The caller makes sure that it has no `..` segment. */
  path: string;
  timeoutMs: number;
}

export type PodResponse = { status: number; body: string };
export type ExecResult = { exitCode: number; stdout: string; stderr: string };

export interface PodCommand {
  container: string;
  command: string[];
  /** These two may be secret, so they travel on the input stream, and never in the URL or a command line. */
  env?: Record<string, string>;
  stdin?: string;
  timeoutMs: number;
}

/** What masking needs of one stored revision of a release, pawl's or Helm's. */
export interface RevisionSecrets {
  revision: number;
  createdAt: string;
  wasDeployed: boolean;
  names: string[];
  /** Their values, and the passwords that are set inline in its pod templates. */
  values: string[];
}

export type RevisionReader = (kube: Kube, ref: ReleaseRef) => Promise<RevisionSecrets[]>;
