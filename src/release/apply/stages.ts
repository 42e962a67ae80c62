import { concurrently } from '../../runtime/concurrently.js';
import type { Recreate, Stage } from '../../spec/changes.js';
import { isRepair } from '../../spec/names.js';
import { assertMayRepair } from '../drift/unsigned.js';
import { byKey, crdKind, groupKind, isStatefulSet } from '../identity.js';
import { amendRevision, loadLockedRevision, type ReleaseLock } from '../lock.js';
import { type DesiredObject, desiredObjects } from '../plan/desired-objects.js';
import { ownWebhookErrors } from '../plan/expected-errors.js';
import { recordConfigWritten } from '../pod-config/rejected-pods.js';
import { desiredReleaseOf } from '../revision/load-manifest.js';
import type { InventoryEntry, Revision } from '../revision/revision.js';
import { withTtlPending } from './job-ttl.js';
import { isLastInStage } from './order.js';
import { awaitEstablished, writeObject } from './write.js';

export type StageOptions = { stage: Stage; adopt?: boolean; unfinishedJobs?: string[]; recreates?: Recreate[] };

export async function applyStage(lock: ReleaseLock, options: StageOptions): Promise<number> {
  const writer = new StageWriter(lock, await loadLockedRevision(lock));
  return writer.recording(() => writer.write(options));
}

/** Makes a revision's pending writes, and notes them in its inventory. */
export class StageWriter {
  private readonly entries: Map<string, InventoryEntry>;
  private readonly unrecorded: InventoryEntry[] = [];

  constructor(
    private readonly lock: ReleaseLock,
    public revision: Revision,
  ) {
    this.entries = byKey(revision.inventory);
  }

  /** Records what `work` writes, also after a failure, so that the next attempt resumes from there. */
  async recording<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } finally {
      const put = this.unrecorded.splice(0);
      if (put.length > 0 && !this.lock.activity.signal.aborted)
        this.revision = await amendRevision(this.lock, { put, basis: this.revision });
    }
  }

  /**
   * Returns how many writes it deferred to the last stage, because they must pass the release's own webhook, which is
   * not serving yet. It leaves the `recreates` to `recreateObject`.
   */
  async write({ stage, adopt = false, unfinishedJobs = [], recreates = [] }: StageOptions): Promise<number> {
    const { lock, revision, entries } = this;
    const { activity, kube } = lock;
    const desiredRelease = await desiredReleaseOf(kube, revision);
    const isLastStage = stage === 'resources';
    const pending = (await desiredObjects(kube, desiredRelease))
      .filter((desired) => entries.get(desired.key)?.pendingWrite && (isLastStage || desired.stage === stage))
      .filter(({ key }) => !recreates.some((one) => one.key === key))
      .map((desired) => (unfinishedJobs.includes(desired.key) ? withTtlPending(desired, revision.revision) : desired));
    // The revision may have been edited since the repair began.
    if (isRepair(lock.holder)) for (const { ref } of pending) assertMayRepair(revision, activity.limits, ref);
    const isOwnWebhookDown = ownWebhookErrors(desiredRelease.render.objects);
    let done = 0;
    const write = async (desired: DesiredObject): Promise<void> => {
      try {
        const entry = await writeObject(lock, desired, entries.get(desired.key)!, adopt);
        if (groupKind(desired.object) === crdKind) await awaitEstablished(lock, desired.object);
        entries.set(desired.key, entry);
        this.unrecorded.push(entry);
        activity.report({ done: ++done, total: pending.length });
      } catch (error) {
        const canDefer = !isLastStage && !isStatefulSet(desired.object);
        if (!canDefer || !isOwnWebhookDown(error)) throw error;
      }
    };
    const early = pending.filter(({ object }) => !isLastInStage(object));
    const late = pending.filter(({ object }) => isLastInStage(object));
    await concurrently(early, write);
    await concurrently(late, write);
    const endsStage = !recreates.some((one) => one.stage === stage);
    if (stage === 'configuration' && endsStage) await recordConfigWritten(lock, revision);
    return pending.length - done;
  }
}
