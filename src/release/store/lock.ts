// A release's lock is the `holder` of its latest revision (guarantee "one writer").
import type { Kube } from '../../kube/kube.js';
import type { ReleaseRef } from '../../kube/objects.js';
import type { ActivityContext, LockHolder } from '../../runtime/activity-context.js';
import { PawlError, transient } from '../../spec/errors.js';
import { defaultHistoryMax, isRepair } from '../../spec/names.js';
import { hookMarksFor } from '../apply/record-hooks.js';
import type { Revision, RevisionHead, RevisionRef } from '../revision/revision.js';
import { trimHistory } from './cleanup.js';
import { changeRevision, changeSeenRevision, describeRelease, failedRunOf, listRevisions } from './heads.js';
import { assertSignedIfRequired } from './signature.js';

type RevisionChange = Partial<Pick<Revision, 'state' | 'inventory' | 'marks' | 'description' | 'failedRun' | 'audit'>>;

export function isLockedBy(head: RevisionHead | undefined, holder: LockHolder | undefined): boolean {
  return !!holder && head?.holder?.workflowId === holder.workflowId && head.holder.runId === holder.runId;
}

/** Throws if a workflow other than `holder` has the lock, unless that lock is stale. */
export async function assertReleaseUnlocked(
  activity: ActivityContext,
  heads: RevisionHead[],
  holder?: LockHolder,
): Promise<void> {
  const latest = heads.at(-1);
  if (!latest?.holder || isLockedBy(latest, holder)) return;
  const state = await activity.workflowState(latest.holder);
  // A user's workflow has priority over a drift repair: it aborts the repair, and retries until the lock is free.
  const preempts = isRepair(latest.holder) && !isRepair(holder);
  if (preempts && state === 'running') await activity.abort(latest.holder);
  if (preempts && state === 'unknown') await activity.leases?.abort(latest.holder);
  const closed = state === 'closed';
  if (state !== 'running' && ((await activity.leases?.isStale(latest.holder, closed)) ?? closed)) return;
  const locked = `${describeRelease(latest)} is held by the workflow ${latest.holder.workflowId}`;
  const abort = `pawl abort ${latest.release} -n ${latest.namespace}`;
  const detail =
    state === 'running'
      ? 'is still running'
      : `this Temporal namespace does not know\n  If it is not running elsewhere, unlock the release: ${abort}`;
  throw new PawlError(preempts ? transient : 'refused', `${locked}, which ${detail}`);
}

/** Locks the release without creating a revision. `ref` must still be its latest revision. */
export async function lockRelease(
  activity: ActivityContext,
  kube: Kube,
  ref: RevisionRef,
  holder: LockHolder,
): Promise<void> {
  const isLatest = async (): Promise<boolean> => (await listRevisions(kube, ref)).at(-1)?.revision === ref.revision;
  if (!(await isLatest())) throw lostRace(ref);
  await changeRevision(kube, ref, async (current) => {
    assertSignedIfRequired(activity.limits, current);
    await assertReleaseUnlocked(activity, [current], holder);
    const [lease] = (await activity.leases?.take()) ?? [];
    activity.assertActive();
    return { holder: withLease(holder, lease), marks: { ...current.marks, ...hookMarksFor(holder, current) } };
  });
  if (await isLatest()) return;
  await changeRevision(kube, ref, (current) => (isLockedBy(current, holder) ? { holder: undefined } : {}));
  throw lostRace(ref);
}

export function withLease({ workflowId, runId }: LockHolder, lease: LockHolder['lease']): LockHolder {
  return lease ? { workflowId, runId, lease } : { workflowId, runId };
}

/** `change` may run more than once, and on a revision that is out of date. */
export function updateRevision(
  kube: Kube,
  ref: RevisionRef,
  holder: LockHolder,
  change: (revision: Revision) => RevisionChange,
): Promise<Revision> {
  return changeSeenRevision(kube, ref, (current) => {
    if (!isLockedBy(current, holder)) throw lockLost(ref);
    return change(current);
  });
}

export async function unlockRelease(kube: Kube, ref: ReleaseRef): Promise<boolean> {
  const latest = (await listRevisions(kube, ref)).at(-1);
  if (!latest?.holder) return false;
  const failedRun = failedRunOf(latest.holder, 'aborted', `${describeRelease(ref)}: aborted`);
  await changeRevision(kube, latest, (current) =>
    isLockedBy(current, latest.holder)
      ? { holder: undefined, failedRun, state: current.state === 'pending' ? 'aborted' : current.state }
      : {},
  );
  return true;
}

export function lockLost(ref: RevisionRef): PawlError {
  return new PawlError('refused', `${describeRelease(ref)}: this workflow lost the lock on revision ${ref.revision}`);
}

export function lostRace(ref: ReleaseRef): PawlError {
  return new PawlError('refused', `${describeRelease(ref)}: another workflow has just recorded a revision; try again`);
}

export async function finishRevision(
  kube: Kube,
  ref: RevisionRef,
  holder: LockHolder,
  { historyMax = defaultHistoryMax, ...change }: RevisionChange & { state: Revision['state']; historyMax?: number },
): Promise<Revision> {
  // Trims before unlocking, so that no rollback can be reading a revision that is being deleted.
  const heads = await trimHistory(kube, ref, historyMax, (latest) => isLockedBy(latest, holder));

  const revision = await changeSeenRevision(kube, ref, (current) => {
    if (isLockedBy(current, holder)) return { ...change, holder: undefined };
    // An earlier attempt made this write, and its response was lost.
    if (current.state === change.state || current.state === 'superseded') return {};
    throw lockLost(ref);
  });

  const settled = (state: Revision['state']): Revision['state'] => {
    if (state === 'pending') return 'failed';
    return state === 'deployed' && change.state === 'deployed' ? 'superseded' : state;
  };
  const stale = heads.filter(
    (head) => head.revision < ref.revision && (head.holder || settled(head.state) !== head.state),
  );
  await Promise.all(
    stale.map((head) =>
      changeSeenRevision(kube, head, ({ state, updatedAt }) => ({
        state: settled(state),
        holder: undefined,
        updatedAt,
      })),
    ),
  );
  return revision;
}
