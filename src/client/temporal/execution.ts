import type { Client, WorkflowExecutionDescription } from '@temporalio/client';
import { optionalTsToMs, type Payload } from '@temporalio/common';
import type { Heartbeat } from '../../spec/status.js';

/** What the Temporal server knows about a workflow. Reading it needs no worker. */
export interface Execution {
  workflowId: string;
  runId: string;
  firstRunId: string;
  running: boolean;
  taskQueue: string;
  startedAt: Date;
  summary: string;
  requestDigest?: string;
  /** The command that started the workflow waits to report its outcome. */
  followed?: boolean;
  /** See `RevisionHead.asHelm`. */
  asHelm?: boolean;
  /** Changes whenever the answer to the `status` query may have. */
  version: string;
  heartbeats: Heartbeat[];
  /** A workflow task or an activity is pending. False while it only waits for a person, a timer or a child. */
  needsWorker: boolean;
  /** The latest start or heartbeat of a pending activity, by the server's clock. */
  lastActivityAt: number;
  /** How long a healthy worker may go without a heartbeat. Zero if some work waits for a worker to take it. */
  keepAliveMs: number;
  /** The pending workflow task has failed repeatedly. */
  failing: boolean;
  /** No worker has started the first workflow task. */
  unstarted: boolean;
}

/** `PENDING_WORKFLOW_TASK_STATE_SCHEDULED`. */
const scheduled: number = 1;

/** Whether a pending activity's state is `PENDING_ACTIVITY_STATE_STARTED`. */
export const isStarted = (state: unknown): boolean => Number(state) === 2;

export async function toExecution(found: WorkflowExecutionDescription, client: Client): Promise<Execution> {
  const { workflowId, raw, memo = {} } = found;
  const activities = raw.pendingActivities ?? [];
  const task = raw.pendingWorkflowTask;
  const firstRunId = raw.workflowExecutionInfo?.firstRunId;
  const times = activities.flatMap(({ lastStartedTime, lastHeartbeatTime }) => [lastStartedTime, lastHeartbeatTime]);
  const details = await Promise.all(
    activities.map(({ heartbeatDetails }) => decodeHeartbeat(client, heartbeatDetails?.payloads?.[0])),
  );
  const intervals = activities.map(({ state }, index) => (isStarted(state) && details[index]!.keepAliveMs) || 0);
  return {
    workflowId,
    runId: found.runId,
    firstRunId: firstRunId || found.runId,
    running: found.status.name === 'RUNNING',
    taskQueue: found.taskQueue,
    startedAt: found.startTime,
    summary: typeof memo.summary === 'string' ? memo.summary : `${found.type} ${workflowId}`,
    requestDigest: memo.request as string | undefined,
    followed: memo.followed === true,
    asHelm: memo.asHelm === true,
    version: `${found.runId}/${found.historyLength}`,
    heartbeats: details.map(({ waitingFor, pods, done, total }) => ({ waitingFor, pods, done, total })),
    needsWorker: Boolean(task) || activities.length > 0,
    lastActivityAt: Math.max(0, ...times.map((time) => optionalTsToMs(time) ?? 0)),
    keepAliveMs: task || intervals.length === 0 ? 0 : Math.min(...intervals),
    failing: (task?.attempt ?? 0) > 2,
    unstarted: found.historyLength <= 2 && Number(task?.state) === scheduled && firstRunId === found.runId,
  };
}

async function decodeHeartbeat(client: Client, payload?: Payload): Promise<Heartbeat & { keepAliveMs?: number }> {
  if (!payload) return {};
  const { payloadCodecs, payloadConverter } = client.options.loadedDataConverter;
  let payloads = [payload];
  for (const codec of payloadCodecs.toReversed()) payloads = await codec.decode(payloads);
  return payloadConverter.fromPayload<Heartbeat | undefined>(payloads[0]!) ?? {};
}
