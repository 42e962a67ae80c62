import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, type WorkflowHandle, WorkflowNotFoundError } from '@temporalio/client';
import type { Background, BackgroundOptions } from '../../local/background.js';
import { type ConnectionOptions, type Endpoint, openBackground } from './background.js';
import { explainTemporalError, isQueryBufferFull, temporalClient } from './client.js';
import { type Execution, toExecution } from './execution.js';
import type { TemporalSettings } from './settings.js';

export type { ConnectionOptions };

const callTimeoutMs = 10_000;
/** A query may wait for a dead worker's sticky queue to time out, and then for a replay. */
const queryTimeoutMs = 5000;
const queryRetryMs = 100;
/** `TASK_QUEUE_TYPE_WORKFLOW`. */
const workflowQueue = 1;

/** The connection to Temporal: the server that the settings name, or else the background one. */
export class TemporalConnection {
  private constructor(
    public client: Client,
    readonly taskQueue: string,
    /** Undefined when the caller passed its own client. */
    readonly settings: TemporalSettings | undefined,
    private readonly options: ConnectionOptions,
    public background?: Background,
  ) {}

  static to({ taskQueue, settings, background }: Endpoint, options: ConnectionOptions): TemporalConnection {
    const client = options.temporal ?? temporalClient({ ...settings!, ...background });
    return new TemporalConnection(client, taskQueue, settings, options, background);
  }

  /** Calls Temporal with a deadline, so that no command hangs, and translates the SDK's errors. */
  async call<T>(work: (client: Client) => Promise<T>, timeoutMs = callTimeoutMs): Promise<T> {
    const { client } = this;
    try {
      return await client.withDeadline(Date.now() + timeoutMs, () => work(client));
    } catch (error) {
      throw explainTemporalError(error, client);
    }
  }

  /** Without `runId` it acts on the latest run. Returns undefined if Temporal has no such workflow. */
  withWorkflow<T>(
    { workflowId, runId }: { workflowId: string; runId?: string },
    work: (handle: WorkflowHandle) => Promise<T>,
    timeoutMs?: number,
  ): Promise<T | undefined> {
    return this.call((client) => work(client.workflow.getHandle(workflowId, runId)), timeoutMs).catch(
      (error: unknown) => {
        if (!(error instanceof WorkflowNotFoundError)) throw error;
        return undefined;
      },
    );
  }

  /** Waits for its turn behind another caller's query. Without `runId` it asks the latest run. */
  query<T>({ workflowId, runId }: { workflowId: string; runId?: string }, name: string): Promise<T> {
    return this.call(async (client) => {
      // The first try after the deadline fails for that reason.
      for (; ; await sleep(queryRetryMs)) {
        try {
          return await client.workflow.getHandle(workflowId, runId).query<T>(name);
        } catch (error) {
          if (!isQueryBufferFull(error)) throw error;
        }
      }
    }, queryTimeoutMs);
  }

  async describe(workflowId: string, runId?: string): Promise<Execution | undefined> {
    const found = await this.withWorkflow({ workflowId, runId }, (handle) => handle.describe());
    return found && toExecution(found, this.client);
  }

  /** The identities of the workers that polled the queue recently. A dead one stays listed for some minutes. */
  async pollers(name = this.taskQueue): Promise<string[]> {
    const { pollers } = await this.call(({ workflowService, options: { namespace } }) =>
      workflowService.describeTaskQueue({ namespace, taskQueue: { name }, taskQueueType: workflowQueue }),
    );
    return pollers.map(({ identity }) => identity ?? '');
  }

  /** Restarts a background server or worker that has died. */
  async revive(purpose: BackgroundOptions['purpose']): Promise<void> {
    if (!this.background || !this.settings) return;
    const { address } = this.background;
    this.background = await openBackground(this.options, this.settings, this.taskQueue, purpose);
    if (this.background.address === address) return;
    const old = this.client;
    this.client = temporalClient({ ...this.settings, ...this.background });
    await old.connection.close();
  }

  async close(): Promise<void> {
    if (this.settings) await this.client.connection.close();
  }
}
