import type { ReleaseRef } from '../../kube/objects.js';
import { PawlError } from '../../spec/errors.js';
import type { ApplyInput, ProxyOutcome } from '../../spec/release.js';
import type { ReleaseLock } from '../lock.js';
import { type Condition, notifyOwner, ownerStampOf } from '../ownership/owner.js';
import { dropUnusedProxySecret } from '../proxy/secret.js';
import { prune } from '../prune/prune.js';
import type { Revision } from '../revision/revision.js';
import { failedRunOf } from '../store/heads.js';
import {
  deleteRevisions,
  discardRevision,
  finishRevision,
  isLockedBy,
  listRevisions,
  loadRevision,
  unstage,
} from '../store/index.js';
import { isSigned } from '../store/signature.js';
import { finishRemakes } from './finish-remakes.js';
import { restoreJobTtls } from './job-ttl.js';

export interface FinishOptions {
  /** Whether anything was written. */
  isLocked: boolean;
  wait: boolean;
  /** Pruned pods keep their configuration until they are gone, even without `wait`. */
  waitsBeforePrune?: boolean;
  historyMax?: number;
  proxy?: ProxyOutcome;
}

/** Ends a successful apply. `stored` is the revision, if the caller has just written it. Returns warnings. */
export async function finishRelease(lock: ReleaseLock, options: FinishOptions, stored?: Revision): Promise<string[]> {
  const { kube, ref, holder } = lock;
  const { isLocked, wait, historyMax } = options;
  const revision = stored ?? (await loadRevision(kube, ref));
  if (isLockedBy(revision, holder)) {
    await restoreJobTtls(lock, revision);
    await prune(lock, revision, wait || !!options.waitsBeforePrune);
    await dropUnusedProxySecret(kube, revision);
  }
  if (isLocked) await finishRevision(kube, ref, holder, { state: 'deployed', historyMax });

  const message = `revision ${ref.revision} of release ${ref.release}, ${revision.chart.name} ${revision.chart.version}`;
  const conditions: Condition[] = [
    { type: 'Reconciled', status: 'True', reason: 'Reconciled', message },
    { type: 'Ready', status: wait ? 'True' : 'Unknown', reason: wait ? 'Ready' : 'NotAwaited', message },
  ];
  if (options.proxy) {
    const { failed, reason, message } = options.proxy;
    conditions.push({ type: 'ProxyConfigFailed', status: failed ? 'True' : 'False', reason, message });
  }
  const { owner } = revision.options;
  if (!isLocked) return notifyOwner(kube, ref, owner, { conditions });
  return notifyOwner(kube, ref, owner, {
    conditions,
    generation: ownerStampOf(revision)?.generation,
    event: { id: `${holder.runId}.${ref.revision}`, type: 'Normal', reason: 'Applied', message: `Applied ${message}` },
  });
}

export interface ReleaseFailure extends Pick<ApplyInput, 'owner' | 'historyMax' | 'staged'> {
  state: 'failed' | 'aborted';
  message: string;
}

/** Records the workflow's failure and unlocks the release, so that no revision stays pending. Returns warnings. */
export async function abandonRelease(lock: ReleaseLock<ReleaseRef>, failure: ReleaseFailure): Promise<string[]> {
  const { kube, ref, holder } = lock;
  const { state, message, historyMax, staged } = failure;
  // Only now is it certain that no retried step will need the staged chart (guarantee "a crash loses nothing").
  if (staged) await unstage(kube, ref, Object.values(staged));
  const warnings = await cleanUpAfterFailure(lock);
  const locked = (await listRevisions(kube, ref)).filter((head) => isLockedBy(head, holder));
  let { owner } = failure;
  for (const head of locked.reverse()) {
    const revision = await loadRevision(kube, head);
    const { marks, options } = revision;
    // An unsigned revision could name any cluster-scoped owner, such as a Node, whose conditions matter.
    if (options.owner && (isSigned(revision) || (await kube.resource(options.owner))?.namespaced))
      owner ??= options.owner;
    // A revision has written nothing before `checkRevision` passes, so it leaves no history.
    if (head.state === 'pending' && !marks.checked) {
      await discardRevision(kube, head, holder);
      continue;
    }
    const isOnlyRevision = (await listRevisions(kube, ref)).length === 1;
    if (isOnlyRevision && marks.imported === holder.runId) await deleteRevisions(kube, ref);
    else if (head.state === 'pending' || head.state === 'deleting') {
      await finishRevision(kube, head, holder, { state, description: message.split('\n')[0], historyMax });
    } else {
      const failedRun = failedRunOf(holder, state, message);
      await finishRevision(kube, head, holder, { state: head.state, failedRun, historyMax: 0 });
    }
    break;
  }
  const reason = state === 'aborted' ? 'Aborted' : 'Failed';
  const ownerWarnings = await notifyOwner(kube, ref, owner, {
    conditions: ['Reconciled', 'Ready'].map((type) => ({ type, status: 'False', reason, message })),
    event: { id: `${holder.runId}.failed`, type: 'Warning', reason, message },
  });
  return [...warnings, ...ownerWarnings];
}

/** Returns errors as warnings, since the failure must still be recorded. */
async function cleanUpAfterFailure(lock: ReleaseLock<ReleaseRef>): Promise<string[]> {
  const { kube, ref, holder } = lock;
  const head = (await listRevisions(kube, ref)).at(-1);
  if (!head || !isLockedBy(head, holder)) return [];
  const cleanUps = [
    [finishRemakes, 'a StatefulSet may be missing until the next apply'],
    [restoreJobTtls, 'a Job may lack its ttlSecondsAfterFinished until the next apply'],
  ] as const;
  const warnings: string[] = [];
  let revision: Revision | undefined;
  for (const [cleanUp, risk] of cleanUps) {
    try {
      await cleanUp({ ...lock, ref: head }, (revision ??= await loadRevision(kube, head)));
    } catch (error) {
      if (!(error instanceof PawlError)) throw error;
      warnings.push(`${risk}: ${error.message}`);
    }
  }
  return warnings;
}
