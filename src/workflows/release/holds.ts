import type { Review } from '../../activities/release.js';
import type { AuditAction, AuditEntry } from '../../spec/audit.js';
import { type ApplyPlan, describeCounts } from '../../spec/changes.js';
import { requiresApproval } from '../../spec/policy-layers.js';
import { type Schedule, scheduleOf } from '../../spec/windows.js';
import { runActivity } from '../frame/activities.js';
import type { Run } from '../frame/run.js';
import { changedWorkloads } from '../frame/workloads.js';
import { appliesAtOnce } from './at-once.js';
import { type ReleaseRequest, scopeOf } from './steps.js';

/**
 * Tells people of a revision that has something to write, and records who asked for it. `stored` is that entry, if the
 * check has put it on the revision.
 */
export function beginRevision(
  run: Run,
  request: ReleaseRequest,
  plan: ApplyPlan,
  action: AuditAction,
  { detail, stored }: { detail?: string; stored?: AuditEntry } = {},
): void {
  if (!plan.isLocked) return;
  const { context, cluster, namespace, release } = request;
  const { revision, chart, counts } = plan;
  const workloads = changedWorkloads(request, plan.changes);
  const subject = { revisions: [{ context, cluster, namespace, release, revision }], workloads };
  const isCarried = !isHeld(run, plan) && appliesAtOnce(run, plan);
  // Only its Events are left to write, and a workload that does not exist yet gets none.
  const isWritten = isCarried && workloads.every(({ isNew }) => isNew);
  run.begin({
    detail: `${action === 'rollback' ? 'a rollback, as ' : ''}revision ${revision}, ${chart.name} ${chart.version}: ${describeCounts(counts)}`,
    record: stored ? { subject, entry: isWritten ? undefined : stored } : { subject, action, detail },
    isCarried,
  });
}

export function isHeld(run: Run, plan: ApplyPlan): boolean {
  const asks = needsApproval(run, plan) || !!run.mandate.approvedBasis;
  return plan.isLocked && (asks || run.windows.apply(windowsOf(plan)) || !!plan.keptHolds);
}

function needsApproval(run: Run, { rollout, keptHolds }: ApplyPlan): boolean {
  return !run.mandate.approved && (requiresApproval(rollout) || !!keptHolds?.requireApproval);
}

function windowsOf({ rollout, keptHolds }: ApplyPlan): Schedule {
  return scheduleOf(rollout?.windows, keptHolds?.windows);
}

/**
 * Holds a checked revision before its first write, until its plan is approved and a window is open. Either wait may
 * take days, so `check` runs again after each, and a plan that has changed is asked about again. Returns the last check.
 */
export async function hold<Plan extends ApplyPlan & { from?: number }>(
  run: Run,
  request: ReleaseRequest,
  first: Plan,
  check: () => Promise<Plan>,
): Promise<Plan> {
  const { adopt, allowRecreate, hooks } = request;
  const needsOwn = needsApproval(run, first);
  const asks = needsOwn || !!run.mandate.approvedBasis;
  const windows = windowsOf(first);
  run.mandate.keptWindows = first.keptHolds?.statefulSets;
  let plan = first;
  let approved: string | undefined;
  for (;;) {
    const { revision, warnings, from: rollbackTo } = plan;
    const input = { ...scopeOf(request), adopt, allowRecreate, hooks, revision, warnings, rollbackTo, approved };
    const approvedBasis = needsOwn || approved ? undefined : run.mandate.approvedBasis;
    const review = (): Promise<Review> =>
      runActivity('Store the plan for approval', 'reviewRevision', { ...input, approvedBasis });
    const { id, hasApprovedBasis }: Partial<Review> = asks ? await run.pausable(review) : {};
    if (id !== approved && !hasApprovedBasis) {
      const again = (approved ?? approvedBasis) ? 'the cluster has changed since the last approval, so a new ' : '';
      const what = `revision ${revision} (${describeCounts(plan.counts)})`;
      const question = `${again}approval of ${what}, plan ${id}; read it with \`pawl status\`, and give it with \`pawl approve\``;
      await run.step(
        'approval',
        () => run.untilApproved(question, id),
        () => `plan ${id}`,
      );
      approved = id;
    } else if (!(await run.windows.untilOpen(windows))) break;
    const checked = await check();
    // Some warnings come only from the check that stores the revision.
    plan = { ...checked, warnings: [...new Set([...plan.warnings, ...checked.warnings])] };
  }
  run.windows.enforce(windows);
  return plan;
}
