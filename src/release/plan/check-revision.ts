import type { ReleaseRef } from '../../kube/objects.js';
import { assertUnlocked } from '../../rollout/lock.js';
import { concurrently } from '../../runtime/concurrently.js';
import type { AuditEntry } from '../../spec/audit.js';
import { type ApplyPlan, type Operation, type Remake, stages, summarize } from '../../spec/changes.js';
import type { Recorded } from '../../spec/release.js';
import { isRemovable, removableMark } from '../apply/atomic.js';
import { checkReleaseGates } from '../apply/await-gates.js';
import { finishRemakes } from '../apply/finish-remakes.js';
import { findUnfinishedJobs, removesItself } from '../apply/job-ttl.js';
import { hookEntries, phasesOf } from '../apply/select-hooks.js';
import { isAwaited } from '../apply/wait.js';
import { pendingWriteFor } from '../apply/write.js';
import { byKey, isStatefulSet, keyOf } from '../identity.js';
import { amendRevision, type ReleaseLock } from '../lock.js';
import { isOurs } from '../ownership/belongs-to.js';
import { readOwner } from '../ownership/owner.js';
import { findConfigChanges } from '../pod-config/config-changes.js';
import { podConfigMark, podConfigOf } from '../pod-config/record.js';
import { podConfigBefore, withConfigWritten } from '../pod-config/rejected-pods.js';
import { configStampsMark } from '../pod-config/stamps.js';
import { findPodsUsing } from '../prune/find-in-use.js';
import { assertNotRolling } from '../prune/prune.js';
import { objectsToDelete } from '../prune/select.js';
import { wasDeployed } from '../revision/history.js';
import { keptHolds, loadSinceDeployed } from '../revision/kept-holds.js';
import { desiredReleaseOf } from '../revision/load-manifest.js';
import type { InventoryEntry } from '../revision/revision.js';
import { isLockedBy, listRevisions, loadRevision, lockRelease } from '../store/index.js';
import { assertSignedIfRequired } from '../store/signature.js';
import { verifiedInventory } from '../store/verify-inventory.js';
import { appliedEntry, type ObjectComparison } from './compare-object.js';
import { changesAnything, compareRelease } from './compare-release.js';
import { hooksMayUnblock, postHookWarnings } from './post-hooks.js';
import type { SharedDryRuns } from './shared-dry-runs.js';

interface CheckOptions {
  operation: Exclude<Operation, 'delete'>;
  adopt?: boolean;
  allowRecreate?: boolean;
  hooks?: boolean;
  wait?: boolean;
  atomic?: boolean;
  dryRuns?: SharedDryRuns;
  /** Who asked for the revision. It is recorded with the pending writes. */
  entry?: AuditEntry;
}

const maxSmallWrites = 100;

/**
 * Plans a recorded revision, and refuses it if the server would. Then records the pending writes in the inventory, so
 * that a crash cannot leave an object that the release does not know of.
 */
