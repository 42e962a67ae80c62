import { recordEvents, type RunOutcome } from '../audit/events.js';
import { recordOnRevision } from '../audit/revision.js';
import { recordOnStatefulSet } from '../audit/statefulset.js';
import type { ActivityContext } from '../runtime/activity-context.js';
import { concurrently } from '../runtime/concurrently.js';
import { nextWindow } from '../runtime/windows.js';
import type { AuditEntry, AuditSubject } from '../spec/audit.js';
import { PawlError } from '../spec/errors.js';
import type { NextWindow, Schedule } from '../spec/windows.js';

export interface AuditRequest {
  subject: AuditSubject;
  entries: AuditEntry[];
  outcome?: RunOutcome;
}

/** Short, because the end of a run waits for its record, and an abort may be for a cluster that is down. */
const retryMs = 5000;
/** A busy API server can take this long to answer, and an Event that is cut off is not tried again. */
const timeoutMs = 30_000;

export const auditActivities = {
  recordAudit(activity: ActivityContext, request: AuditRequest): Promise<void> {
    activity.retryFor(retryMs);
    return writeAudit(activity, request);
  },

  findNextWindow(_: ActivityContext, { schedule }: { schedule: Schedule }): Promise<NextWindow | undefined> {
    return Promise.resolve(nextWindow(schedule, Date.now()));
  },
};

/** Fails if the entries could not be written. The Events are best effort, as they are in Kubernetes. */
export async function writeAudit(
  activity: ActivityContext,
  { subject, entries, outcome }: AuditRequest,
): Promise<void> {
  const { revisions, workloads } = subject;
  const write = async (): Promise<void> => {
    if (entries.length === 0) return;
    if (revisions)
      await concurrently(revisions, async (one) => recordOnRevision(await activity.connect(one), one, entries));
    else await concurrently(workloads, async (set) => recordOnStatefulSet(await activity.connect(set), set, entries));
  };
  const events = concurrently(workloads, async (workload) =>
    recordEvents(await activity.connect(workload), workload, entries, outcome),
  ).catch(() => undefined);
  // Whatever is still running ends with the activity.
  const late = new Promise<'late'>((resolve) => setTimeout(resolve, timeoutMs, 'late').unref());
  const written = await Promise.race([write(), late]).finally(() => Promise.race([events, late]));
  if (written === 'late') throw new PawlError('failed', 'the cluster did not answer in time');
}
