import { QueryNotRegisteredError } from '@temporalio/client';
import { PawlError } from '../../spec/errors.js';
import { type Heartbeat, type State, type Status, statusQuery, type StepStatus } from '../../spec/status.js';
import { KeyError } from './codec.js';
import type { TemporalConnection } from './connection.js';
import type { Execution } from './execution.js';

export interface LiveStatus<Result = unknown> extends Status<Result> {
  /** Why the workflow makes no progress, such as a missing worker. While it is set, the rest may be out of date. */
  stalled?: string;
}

const stallTimeoutMs = 3000;
const lateHeartbeatMs = 2000;
const maxChildrenShown = 10;
const briefChildMs = 2000;

/**
 * Reads the live status of one running workflow. A describe call costs a worker nothing and a query does, so the
 * `status` query is repeated only when the history has grown.
 */
export class WorkflowObserver<Result> {
  private answer?: { version: string; status: Status<Result> };
  /** The latest sign of progress, and when, by this process's clock, the next one is overdue. */
  private progress = { version: '', lastActivityAt: 0, stalledAt: 0 };
  private children = new Map<string, WorkflowObserver<unknown>>();

  private listedAt = new Map<string, number>();

  /** `isWatch`: it will be read again and again. */
  constructor(
    private readonly temporal: TemporalConnection,
    private readonly isWatch = false,
  ) {}

  async read(execution: Execution): Promise<LiveStatus<Result>> {
    const stalled = (await this.whyStalled(execution)) ?? (await this.query(execution));
    const own = this.answer?.status ?? plainStatus({ ...execution, title: execution.summary }, 'running');
    if (stalled) return { ...own, stalled };
    const children = await this.readChildren(this.worthReading(own).slice(0, maxChildrenShown));
    return merge(own, execution.heartbeats, children);
  }

  private async whyStalled(execution: Execution): Promise<string | undefined> {
    const { needsWorker, version, lastActivityAt, keepAliveMs, taskQueue } = execution;
    if (execution.failing) {
      const why = (await taskFailureOf(this.temporal, execution)) ?? 'its tasks time out';
      return `the worker cannot run this workflow: ${why}; see the worker's log`;
    }
    const now = performance.now();
    const { progress } = this;
    if (!needsWorker || version !== progress.version || lastActivityAt > progress.lastActivityAt) {
      const stalledAt = now + Math.max(stallTimeoutMs, keepAliveMs + lateHeartbeatMs);
      this.progress = { version, lastActivityAt: Math.max(lastActivityAt, progress.lastActivityAt), stalledAt };
    } else if (keepAliveMs === 0) progress.stalledAt = Math.min(progress.stalledAt, now + stallTimeoutMs);
    // Pending work without progress is a surer sign than the list of pollers.
    if (now > this.progress.stalledAt) return noWorker(this.temporal, taskQueue);
    return this.answer ? undefined : whyUnserved(this.temporal, taskQueue);
  }

  /** Updates `answer`. Returns the reason if no worker can answer. */
  private async query({ workflowId, runId, version, taskQueue }: Execution): Promise<string | undefined> {
    if (this.answer?.version === version) return undefined;
    try {
      const status = await this.temporal.query<Status<Result>>({ workflowId, runId }, statusQuery);
      this.answer = { version, status };
      return undefined;
    } catch (error) {
      if (error instanceof QueryNotRegisteredError) return `the worker cannot run this workflow: ${error.message}`;
      if (!(error instanceof PawlError) || error instanceof KeyError) throw error;
      // This throws if Temporal itself is unreachable.
      await this.temporal.pollers(taskQueue);
      return noWorker(this.temporal, taskQueue);
    }
  }

  /** Most releases of a stack end within moments, and querying each of them would only slow them all down. */
  private worthReading({ workflowId, children }: Status<Result>): string[] {
    if (!this.isWatch || !workflowId.startsWith('stack/')) return children;
    const now = performance.now();
    this.listedAt = new Map(children.map((id) => [id, this.listedAt.get(id) ?? now]));
    return children.filter((id) => now - this.listedAt.get(id)! >= briefChildMs);
  }

  private async readChildren(ids: string[]): Promise<LiveStatus[]> {
    this.children = new Map(ids.map((id) => [id, this.children.get(id) ?? new WorkflowObserver(this.temporal)]));
    const statuses = [...this.children].map(async ([id, observer]) => {
      const execution = await this.temporal.describe(id);
      return execution?.running ? [await observer.read(execution)] : [];
    });
    return (await Promise.all(statuses)).flat();
  }
}

export async function whyUnserved(temporal: TemporalConnection, queue: string): Promise<string | undefined> {
  return temporal.background || (await temporal.pollers(queue)).length > 0 ? undefined : noWorker(temporal, queue);
}

export function noWorker(temporal: TemporalConnection, taskQueue: string): string {
  const fix = temporal.background
    ? 'see `pawl local status`'
    : 'start one with `pawl worker`, or check PAWL_TASK_QUEUE';
  return `no worker is answering on task queue "${taskQueue}"; ${fix}`;
}

export type Heading = Pick<Status, 'title' | 'workflowId'>;

export function plainStatus({ title, workflowId }: Heading, state: State, message?: string): Status<never> {
  const status = { state, title, workflowId, steps: [], children: [], warnings: [] };
  if (message === undefined) return status;
  return { ...status, error: { kind: state === 'aborted' ? state : 'failed', message } };
}

/** Prefers the most detailed source: an activity's heartbeat, then a child, then the workflow itself. */
function merge<Result>(own: Status<Result>, heartbeats: Heartbeat[], children: LiveStatus[]): LiveStatus<Result> {
  const sources = [...heartbeats, ...children];
  const counted = [...heartbeats, own, ...children].find(({ total }) => total !== undefined);
  const pods = sources.flatMap((source) => source.pods ?? []);
  // While a workflow is paused or awaits approval, its own reason wins over a stale heartbeat.
  const reason = own.state === 'running' ? sources.find(({ waitingFor }) => waitingFor)?.waitingFor : undefined;
  return {
    ...own,
    steps: own.steps.map((step) => withChildDetail(step, children)),
    waitingFor: reason ?? own.waitingFor,
    pods: pods.length > 0 ? pods : own.pods,
    done: counted?.done,
    total: counted?.total,
    warnings: [...new Set([own, ...children].flatMap(({ warnings }) => warnings))],
    stalled: children.find(({ stalled }) => stalled)?.stalled,
  };
}

/** A stack's step says what its release is doing. */
function withChildDetail(step: StepStatus, children: LiveStatus[]): StepStatus {
  const child = children.find(({ workflowId }) => workflowId === step.child);
  if (!child) return step;
  const current = child.steps.find(({ state }) => state === 'running')?.name.replace(/^roll back: /, '');
  const count = child.total ? `${child.done ?? 0} of ${child.total}` : undefined;
  const waits = child.state === 'paused' || child.state === 'awaiting-approval';
  const detail = [waits && child.state.replace('-', ' '), current, count].filter(Boolean).join(', ');
  return { ...step, detail: detail || step.detail };
}

async function taskFailureOf(
  temporal: TemporalConnection,
  { workflowId, runId }: Execution,
): Promise<string | undefined> {
  const { history } = await temporal.call(({ workflowService, options: { namespace } }) =>
    workflowService.getWorkflowExecutionHistoryReverse({
      namespace,
      execution: { workflowId, runId },
      maximumPageSize: 20,
    }),
  );
  const failures = history?.events?.flatMap((event) => event.workflowTaskFailedEventAttributes?.failure ?? []);
  return failures?.[0]?.message?.split('\n')[0]?.slice(0, 300);
}
