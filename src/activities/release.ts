import { setTimeout as sleep } from 'node:timers/promises';
import type { ReleaseRef } from '../kube/objects.js';
import { applyAtOnce, type QuickOptions } from '../release/apply/at-once.js';
import { awaitGates } from '../release/apply/await-gates.js';
import { abandonRelease, type FinishOptions, finishRelease, type ReleaseFailure } from '../release/apply/finish.js';
import { awaitHeldPod } from '../release/apply/held-pods.js';
import { type HookOptions, runHooks } from '../release/apply/hooks.js';
import { recreateObject } from '../release/apply/recreate.js';
import { remakeForRevision } from '../release/apply/remake.js';
import { applyStage } from '../release/apply/stages.js';
import { beginTests, endTests, runTests } from '../release/apply/test.js';
import { awaitReadiness, type ReadinessOptions } from '../release/apply/wait.js';
import { beginRepair, endRepair } from '../release/drift/repair.js';
import { loadLockedRevision, type ReleaseLock } from '../release/lock.js';
import { importHelmRelease } from '../release/ownership/helm-release.js';
import { checkRevision } from '../release/plan/check-revision.js';
import { reviewRevision } from '../release/plan/review.js';
import { SharedDryRuns } from '../release/plan/shared-dry-runs.js';
import { replacingRejectedPods } from '../release/pod-config/rejected-pods.js';
import { beginDeletion, forgetRelease, removeObjects } from '../release/prune/uninstall.js';
import { recordRevision, recordRollback } from '../release/revision/record.js';
import { describeRelease, listRevisions } from '../release/store/index.js';
import { awaitFileSystems, growClaims } from '../release/volumes/grow.js';
import type { ActivityContext, LockHolder } from '../runtime/activity-context.js';
import { SharedAnswers } from '../runtime/shared-answers.js';
import type { AuditEntry } from '../spec/audit.js';
import type { ApplyPlan, QuickOutcome } from '../spec/changes.js';
import { defaultTimeout, toMs } from '../spec/duration.js';
import { PawlError } from '../spec/errors.js';
import type { ClusterRef } from '../spec/fields.js';
import type { ApplyInput, RollbackInput } from '../spec/release.js';
import { sharingLists } from '../stack/shared-reads.js';
import { type AuditRequest, writeAudit } from './audit.js';

export type { Review } from '../release/plan/review.js';

/** The release that an activity works on, and the workflow that holds its lock. */
export interface ReleaseScope extends ClusterRef {
  namespace: string;
  release: string;
  holder: LockHolder;
  timeout?: string;
}

export interface RevisionScope extends ReleaseScope {
  revision: number;
}

/** Cleaning up after a failure must not keep the user waiting for the full timeout. */
const cleanupTimeoutMs = 60_000;

/** A record that takes longer gets an activity of its own, which holds up no step. */
const auditWaitMs = 1000;

/**
 * The releases of a stack start together, and their checks ask much the same. None takes an answer from before its own
 * start, since a release that it needs may have added a webhook or an object by then.
 */
const checkAnswers = new SharedAnswers();

async function connect(activity: ActivityContext, scope: ReleaseScope): Promise<ReleaseLock<ReleaseRef>> {
  const { context, cluster, namespace, release, holder, timeout = defaultTimeout } = scope;
  const timeoutMs = toMs(timeout);
  activity.retryFor(timeoutMs);
  const kube = await activity.connect({ context, cluster, namespace });
  return { activity, kube, ref: { namespace, release }, holder, timeoutMs };
}

async function releaseLockOf(activity: ActivityContext, scope: RevisionScope): Promise<ReleaseLock> {
  const lock = await connect(activity, scope);
  return { ...lock, ref: { ...lock.ref, revision: scope.revision } };
}

async function latestLockOf(activity: ActivityContext, scope: ReleaseScope): Promise<ReleaseLock> {
  const { kube, ref } = await connect(activity, scope);
  const head = (await listRevisions(kube, ref)).at(-1);
  if (head) return releaseLockOf(activity, { ...scope, revision: head.revision });
  throw new PawlError('input', `${describeRelease(ref)} does not exist; \`pawl list -A\` shows those that do`);
}

function withLock<Scope, Lock, Input, Result>(
  lockOf: (activity: ActivityContext, scope: Scope) => Promise<Lock>,
  work: (lock: Lock, input: Input) => Promise<Result>,
): (activity: ActivityContext, input: Scope & Input) => Promise<Result> {
  return async (activity, input) => work(await lockOf(activity, input), input);
}

