import { hasStatus, retryOnConflict } from '../kube/errors.js';
import type { Kube } from '../kube/kube.js';
import type { Pod, StatefulSet } from '../kube/objects.js';
import type { ActivityContext, LockHolder } from '../runtime/activity-context.js';
import { isTransient, PawlError } from '../spec/errors.js';
import type { PlannedTarget, RollPlan } from '../spec/step.js';
import { interferenceWith, lockOf, newLock, ownLock, type RolloutLock, withLock } from './lock-record.js';
import { getObserved, listPods, notFound, revisionOf, setRef } from './observe/read-statefulset.js';
import { describeSet, partitionOf, withoutPreviousTemplate, withSpec, writeStatefulSet } from './statefulset.js';

/** Locks every target that changes. The order is fixed, so that of two competing rollouts one gets all the locks. */
export async function lockTargets(activity: ActivityContext, plan: RollPlan): Promise<void> {
  const key = ({ cluster, namespace, name }: PlannedTarget): string => `${cluster}/${namespace}/${name}`;
  const targets = plan.targets.filter(({ changes }) => changes).sort((a, b) => (key(a) < key(b) ? -1 : 1));
  const leases = (await activity.leases?.take()) ?? [];
  for (const target of targets) {
    const kube = await activity.connect(target);
    const live = await getObserved(kube, target);
    if (!live) throw notFound(kube, target);
    if (ownLock(live, plan.holder)) continue;
    await assertUnlocked(activity, live);
    const here = leases.filter(({ cluster }) => cluster === target.cluster);
    const holder = { ...plan.holder, lease: here.find(({ namespace }) => namespace === target.namespace) ?? here[0] };
    const locked = withPlanned(withNewLock(live, await listPods(kube, live), holder), lockOf(live), target);
    activity.assertActive();
    await writeStatefulSet(kube, locked);
  }
}

/** The new lock inherits what an unfinished rollout recorded, as far as the StatefulSet still matches that record. */
export function withNewLock(live: StatefulSet, pods: Pod[], holder: LockHolder): StatefulSet {
  const { currentRevision = '', updateRevision } = live.status ?? {};
  const onDelete = partitionOf(live) === null;
  const fresh = {
    ...newLock(live, holder, onDelete ? revisionOf(pods[0]) : currentRevision),
    byDelete: onDelete && pods.some((pod) => revisionOf(pod) !== currentRevision),
  };
  const old = lockOf(live);
  if (!old?.dirty) return withLock(withoutPreviousTemplate(live), fresh);
  const sameTemplate = old.template === fresh.template;
  const finishedByHand = !sameTemplate && pods.every((pod) => revisionOf(pod) === updateRevision);
  // After a halt, the next command starts the count towards `approveAfter` again. But a reset of a release, a stack or a
  // fleet halts its own rollout and starts another, and that must not let more pods pass unapproved.
  const goesOn = sameTemplate && (!old.halted || isOfOneCommand(old, holder));
  const lock: RolloutLock = {
    ...fresh,
    dirty: true,
    pendingAfterPod: old.pendingAfterPod,
    // After a halt, somebody may have put a pod back in service by hand, so it is drained again before it stops.
    hooks: old.hooks?.map((entry) => (old.halted && entry.beforePod ? { ...entry, beforePod: 'started' } : entry)),
    rejected: old.rejected,
    ...(sameTemplate && { patch: old.patch, replicas: old.replicas, growTo: old.growTo }),
    ...(goesOn && { moved: old.moved, approved: old.approved, allPassed: old.allPassed }),
    ...(goesOn && { handOver: old.handOver, batch: old.batch }),
    ...(old.partition === fresh.partition && { strategy: old.strategy, byDelete: old.byDelete }),
    ...(!finishedByHand && { trusted: old.trusted }),
  };
  return withLock(finishedByHand ? withoutPreviousTemplate(live) : live, lock);
}

function isOfOneCommand({ lease: one }: LockHolder, { lease: other }: LockHolder): boolean {
  return !!one && !!other && (one.fleet?.runId ?? one.runId) === (other.fleet?.runId ?? other.runId);
}

