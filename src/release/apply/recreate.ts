import { describeRef } from '../../kube/objects.js';
import type { Recreate } from '../../spec/changes.js';
import { isPermanent, PawlError } from '../../spec/errors.js';
import { byKey } from '../identity.js';
import { amendRevision, loadLockedRevision, type ReleaseLock } from '../lock.js';
import { mayWrite, notOursError } from '../ownership/belongs-to.js';
import { checkSuccessor, whyNotRecreated } from '../plan/check-recreate.js';
import { expectedDryRunErrors } from '../plan/expected-errors.js';
import { recordConfigWritten } from '../pod-config/rejected-pods.js';
import { awaitDeletion, deleteObject } from '../prune/prune.js';
import { storedObjects } from '../revision/load-manifest.js';
import { withTtlPending } from './job-ttl.js';
import type { StageOptions } from './stages.js';
import { writeObject } from './write.js';

export type RecreateOptions = { recreate: Recreate; endsStage: boolean } & Pick<
  StageOptions,
  'adopt' | 'unfinishedJobs'
>;

/** Deletes one object and creates it again. Once it is deleted, no pause, abort or window holds the create back. */
export async function recreateObject(lock: ReleaseLock, options: RecreateOptions): Promise<void> {
  await deleteAndCreate(lock, options);
  if (options.recreate.stage === 'configuration' && options.endsStage)
    await recordConfigWritten(lock, await loadLockedRevision(lock));
}

async function deleteAndCreate(lock: ReleaseLock, options: RecreateOptions): Promise<void> {
  const { recreate, adopt = false, unfinishedJobs = [] } = options;
  const { activity, kube, ref } = lock;
  const revision = await loadLockedRevision(lock);
  const entry = byKey(revision.inventory).get(recreate.key);
  // An earlier attempt has finished.
  if (!entry?.pendingWrite) return;
  const stored = await storedObjects(kube, revision, ({ kind }) => kind === entry.kind);
  const found = stored.find(({ key }) => key === recreate.key)!;
  const desired = unfinishedJobs.includes(found.key) ? withTtlPending(found, revision.revision) : found;
  const subject = describeRef(desired.ref);

  const live = await kube.get(desired.ref, { metadataOnly: true });
  const old = live?.metadata.uid === recreate.uid ? live : undefined;
  if (old && !old.metadata.deletionTimestamp) {
    // It may have changed hands, or been annotated to be kept, since the check.
    if (!adopt && !mayWrite(ref, desired, entry, old)) throw notOursError(ref, old);
    const never = whyNotRecreated(old);
    if (never) throw new PawlError('refused', `${subject} is not deleted to be made again: ${never}`);
    // A pause or a window may have come since the check. That one has judged the range of ports and the user's rights,
    // so this one need be no stricter than a rollback's.
    await checkSuccessor({ kube, isExpectedError: expectedDryRunErrors([], []), rollback: true }, desired);
    await deleteObject(lock, old, true);
  }
  activity.leases?.markBegun();
  try {
    if (old) await awaitDeletion(lock, [old]);
    const written = await writeObject(lock, desired, entry, adopt);
    await amendRevision(lock, { put: [written], basis: revision });
  } catch (error) {
    if (!isPermanent(error)) throw error;
    throw new PawlError('failed', `${subject} has been deleted, and is not made again yet: ${error.message}`);
  }
}
