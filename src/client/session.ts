import type { Clusters } from '../kube/connection/connect.js';
import type { Kube } from '../kube/kube.js';
import { untilAborted } from '../runtime/until-aborted.js';
import { PawlError } from '../spec/errors.js';
import type { ConnectionOptions, TemporalConnection } from './temporal/connection.js';
import type { Handle } from './temporal/handle.js';
import type { FoundWorkflow, StartRequest } from './temporal/start.js';

export type { FoundWorkflow, StartRequest };

export interface Where {
  /** Default: the kubeconfig's current context. */
  context?: string;
  /** Default: the context's namespace. */
  namespace?: string;
}

export interface Options extends Where, ConnectionOptions {
  /** The caller reports each outcome itself, so a later `watch` does not repeat a failure that wrote nothing. */
  followed?: boolean;
}

/** A namespace of one cluster, with every default filled in, so that a worker never applies its own defaults. */
export interface ClusterNamespace {
  kube: Kube;
  context: string;
  /** The UID of `kube-system`. */
  cluster: string;
  namespace: string;
}

export type Starter = <Result>(start: StartRequest) => Promise<Handle<Result>>;

/** A pause or an abort must not wait long for the name of its caller. */
const identifyTimeoutMs = 5000;

/** The connections that the library's calls share, each loaded on first use. */
export class Session {
  /** @internal Whether Temporal has been reached, and is the background server. */
  usesBackground = false;
  private clusters?: Promise<Clusters>;
  private connection?: Promise<TemporalConnection>;

  /** With a `starter`, `start` calls only that function, and `attach` never attaches. */
  constructor(
    readonly options: Options = {},
    private readonly starter?: Starter,
  ) {}

  async kube(context = this.options.context): Promise<Kube> {
    const { kubeconfig } = this.options;
    this.clusters ??= import('../kube/connection/connect.js').then(({ openClusters }) => openClusters({ kubeconfig }));
    return (await (await this.clusters).connect({ context })).withRevisionReader(async (kube, release) =>
      (await import('../release/revision/read-secrets.js')).readRevisionSecrets(kube, release),
    );
  }

  async resolveNamespace(where: Where = {}): Promise<ClusterNamespace> {
    const { dnsLabel } = await import('../spec/fields.js');
    const kube = await this.kube(where.context);
    const namespace = where.namespace ?? this.options.namespace ?? kube.namespace;
    const problem = dnsLabel.safeParse(namespace).error?.issues[0]?.message;
    if (problem) throw new PawlError('input', `namespace ${JSON.stringify(namespace)}: ${problem}`);
    return { kube, context: kube.context, cluster: await kube.clusterId(), namespace };
  }

  /** Who the cluster says the caller is. Undefined if it cannot say, as before Kubernetes 1.28. */
  caller(context?: string): Promise<string | undefined> {
    const signal = AbortSignal.timeout(identifyTimeoutMs);
    const name = this.kube(context).then((kube) => kube.withSignal(signal).userName());
    return untilAborted(name, signal).catch(() => undefined);
  }

  /** A failure to connect is not cached, so the next call tries again. */
  temporal(): Promise<TemporalConnection> {
    const open = async (): Promise<TemporalConnection> => {
      const endpoint = await (await import('./temporal/background.js')).findTemporal(this.options);
      this.usesBackground = !!endpoint.background;
      return (await import('./temporal/connection.js')).TemporalConnection.to(endpoint, this.options);
    };
    return (this.connection ??= open().catch((error: unknown) => {
      this.connection = undefined;
      throw error;
    }));
  }

  /** Starts the workflow. If one with its ID is running, the same request attaches and another is refused. */
  async start<Result>(start: StartRequest): Promise<Handle<Result>> {
    if (this.starter) return this.starter(start);
    const [temporal, by] = await Promise.all([this.temporal(), start.by ?? this.caller(start.context)]);
    const { startOrAttach } = await import('./temporal/start.js');
    const handle = await startOrAttach<Result>(temporal, { followed: this.options.followed, ...start, by });
    return handle.identifiedBy(() => this.caller(start.context));
  }

  /** Like `start`, but returns undefined instead of starting a workflow. Call it before building a costly input. */
  async attach<Result>(workflowId: string, request: unknown): Promise<Handle<Result> | undefined> {
    if (this.starter) return undefined;
    const temporal = await this.temporal();
    const { attach } = await import('./temporal/start.js');
    return (await attach<Result>(temporal, workflowId, request))?.identifiedBy(() => this.caller());
  }

  /** The workflow whose first run is `runId`, or by default the latest with this ID, running or closed. */
  async find(workflowId: string, runId?: string): Promise<FoundWorkflow | undefined> {
    const temporal = await this.temporal();
    const { find } = await import('./temporal/start.js');
    const found = await find(temporal, workflowId, runId);
    found?.handle.identifiedBy(() => this.caller());
    return found;
  }

  async close(): Promise<void> {
    await Promise.allSettled([
      this.clusters?.then((all) => all.close()),
      this.connection?.then((temporal) => temporal.close()),
    ]);
  }
}

export function assertCluster(context: string, actual: string, expected: string | undefined): void {
  if (!expected || expected === actual) return;
  throw new PawlError('refused', `context ${context}: leads to cluster ${actual}, but ${expected} was meant`);
}