/** Keeps the record of each hook that the plan will not run again. Under `leavePods` the strategy stays `OnDelete`. */
function withPlanned(set: StatefulSet, old: RolloutLock | undefined, target: PlannedTarget): StatefulSet {
  const { rolloutHooks = [], alreadyStarted, rules } = target;
  const kept = Object.entries(old?.ran ?? {}).filter(([hook]) => !rolloutHooks.some((due) => due === hook));
  const ran = kept.length > 0 ? Object.fromEntries(kept) : undefined;
  return withLock(set, { ...lockOf(set)!, ran, alreadyStarted, ...(rules.leavePods && { byDelete: true }) });
}

/** Throws if a workflow has the lock, unless it is a child of the workflow `parentId` (guarantee "one writer"). */
export async function assertUnlocked(
  activity: Pick<ActivityContext, 'workflowId' | 'workflowState' | 'leases'>,
  set: StatefulSet,
  parentId?: string,
): Promise<void> {
  const lock = lockOf(set);
  if (!lock || lock.halted || (parentId && lock.workflowId.startsWith(`${parentId}/`))) return;
  const state = await activity.workflowState(lock);
  // Temporal allows one running execution per ID, so this is the workflow's own lock, from before a reset.
  if (state === 'running' && lock.workflowId === activity.workflowId) return;
  if (state !== 'running' && ((await activity.leases?.isStale(lock, state === 'closed')) ?? state === 'closed')) return;
  const where = `statefulset/${set.metadata.name} -n ${set.metadata.namespace}`;
  const advice =
    state === 'running'
      ? `Follow it: pawl watch ${where}    Stop it: pawl abort ${where}`
      : `This Temporal server does not know it, so it may be running on another. If it is gone: pawl abort ${where}`;
  throw new PawlError('refused', `${describeSet(set)} is being rolled by ${lock.workflowId}\n  ${advice}`);
}

type LockedSet = { live: StatefulSet; lock: RolloutLock };

/** Throws if the lock is lost, or another writer changed the template or partition. */
export async function getLockedSet(kube: Kube, plan: RollPlan, target: PlannedTarget): Promise<LockedSet> {
  const live = await getObserved(kube, target);
  const interference = live ? interferenceWith(live, plan.holder) : 'somebody else deleted it';
  if (!live || interference) throw new PawlError('refused', `StatefulSet ${target.label}: ${interference}`);
  return { live, lock: ownLock(live, plan.holder)! };
}

/** Records a hook. It retries here, because throwing would retry the activity and so run the hook again. */
export async function updateLock(
  activity: ActivityContext,
  kube: Kube,
  target: PlannedTarget,
  holder: LockHolder,
  update: (lock: RolloutLock) => RolloutLock,
): Promise<void> {
  await retryOnConflict(
    async () => {
      const set = await kube.get<StatefulSet>(setRef(target));
      const lock = set && lockOf(set);
      if (!set || lock?.runId !== holder.runId) throw lockLost(target);
      activity.assertActive();
      return withLock(set, update(lock));
    },
    (set) => writeStatefulSet(kube, set),
    { mayRetry: (error) => hasStatus(error, 409) || isTransient(error) },
  );
}

export function lockLost({ label }: PlannedTarget): PawlError {
  return new PawlError('refused', `StatefulSet ${label}: this rollout no longer holds its lock`);
}

/**
 * Call this right before a write that stops a pod or changes a template. It ends the activity if the Lease is lost, or
 * records a pause or an abort. The workflow handles that control, and reruns the activity after a resume.
 */
export async function assertMayWrite(activity: ActivityContext, plan: RollPlan): Promise<void> {
  if (plan.targets.some(({ changes }) => changes)) await activity.leases?.assertMayWrite();
  activity.assertActive();
}

/** The same write adds the replicas that were waiting for it. */
export async function recordApproval(activity: ActivityContext, plan: RollPlan, target: PlannedTarget): Promise<void> {
  const kube = await activity.connect(target);
  const { live, lock } = await getLockedSet(kube, plan, target);
  if (lock.approved) return;
  const replicas = Math.max(live.spec.replicas ?? 1, lock.growTo ?? 0);
  await assertMayWrite(activity, plan);
  await writeStatefulSet(kube, withLock(withSpec(live, { replicas }), { ...lock, approved: true, growTo: undefined }));
}
