// Each activity costs Temporal three transactions, which is more than the writes of a small release. So one activity
// takes as many of its steps as it can, and the workflow takes those that are left one by one.
import type { QuickOutcome, Stage } from '../../spec/changes.js';
import { isPermanent, isTransient } from '../../spec/errors.js';
import { byKey } from '../identity.js';
import { assertLocked, type ReleaseLock } from '../lock.js';
import { storedObjects } from '../revision/load-manifest.js';
import type { Revision } from '../revision/revision.js';
import { loadRevision } from '../store/heads.js';
import { isLockedBy } from '../store/lock.js';
import { type FinishOptions, finishRelease } from './finish.js';
import { type StageOptions, StageWriter } from './stages.js';

export interface QuickOptions extends Pick<StageOptions, 'adopt' | 'unfinishedJobs'> {
  stages: Stage[];
  /** Set if nothing is to be awaited or pruned after the stages. */
  finish?: FinishOptions;
}

/** After this long no further stage begins here, so that the status never shows a finished stage for long. */
const maxMs = 1000;

export async function applyAtOnce(lock: ReleaseLock, options: QuickOptions): Promise<QuickOutcome> {
  const { activity, kube, ref, holder } = lock;
  const { stages, finish } = options;
  const stored = await loadRevision(kube, ref);
  // An earlier attempt has got to its end. `finishRelease` tells that from a lost lock.
  if (finish && !isLockedBy(stored, holder) && (await isWritten(lock, stored))) return { applied: stages, deferred: 0 };
  assertLocked(lock, stored);

  const outcome: QuickOutcome = { applied: [], deferred: 0 };
  const writer = new StageWriter(lock, stored);
  const deadline = performance.now() + maxMs;
  try {
    await writer.recording(async () => {
      for (const stage of stages) {
        if (outcome.applied.length > 0) {
          if (performance.now() > deadline) return;
          // A pause between two stages stops the second, as it does between two activities.
          await activity.leases?.assertNotStopped();
        }
        const deferred = await writer.write({ ...options, stage }).catch((error: unknown) => {
          // A later stage that must be tried again gets its own step, so that the status names it.
          if (outcome.applied.length === 0 || !isTransient(error) || activity.signal.aborted) throw error;
        });
        if (deferred === undefined) return;
        outcome.deferred = stage === 'resources' ? 0 : outcome.deferred + deferred;
        outcome.applied.push(stage);
      }
    });
  } catch (error) {
    if (!isPermanent(error) || activity.signal.aborted || outcome.applied.length === stages.length) throw error;
    return { ...outcome, failure: { kind: error.kind, message: error.message } };
  }
  if (!finish || outcome.deferred > 0 || outcome.applied.length < stages.length) return outcome;
  // A failure to record the revision is no reason to roll it back, so it is left for that step to meet and report.
  return { ...outcome, warnings: await finishRelease(lock, finish, writer.revision).catch(() => undefined) };
}

/** The inventory may also list writes that this revision never makes, such as a failed revision's hooks. */
async function isWritten({ kube }: ReleaseLock, revision: Revision): Promise<boolean> {
  const entries = byKey(revision.inventory);
  return (await storedObjects(kube, revision)).every(({ key }) => !entries.get(key)?.pendingWrite);
}
