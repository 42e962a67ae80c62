import { alreadyExists } from '../../kube/errors.js';
import type { Kube } from '../../kube/kube.js';
import type { ActivityContext, LockHolder } from '../../runtime/activity-context.js';
import { hasKind } from '../../spec/errors.js';
import { hookMarksFor } from '../apply/record-hooks.js';
import type { Revision, RevisionHead, RevisionRef } from '../revision/revision.js';
import { discardRevision } from './cleanup.js';
import { storeWrite } from './format.js';
import { encodeRevision, listRevisions, loadRevision } from './heads.js';
import { assertReleaseUnlocked, isLockedBy, lostRace, withLease } from './lock.js';
import { signatureFor } from './signature.js';
import { verifiedInventory } from './verify-inventory.js';

type NewRevision = RevisionRef &
  Pick<Revision, 'description' | 'options' | 'chart' | 'content' | 'digest' | 'proxy' | 'renderDigest' | 'signature'> &
  Partial<Pick<Revision, 'state' | 'inventory' | 'marks' | 'note' | 'asHelm'>> & { holder: LockHolder };

/** Creates the revision and locks the release in one write. If two workflows try, only one succeeds. */
export async function createRevision(activity: ActivityContext, kube: Kube, request: NewRevision): Promise<Revision> {
  const heads = await listRevisions(kube, request);
  const existing = heads.find((head) => head.revision >= request.revision);
  await assertReleaseUnlocked(activity, heads, request.holder);
  if (existing && (existing.revision !== request.revision || !isLockedBy(existing, request.holder)))
    throw lostRace(request);
  const revision = existing
    ? await loadRevision(kube, existing)
    : await writeRevision(activity, kube, request, heads.at(-1));
  if (request.revision === 1) return revision;

  // Another workflow may have locked the previous revision since the read above. `lockRelease` also reads again after
  // its write, so at least one of the two sees the other.
  const earlier = (await listRevisions(kube, request)).filter((head) => head.revision < request.revision);
  await assertReleaseUnlocked(activity, earlier, request.holder).catch(async (error: unknown) => {
    if (hasKind(error, 'refused')) await discardRevision(kube, request, request.holder);
    throw error;
  });
  return revision;
}

async function writeRevision(
  activity: ActivityContext,
  kube: Kube,
  request: NewRevision,
  previous?: RevisionHead,
): Promise<Revision> {
  const { namespace, release, holder, description, options, chart, content, digest, proxy } = request;
  const lease = holder.lease ?? (await activity.leases?.take())?.[0];
  const before = previous && (await loadRevision(kube, previous));
  const isRetry = !!before && !!digest && before.digest === digest && before.description === description;
  const now = new Date().toISOString();
  const revision: Revision = {
    ...{ namespace, release, revision: request.revision, description, options, chart, content, digest, proxy },
    note: request.note,
    asHelm: request.asHelm,
    labels: options.labels,
    renderDigest: request.renderDigest,
    signature: request.signature,
    holder: withLease(holder, lease),
    state: request.state ?? 'pending',
    createdAt: now,
    updatedAt: now,
    drift: options.drift ?? false,
    inventory: request.inventory ?? (before ? await verifiedInventory(kube, before) : []),
    marks: { ...(isRetry && hookMarksFor(holder, before)), ...request.marks },
  };
  const secret = await encodeRevision(revision);
  Object.assign(secret.metadata.annotations!, await signatureFor(kube, revision));
  activity.assertActive();
  try {
    await kube.create(secret, storeWrite);
    return revision;
  } catch (error) {
    if (!alreadyExists(error)) throw error;
    const winner = await loadRevision(kube, request);
    if (isLockedBy(winner, holder)) return winner;
    await assertReleaseUnlocked(activity, [winner], holder);
    throw lostRace(request);
  }
}