export async function checkRevision(
  lock: ReleaseLock,
  recorded: Recorded & { from?: number },
  options: CheckOptions,
): Promise<ApplyPlan> {
  const { activity, kube, ref, holder } = lock;
  const isFirst = recorded.created && ref.revision === 1;
  const [stored, listed] = await Promise.all([loadRevision(kube, ref), isFirst ? undefined : listRevisions(kube, ref)]);
  const heads = listed ?? [stored];
  assertSignedIfRequired(activity.limits, stored);
  const revision = await finishRemakes(lock, stored);
  const owner = revision.options.owner && (await readOwner(kube, ref.namespace, revision.options.owner));
  const marks = {
    checked: 'yes',
    ...(owner && { owner: JSON.stringify(owner) }),
    ...(options.operation === 'rollback' && { rollback: 'yes' }),
  };
  const desiredRelease = await desiredReleaseOf(kube, { ...revision, marks: { ...revision.marks, ...marks } });
  const config = recorded.created
    ? await findConfigChanges(kube, { ...desiredRelease, revision: ref.revision }, heads.slice(0, -1))
    : undefined;
  if (config) desiredRelease.configStamps = config.stamps;
  const phases = phasesOf(recorded.created, options);
  // A new revision's inventory was verified when it was inherited. An unchanged apply prunes by the stored one.
  const needsVerifying = !recorded.created && revision.inventory.some(({ namespace }) => namespace !== ref.namespace);
  const inventory = needsVerifying ? await verifiedInventory(kube, revision) : revision.inventory;
  const next = { ...ref, render: desiredRelease.render, heads: heads.slice(0, -1) };
  const isUndoing = heads.some((head) => head.revision === recorded.from && wasDeployed(head));
  const [podConfig, past] = await Promise.all([
    recorded.created ? podConfigBefore(kube, next, recorded.from, podConfigOf(revision)) : undefined,
    recorded.created && !isUndoing ? loadSinceDeployed(kube, next.heads) : [],
  ]);
  const holds = keptHolds(past, revision.options.rollout, next.render);
  const found = await compareRelease(kube, desiredRelease, inventory, {
    phases,
    rejected: podConfig?.rejected,
    adopt: options.adopt,
    allowRecreate: options.allowRecreate,
    deployed: revision.state === 'deployed',
    namespaces: activity.limits.namespaces,
    limits: activity.limits,
    dryRuns: options.dryRuns,
    onProgress: (done, total) => activity.report({ done, total }),
  });
  const { pruneCandidates, hooks } = found;
  const statefulSets = found.comparisons.flatMap(({ rollout }) => rollout?.live ?? []);
  await concurrently(statefulSets, (live) => assertUnlocked(activity, live, holder.workflowId));
  await assertNotRolling(lock, pruneCandidates);
  await checkReleaseGates(kube, revision.options.rollout, {
    wait: options.wait,
    undoing: options.operation === 'rollback',
    hasStatefulSets: found.comparisons.some(({ rollout }) => rollout),
  });

  const wasLocked = isLockedBy(revision, holder);
  const isLocked = wasLocked || changesAnything(found);
  const waitsBeforePrune =
    options.wait === false && (await findPodsUsing(kube, objectsToDelete(pruneCandidates))).size > 0;
  const unfinishedJobs =
    options.wait !== false || waitsBeforePrune ? await findUnfinishedJobs(kube, found.comparisons) : [];
  const comparisons = isLocked
    ? found.comparisons.map((comparison) => withRunningJobRewritten(comparison, unfinishedJobs))
    : found.comparisons;
  const removes = options.atomic && recorded.created && (await isRemovable(kube, heads, found));
  if (isLocked) {
    if (!wasLocked) await lockRelease(activity, kube, ref, holder);
    const entries = byKey(inventory);
    const planned = comparisons.map((comparison) => plannedEntry(ref, comparison, entries.get(comparison.desired.key)));
    const hookObjects = hooks.map(({ hook }) => hook);
    const kept = new Set([...entries.keys(), ...planned.map(keyOf), ...hookObjects.map(({ key }) => key)]);
    const writesConfig = comparisons.some((one) => one.desired.stage === 'configuration' && isWrittenInStage(one));
    const record = podConfig && !writesConfig ? withConfigWritten(podConfig, ref.revision) : podConfig;
    await amendRevision(lock, {
      basis: revision,
      drop: revision.inventory.map(keyOf).filter((key) => !kept.has(key)),
      marks: {
        ...marks,
        ...podConfigMark(record),
        ...configStampsMark(config?.stamps),
        ...(removes && { [removableMark]: 'yes' }),
      },
      put: [...hookEntries(hookObjects, entries), ...planned],
      entry: options.entry,
    });
  }
  const [pre, post] = phases.map((phase) => hooks.find((hook) => hook.phase === phase)?.phase);
  const fallback = recorded.created ? heads.findLast(({ state }) => state === 'deployed')?.revision : undefined;
  const remakes = comparisons.flatMap(remakeOf);
  const recreates = comparisons.flatMap(({ recreate, desired: { stage, key }, live }) =>
    recreate ? [{ stage, key, uid: live!.metadata.uid }] : [],
  );
  const leavesChanges = changesAnything(found) || hooks.length > 0 || fallback !== heads.at(-2)?.revision;
  return {
    ...summarize(found.changes),
    revision: ref.revision,
    chart: recorded.chart,
    isLocked,
    stages: stages.flatMap((stage) => {
      const inStage = comparisons.filter(({ desired }) => desired.stage === stage);
      const { counts } = summarize(inStage.map(({ action, desired }) => ({ ...desired.ref, action })));
      return inStage.some(isWrittenInStage) ? [{ stage, counts }] : [];
    }),
    isSmall: comparisons.filter(isWrittenInStage).length <= maxSmallWrites || undefined,
    hooks: { pre, post },
    statefulSets: comparisons
      .filter(({ rollout }) => rollout)
      .map(({ desired: { ref }, action }) => ({
        namespace: ref.namespace!,
        name: ref.name,
        installed: action === 'created',
      })),
    rollout: revision.options.rollout,
    keptHolds: holds,
    wasNeverDeployed: (recorded.from !== undefined && !isUndoing) || undefined,
    awaitsReadiness: comparisons.some(({ desired }) => isAwaited(desired)),
    waitsBeforePrune: waitsBeforePrune || undefined,
    unfinishedJobs,
    remakes: remakes.length > 0 ? remakes : undefined,
    recreates: recreates.length > 0 ? recreates : undefined,
    hooksMayUnblock: hooksMayUnblock(found, post, options) || undefined,
    fallback,
    rollsBack: ((options.atomic || revision.options.rollout?.onFailure === 'rollback') && leavesChanges) || undefined,
    removes: removes || undefined,
    owned: !!owner,
    hasNotes: desiredRelease.render.notes ? true : undefined,
    proxy: recorded.proxy,
    warnings: [
      ...recorded.warnings,
      ...found.warnings,
      ...(config?.warnings ?? []),
      ...postHookWarnings(found, options),
    ],
  };
}

