import { amendRevision, loadLockedRevision, type ReleaseLock } from '../lock.js';
import { wasDeployed } from '../revision/history.js';
import { listRevisions, loadRender } from '../store/index.js';
import { pendingPlanMark } from './pending-plan.js';
import { planRelease } from './plan.js';
import { isWithinBasis, planId } from './plan-id.js';

export interface ReviewOptions {
  adopt?: boolean;
  allowRecreate?: boolean;
  hooks?: boolean;
  rollbackTo?: number;
  /** From the check, such as that of a dropped protection. */
  warnings: string[];
  /** The ID of the plan that has been approved. */
  approved?: string;
  /** Or the `planBasis` of what a stage's approval has shown. */
  approvedBasis?: string;
}

export interface Review {
  id: string;
  hasApprovedBasis?: boolean;
}

/** Plans the locked revision against the cluster as it is now, and stores the plan unless it is the approved one. */
export async function reviewRevision(lock: ReleaseLock, options: ReviewOptions): Promise<Review> {
  const { kube, ref, holder } = lock;
  const revision = await loadLockedRevision(lock);
  const [render, heads] = await Promise.all([loadRender(kube, revision), listRevisions(kube, ref)]);
  const draft = {
    ...{ ...ref, render, options: revision.options, content: revision.content, warnings: options.warnings },
    upgrade: heads.some(wasDeployed),
    unchanged: revision.state !== 'pending',
  };
  const plan = await planRelease(kube, draft, options);
  plan.warnings = [...new Set(plan.warnings)];
  const id = planId(plan, revision.renderDigest ?? revision.content.render);
  const hasApprovedBasis = !!options.approvedBasis && isWithinBasis(plan, options.approvedBasis);
  const isApproved = hasApprovedBasis || id === options.approved;
  const marks = pendingPlanMark({ runId: holder.runId, id, plan: isApproved ? undefined : plan });
  await amendRevision(lock, { marks, basis: revision });
  return { id, hasApprovedBasis };
}
