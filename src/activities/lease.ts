import { setTimeout as sleep } from 'node:timers/promises';
import { Context } from '@temporalio/activity';
import type { LeaseServices } from '../lease/location.js';
import { renewLeases } from '../lease/renew.js';
import { releaseLeases, syncLeases } from '../lease/sync.js';
import type { ActivityContext } from '../runtime/activity-context.js';
import { keepAliveMs } from '../spec/heartbeat.js';
import type { LeaseContext, LeaseUpdate, RenewalInput } from '../spec/lease.js';
import { workflowIds } from '../spec/names.js';
import { boundTo, handedOver, type Services } from './adapter.js';
import { auditActivities, type AuditRequest } from './audit.js';

/** Short, because a person is waiting for these activities, and a Lease that is left behind expires anyway. */
const timeoutMs = 5000;

function withTimeout(activity: ActivityContext, services: Services): LeaseServices {
  activity.retryFor(timeoutMs);
  return boundTo(services, AbortSignal.timeout(timeoutMs));
}

export const leaseActivities = {
  syncLeases: (activity: ActivityContext, input: { context: LeaseContext; update: LeaseUpdate }, services: Services) =>
    syncLeases(withTimeout(activity, services), activity.signal, input.context, input.update),

  /** Returns warnings. `events` are best effort. */
  async releaseLeases(
    activity: ActivityContext,
    { own, events }: LeaseContext & { events?: AuditRequest },
    services: Services,
  ): Promise<string[]> {
    if (events) await auditActivities.recordAudit(activity, events).catch(() => undefined);
    const forbidden = await releaseLeases(withTimeout(activity, services), own);
    if (forbidden.length === 0) return [];
    return [
      `the worker may not write Leases in namespace ${forbidden.join(', ')}, so if Temporal is lost, a pause is lost ` +
        'with it and the next command needs `pawl abort` first; grant it leases.coordination.k8s.io',
    ];
  },

  /** Ends a child that `parent` started before it was reset or terminated. False if `workflowId` is not one. */
  async cancelOrphan(
    activity: ActivityContext,
    { parent, workflowId }: { parent: string; workflowId: string },
    services: Services,
  ): Promise<boolean> {
    activity.report({ waitingFor: `${workflowId}, which an earlier run started, to end` });
    const cancel = (): Promise<boolean> => services.cancelChild({ workflowId: parent }, workflowId);
    if (!(await cancel())) return false;
    while (await cancel()) {
      // A release passes a cancellation on only once, and a reset of its rollout forgets it.
      await services.cancelChild({ workflowId }, workflowIds.releaseRollout(workflowId));
      await sleep(250, undefined, { signal: activity.signal });
    }
    return true;
  },
};

/** This activity has nothing to report and is never cancelled, so it heartbeats only to stay alive. */
export function renewalActivity(services: Services): (input: RenewalInput) => Promise<void> {
  return async (input) => {
    const context = Context.current();
    const controller = new AbortController();
    const stop = (): void => controller.abort();
    for (const signal of [services.stopping, context.cancellationSignal]) signal.addEventListener('abort', stop);
    const timer = setInterval(() => context.heartbeat(), keepAliveMs(context.info.heartbeatTimeoutMs!));
    try {
      services.stopping.throwIfAborted();
      await renewLeases(boundTo(services, controller.signal), input, controller.signal);
    } catch {
      // The error may quote what was being read (guarantee "secrets stay in the cluster").
      throw handedOver();
    } finally {
      clearInterval(timer);
      services.stopping.removeEventListener('abort', stop);
      stop();
    }
  };
}