function remakeOf({ remake, rollout }: ObjectComparison): Remake[] {
  if (!remake || !rollout?.live) return [];
  const { namespace = '', name, uid } = rollout.live.metadata;
  const sizes = Object.keys(remake.sizes).length > 0 ? remake.sizes : undefined;
  const restartsPods = rollout.restarts.length >= (rollout.live.spec.replicas ?? 1) || undefined;
  return [{ namespace, name, uid, sizes, restartsPods }];
}

/** Rewrites a Job that an earlier apply left running, to defer its TTL until pawl has seen it end. */
function withRunningJobRewritten(comparison: ObjectComparison, unfinishedJobs: string[]): ObjectComparison {
  const { action, desired } = comparison;
  const isRunning = action === 'unchanged' && unfinishedJobs.includes(desired.key) && removesItself(desired.object);
  return isRunning && !desired.installOnly ? { ...comparison, action: 'configured' } : comparison;
}

/** The rollout, not the stage, writes the content of an existing StatefulSet. */
function isWrittenInStage(comparison: ObjectComparison): boolean {
  const { action, desired, adopting, handOverReplicas, changesOwner, remake } = comparison;
  if (action === 'configured' && isStatefulSet(desired.object))
    return !!(adopting || handOverReplicas || changesOwner || remake);
  return action !== 'unchanged';
}

function plannedEntry(
  release: ReleaseRef,
  comparison: ObjectComparison,
  entry: InventoryEntry | undefined,
): InventoryEntry {
  const { desired, live, adopting, handOverReplicas, changesOwner, confirmed, recreate } = comparison;
  const { ref } = desired;
  if (!isWrittenInStage(comparison)) {
    if (!live) return { ...ref, uid: entry?.uid };
    if (confirmed && !isStatefulSet(ref)) return appliedEntry(desired.object, live);
    return { ...ref, uid: live.metadata.uid, applied: entry?.applied, seen: entry?.seen };
  }
  // An object that is not ours yet gets no UID, or a failed adoption would let a later apply prune it.
  const uid = live && isOurs(release, live, entry) ? live.metadata.uid : undefined;
  const isPlainApply =
    !adopting && !handOverReplicas && !changesOwner && !isStatefulSet(ref) && !live?.metadata.deletionTimestamp;
  return { ...ref, uid, pendingWrite: isPlainApply && !recreate ? pendingWriteFor(live) : 'read-first' };
}
