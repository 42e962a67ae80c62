import type { Services } from '../activities/adapter.js';
import type { TemporalConnection } from '../client/temporal/connection.js';
import { isStarted } from '../client/temporal/execution.js';
import { find } from '../client/temporal/start.js';
import type { Clusters } from '../kube/connection/connect.js';
import { readRevisionSecrets } from '../release/revision/read-secrets.js';
import { SharedAnswers } from '../runtime/shared-answers.js';
import { parseDuration } from '../spec/duration.js';
import { isTransient, PawlError } from '../spec/errors.js';
import { defaultLeaseMs, leaseChangedSignal, type LeaseSet, renewerId, renewIntervalMs } from '../spec/lease.js';
import type { WorkerLimits } from '../spec/limits.js';

/** Connects only if the worker's allow-lists include the context and the namespace. */
export function limitedConnect(clusters: Clusters, limits: WorkerLimits, defaultContext?: string): Services['connect'] {
  const assertAllowed = (what: 'context' | 'namespace', name: string | undefined): void => {
    const allowed = limits[`${what}s`];
    if (name === undefined || !allowed || allowed.includes(name)) return;
    throw new PawlError('refused', `${what} ${name}: this worker allows only ${allowed.join(', ')} (--allow-${what})`);
  };
  /** Context names differ between machines, so a context that this worker lacks is matched by cluster ID. */
  const contextOf = async (cluster: string, requested: string): Promise<string | undefined> => {
    const candidates = limits.contexts ?? [defaultContext];
    const tries = candidates.map(async (context) => (await clusters.connect({ context, cluster })).context);
    return Promise.any(tries).catch(({ errors }: AggregateError) => {
      const transientError = (errors as unknown[]).find(isTransient);
      const others = limits.contexts ? 'no allowed one leads' : 'its own does not lead';
      const problem = `this worker has no such context, and ${others} to cluster ${cluster}`;
      throw transientError ?? new PawlError('refused', `context ${requested}: ${problem}`);
    });
  };
  return async ({ context: requested, cluster, namespace }) => {
    const isUnknown = requested !== undefined && cluster !== undefined && !clusters.contexts().includes(requested);
    const context = isUnknown ? await contextOf(cluster, requested) : (requested ?? defaultContext);
    assertAllowed('context', context);
    // Without `cluster` this sends no request and runs no credential plugin, so it is safe before the next checks.
    const kube = await clusters.connect({ context });
    assertAllowed('context', kube.context);
    assertAllowed('namespace', namespace);
    const verified = await clusters.connect({ context: kube.context, cluster });
    return verified.confinedTo(limits).withRevisionReader(readRevisionSecrets);
  };
}

/** `WORKFLOW_EXECUTION_STATUS_RUNNING`. */
const running: number = 1;

const minLeaseMs = 5000;
const maxLeaseMs = 3_600_000;

function leaseMs(text = process.env.PAWL_LEASE_DURATION): number {
  const ms = text ? parseDuration(text) : defaultLeaseMs;
  if (ms !== undefined && ms >= minLeaseMs && ms <= maxLeaseMs) return ms;
  throw new PawlError('input', 'PAWL_LEASE_DURATION must be a duration from 5s to 1h, such as 60s');
}

export function temporalServices(temporal: TemporalConnection): Omit<Services, 'connect' | 'limits' | 'stopping'> {
  return {
    leaseMs: leaseMs(),
    unavailable: new Set(),
    readableAt: new Map(),
    parentStates: new SharedAnswers(),
    async workflowState({ workflowId, runId }) {
      // Another Temporal server may use the same workflow ID, so the run ID must match too (guarantee "one writer").
      const found = await find(temporal, workflowId, runId);
      return !found ? 'unknown' : found.running ? 'running' : 'closed';
    },
    abort: (holder) => temporal.withWorkflow(holder, (handle) => handle.signal('abort')),
    async isWanted({ workflowExecution: execution, activityId, attempt }) {
      const { workflowExecutionInfo, pendingActivities } = await temporal.call(
        ({ workflowService, options: { namespace } }) =>
          workflowService.describeWorkflowExecution({ namespace, execution }),
      );
      const own = pendingActivities.find((pending) => pending.activityId === activityId);
      return Number(workflowExecutionInfo?.status) === running && isStarted(own?.state) && own?.attempt === attempt;
    },
    async startRenewing(input, taken) {
      await temporal.call((client) =>
        client.workflow.start('renewLeases', {
          workflowId: renewerId(input.holder),
          workflowIdConflictPolicy: 'USE_EXISTING',
          taskQueue: temporal.taskQueue,
          args: [input],
          memo: { taken },
          // The Leases are fresh, and many a run ends before they need renewing.
          startDelay: renewIntervalMs(input.durationMs),
        }),
      );
    },
    async takenBy(holder) {
      const renewer = await temporal.withWorkflow({ workflowId: renewerId(holder) }, (handle) => handle.describe());
      return renewer?.status.name === 'RUNNING' ? ((renewer.memo?.taken as number[] | undefined) ?? []) : [];
    },
    notify: ({ workflowId }) => temporal.withWorkflow({ workflowId }, (handle) => handle.signal(leaseChangedSignal)),
    async currentRun({ workflowId, runId }) {
      const latest = await temporal.describe(workflowId);
      return latest?.running && latest.firstRunId === runId ? latest.runId : undefined;
    },
    async cancelChild(parent, workflowId) {
      const child = await temporal.withWorkflow({ workflowId }, (handle) => handle.describe());
      const holder = (child?.memo?.leases as LeaseSet | undefined)?.holder;
      if (child?.status.name !== 'RUNNING' || holder?.workflowId !== parent.workflowId) return false;
      if (parent.runId !== undefined && parent.runId !== holder.runId) return false;
      await temporal.withWorkflow({ workflowId, runId: child.runId }, (handle) => handle.cancel());
      return true;
    },
  };
}
