import type { Kube } from '../kube/kube.js';
import type { ActivityContext, LockHolder } from '../runtime/activity-context.js';
import { type AuditEntry, maxRevisionEntries, withEntries } from '../spec/audit.js';
import { PawlError, transient } from '../spec/errors.js';
import { byKey } from './identity.js';
import type { InventoryEntry, Revision, RevisionRef } from './revision/revision.js';
import { loadRevision } from './store/heads.js';
import { isLockedBy, lockLost, updateRevision } from './store/lock.js';
import { assertSignedIfRequired, isSigned } from './store/signature.js';

export interface ReleaseLock<Ref = RevisionRef> {
  activity: ActivityContext;
  kube: Kube;
  ref: Ref;
  holder: LockHolder;
  /** Applies to each hook and each wait separately. */
  timeoutMs: number;
}

/** Throws if the workflow has lost its lock (guarantee "one writer"). */
export async function loadLockedRevision(lock: ReleaseLock): Promise<Revision> {
  const revision = await loadRevision(lock.kube, lock.ref);
  assertLocked(lock, revision);
  return revision;
}

export function assertLocked({ activity, ref, holder }: ReleaseLock, revision: Revision): void {
  if (!isLockedBy(revision, holder)) throw lockLost(ref);
  assertSignedIfRequired(activity.limits, revision);
}

interface Amendment extends Partial<Pick<Revision, 'state' | 'marks'>> {
  /** Entries to add, or to replace the ones with the same key. */
  put?: InventoryEntry[];
  drop?: string[];
  entry?: AuditEntry;
  /** The revision that the change was computed from. If that is unsigned, a signed revision refuses the change. */
  basis?: Revision;
}

/** One write, which fails if the lock is lost or this attempt has been replaced. */
export function amendRevision(
  { activity, kube, ref, holder }: ReleaseLock,
  { put = [], drop = [], entry, state, marks, basis }: Amendment,
): Promise<Revision> {
  return updateRevision(kube, ref, holder, (revision) => {
    activity.assertActive();
    assertSignedIfRequired(activity.limits, revision);
    if (basis && !isSigned(basis) && isSigned(revision)) {
      throw new PawlError(transient, `revision ${ref.revision} was rewritten during this step`);
    }
    const entries = byKey([...revision.inventory, ...put]);
    for (const key of drop) entries.delete(key);
    const audit = entry && withEntries(revision.audit, [entry], maxRevisionEntries);
    return { state, inventory: [...entries.values()], marks: { ...revision.marks, ...marks }, audit };
  });
}