export const releaseActivities = {
  async prepareApply(
    activity: ActivityContext,
    { input, holder, entry }: { input: ApplyInput; holder: LockHolder; entry?: AuditEntry },
  ): Promise<ApplyPlan> {
    const { adopt, allowRecreate, hooks, wait, atomic } = input;
    const ask = checkAnswers.fromNow(activity.signal);
    const release = await connect(activity, { ...input, holder });
    if (adopt || input.adoptHelm) await importHelmRelease(release);
    const recorded = await recordRevision(activity, { input, holder });
    const lock = await releaseLockOf(activity, { ...input, holder, revision: recorded.revision });
    if (input.sealed && recorded.created && recorded.revision === 1) lock.kube = sharingLists(lock.kube, ask);
    return checkRevision(lock, recorded, {
      operation: recorded.upgrade ? 'upgrade' : 'install',
      adopt,
      allowRecreate,
      hooks,
      wait,
      atomic,
      dryRuns: new SharedDryRuns(false, ask),
      entry,
    });
  },

  async prepareRollback(
    activity: ActivityContext,
    { input, holder, undoes }: { input: RollbackInput; holder: LockHolder; undoes?: number },
  ): Promise<ApplyPlan & { from: number }> {
    const recorded = await recordRollback(activity, { input, holder, undoes });
    const lock = await releaseLockOf(activity, { ...input, holder, revision: recorded.revision });
    const { allowRecreate, hooks, wait } = input;
    const plan = await checkRevision(lock, recorded, { operation: 'rollback', allowRecreate, hooks, wait });
    return { ...plan, from: recorded.from };
  },

  recheckRevision: withLock(
    releaseLockOf,
    async (lock, { adopt, allowRecreate, wait }: Pick<ApplyInput, 'adopt' | 'allowRecreate' | 'wait'>) => {
      const { revision, chart } = await loadLockedRevision(lock);
      const recorded = { revision, chart, created: false, upgrade: true, warnings: [] };
      return checkRevision(lock, recorded, { operation: 'upgrade', adopt, allowRecreate, wait });
    },
  ),

  applyStage: withLock(releaseLockOf, applyStage),

  applyAtOnce: withLock(
    releaseLockOf,
    async (lock, input: QuickOptions & { audit?: AuditRequest }): Promise<QuickOutcome & { isRecorded: boolean }> => {
      const recording =
        input.audit &&
        writeAudit(lock.activity, input.audit).then(
          () => true,
          () => false,
        );
      const outcome = await applyAtOnce(lock, input);
      return {
        ...outcome,
        isRecorded: (await Promise.race([recording, sleep(auditWaitMs, false, { ref: false })])) ?? false,
      };
    },
  ),

  recreateObject: withLock(releaseLockOf, recreateObject),

  awaitReadiness: withLock(releaseLockOf, (lock, input: ReadinessOptions) =>
    replacingRejectedPods(lock, () => awaitReadiness(lock, input)),
  ),

  abandonRelease: async (activity: ActivityContext, input: ReleaseScope & ReleaseFailure) =>
    abandonRelease(await connect(activity, { ...input, timeout: `${cleanupTimeoutMs}ms` }), input),

  growClaims: withLock(releaseLockOf, growClaims),
  remakeStatefulSet: withLock(releaseLockOf, remakeForRevision),
  awaitFileSystems: withLock(releaseLockOf, awaitFileSystems),
  awaitHeldPod: withLock(releaseLockOf, awaitHeldPod),
  awaitGates: withLock(releaseLockOf, awaitGates),
  reviewRevision: withLock(releaseLockOf, reviewRevision),
  runHooks: withLock(releaseLockOf, (lock, input: HookOptions) => runHooks(lock, input)),
  finishRelease: withLock(releaseLockOf, (lock, input: FinishOptions) => finishRelease(lock, input)),
  beginDeletion: withLock(latestLockOf, beginDeletion),
  removeObjects: withLock(releaseLockOf, removeObjects),
  forgetRelease: withLock(releaseLockOf, forgetRelease),
  beginTests: withLock(latestLockOf, beginTests),
  runTests: withLock(releaseLockOf, runTests),
  endTests: withLock(connect, endTests),
  beginRepair: withLock(latestLockOf, beginRepair),
  endRepair: withLock(connect, endRepair),
};
