import { selectorString } from '../../kube/api/selector.js';
import type { Kube } from '../../kube/kube.js';
import {
  describeRef,
  type KubeObject,
  type LiveObject,
  refOf,
  type ReleaseRef,
  type StatefulSet,
} from '../../kube/objects.js';
import { concurrently } from '../../runtime/concurrently.js';
import { type ApplyPlan, type ChangeSummary, type DeletionPlan, summarize } from '../../spec/changes.js';
import { PawlError } from '../../spec/errors.js';
import type { Holds } from '../../spec/windows.js';
import { assertStillRemovable } from '../apply/atomic.js';
import { finishRemakes } from '../apply/finish-remakes.js';
import { hookEntries, hooksOf, phasesOf } from '../apply/select-hooks.js';
import { assertMayAutoDelete, assertOwnerGone } from '../drift/deleted-owner.js';
import { byKey, crdKind, type CrdSpec, groupKind, isStatefulSet, keyOf } from '../identity.js';
import { amendRevision, loadLockedRevision, type ReleaseLock } from '../lock.js';
import { handToHelm } from '../ownership/helm-release.js';
import { assertNamespacesAllowed, changeOf } from '../plan/compare-release.js';
import { describeHolds } from '../plan/holds.js';
import { readLiveObjects } from '../plan/live-objects.js';
import { dropUnusedProxySecret } from '../proxy/secret.js';
import { holdsOfDeletion, loadSinceDeployed } from '../revision/kept-holds.js';
import { desiredReleaseOf } from '../revision/load-manifest.js';
import type { InventoryEntry, Revision } from '../revision/revision.js';
import { storeKeys } from '../store/format.js';
import {
  assertReleaseUnlocked,
  deleteRevisions,
  isLockedBy,
  listRevisions,
  loadRevision,
  lockRelease,
} from '../store/index.js';
import { whyKindIsKept } from './keep.js';
import { assertNotRolling, deleteInOrder } from './prune.js';
import { isRecorded, objectsToDelete, type PruneCandidate, pruneCandidatesOf } from './select.js';

export interface UninstallOptions {
  deleteData?: boolean;
  ownerGone?: boolean;
  toHelm?: boolean;
  /** The failed atomic install that this removes. */
  undoes?: number;
  hooks?: boolean;
  wait?: boolean;
}

/** Locks the release, and returns what deleting it will remove and keep. */
export async function beginDeletion(
  lock: ReleaseLock,
  options: UninstallOptions,
): Promise<ChangeSummary & Pick<ApplyPlan, 'revision' | 'hooks'> & { holds?: Holds }> {
  const { activity, kube, ref, holder } = lock;
  const stored = await loadRevision(kube, ref);
  await assertReleaseUnlocked(activity, [stored], holder);
  if (options.ownerGone) await assertOwnerGone(kube, stored, activity.limits);
  if (options.undoes !== undefined) assertStillRemovable(stored, options.undoes);
  const revision = await finishRemakes(lock, stored);
  const runsHooks = options.hooks !== false && !options.toHelm;
  const desiredRelease = runsHooks ? await desiredReleaseOf(kube, revision) : undefined;
  // Once removal has begun, the pre-delete hooks have run, and what they needed may be gone.
  const pre = desiredRelease && !revision.marks.removing ? await hooksOf(kube, desiredRelease, 'pre-delete') : [];
  const post = desiredRelease ? await hooksOf(kube, desiredRelease, 'post-delete') : [];
  const hooks = [...pre, ...post];
  const refs = [...revision.inventory, ...hooks.map((hook) => hook.ref)];
  assertNamespacesAllowed(refs, activity.limits.namespaces);
  const claims = options.toHelm ? [] : await claimsOf(kube, revision);
  const candidates = await selectForDeletion(lock, [...revision.inventory, ...claims], options);
  await assertNotRolling(lock, candidates);
  const isAutomatic = options.ownerGone || options.undoes !== undefined;
  const past = isAutomatic ? [] : await loadSinceDeployed(kube, await listRevisions(kube, ref), revision);

  await lockRelease(activity, kube, ref, holder);
  const entries = byKey(revision.inventory);
  const hooksToRecord = hooks.filter(({ key }) => entries.get(key)?.hook ?? !entries.has(key));
  const put = [...hookEntries(hooksToRecord, entries), ...(options.deleteData ? claims : [])];
  await amendRevision(lock, { basis: revision, put });
  const changes = candidates.map(({ action, entry, note }) =>
    options.toHelm ? changeOf('kept', entry, 'left for Helm') : changeOf(action, entry, note),
  );
  const phases: ApplyPlan['hooks'] = { pre: pre[0] && 'pre-delete', post: post[0] && 'post-delete' };
  return { revision: ref.revision, ...summarize(changes), hooks: phases, holds: holdsOfDeletion(past) };
}

/** What deleting the release would remove, keep and run. Writes nothing. */
export async function planDeletion(kube: Kube, revision: Revision, options: UninstallOptions): Promise<DeletionPlan> {
  const claims = options.toHelm ? [] : await claimsOf(kube, revision);
  const candidates = await selectForDeletion({ kube, ref: revision }, [...revision.inventory, ...claims], options);
  const changes = candidates.map(({ action, entry, note }) =>
    options.toHelm ? changeOf('kept', entry, 'left for Helm') : changeOf(action, entry, note),
  );
  const hooks: DeletionPlan['hooks'] = [];
  for (const phase of phasesOf(!options.toHelm, { operation: 'delete', hooks: options.hooks })) {
    if (phase === 'pre-delete' && revision.marks.removing) continue;
    for (const { ref } of await hooksOf(kube, await desiredReleaseOf(kube, revision), phase))
      hooks.push({ phase, kind: ref.kind, name: ref.name });
  }
  const { namespace, release } = revision;
  const past = await loadSinceDeployed(kube, await listRevisions(kube, revision), revision);
  const waitsFor = describeHolds(holdsOfDeletion(past), false);
  return { namespace, release, counts: summarize(changes).counts, changes, hooks, waitsFor };
}

/** The objects that `deleteData` would delete and a plain delete would keep. Writes nothing. */
export async function dataToDelete(kube: Kube, release: ReleaseRef): Promise<InventoryEntry[]> {
  const head = (await listRevisions(kube, release)).at(-1);
  if (!head) return [];
  const revision = await loadRevision(kube, head);
  const entries = [...revision.inventory, ...(await claimsOf(kube, revision))];
  const candidates = await selectForDeletion({ kube, ref: head }, entries, { deleteData: true });
  return candidates
    .filter(({ action, entry }) => action === 'pruned' && whyKindIsKept(entry))
    .map(({ entry }) => entry);
}

/** The PersistentVolumeClaims that the release's StatefulSets created. They are in no inventory. */
async function claimsOf(kube: Kube, revision: Revision): Promise<InventoryEntry[]> {
  const found = await concurrently(revision.inventory.filter(isStatefulSet), async (entry) => {
    const live = await kube.get<StatefulSet>(entry);
    const prefixes = live?.spec.volumeClaimTemplates?.map(({ metadata }) => `${metadata?.name}-${entry.name}-`) ?? [];
    if (!live || prefixes.length === 0 || !isRecorded(revision, entry, live)) return [];
    const labelSelector = selectorString({ matchLabels: live.spec.selector.matchLabels });
    const query = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', namespace: entry.namespace, labelSelector };
    const isItsOwn = (name: string): boolean =>
      prefixes.some((prefix) => name.startsWith(prefix) && /^\d+$/.test(name.slice(prefix.length)));
    return (await kube.list({ ...query, metadataOnly: true })).filter(({ metadata }) => isItsOwn(metadata.name));
  });
  const known = new Set(revision.inventory.map(keyOf));
  return found
    .flat()
    .map((claim) => ({ ...refOf(claim), uid: claim.metadata.uid }))
    .filter((entry) => !known.has(keyOf(entry)));
}

async function selectForDeletion(
  { kube, ref }: Pick<ReleaseLock, 'kube' | 'ref'>,
  entries: InventoryEntry[],
  options: UninstallOptions,
): Promise<PruneCandidate[]> {
  const candidates = pruneCandidatesOf(ref, entries, await readLiveObjects(kube, ref, entries), options.deleteData);
  const uids = new Set(objectsToDelete(candidates).map(({ metadata }) => metadata.uid));
  return concurrently(candidates, async (candidate): Promise<PruneCandidate> => {
    if (candidate.action === 'kept') return candidate;
    const note = await (groupKind(candidate.live) === 'Namespace'
      ? whyNamespaceIsKept(kube, ref, candidate.entry.name, candidates, uids)
      : whyCrdIsKept(kube, candidate.live, uids));
    return note ? { ...candidate, action: 'kept', note } : candidate;
  });
}

/** `deleteData` covers only this release's data, so a namespace that contains other data is kept. */
async function whyNamespaceIsKept(
  kube: Kube,
  release: ReleaseRef,
  namespace: string,
  candidates: PruneCandidate[],
  deletedUids: Set<string>,
): Promise<string | undefined> {
  if (namespace === release.namespace) return "it holds the release's record";
  const kept = candidates.find(({ action, entry }) => action === 'kept' && entry.namespace === namespace);
  if (kept) return `it holds ${describeRef(kept.entry)}, which is kept`;
  const inside = (kind: string, labelSelector?: string): Promise<LiveObject[]> =>
    kube.list({ apiVersion: 'v1', kind, namespace, labelSelector, metadataOnly: true });
  // Claims, and the records of pawl's releases and of Helm's.
  const found = await Promise.all([
    inside('PersistentVolumeClaim'),
    inside('Secret', `${storeKeys.kind}=revision`),
    inside('Secret', 'owner=helm'),
  ]);
  const foreign = found.flat().find(({ metadata }) => !deletedUids.has(metadata.uid) && !metadata.deletionTimestamp);
  return foreign && describeForeign(foreign);
}

const describeForeign = (foreign: KubeObject): string =>
  `${describeRef(refOf(foreign))} is not the release's, and would be deleted with it`;

async function whyCrdIsKept(kube: Kube, live: LiveObject, deletedUids: Set<string>): Promise<string | undefined> {
  if (groupKind(live) !== crdKind) return undefined;
  const { group, names, versions } = ((await kube.get(refOf(live)))?.spec ?? {}) as CrdSpec;
  const version = versions?.find(({ served }) => served)?.name;
  if (!version) return undefined;
  const resources = await kube.list({ apiVersion: `${group}/${version}`, kind: names!.kind, metadataOnly: true });
  const foreign = resources.find(({ metadata }) => !deletedUids.has(metadata.uid));
  return foreign && describeForeign(foreign);
}

/** Deletes the release's objects, or hands them to Helm. Hooks stay, since post-delete hooks may need them. */
export async function removeObjects(lock: ReleaseLock, options: UninstallOptions): Promise<void> {
  const revision = await amendRevision(lock, { state: 'deleting', marks: { removing: 'yes' } });
  if (options.ownerGone) assertMayAutoDelete(revision, lock.activity.limits);
  const entries = revision.inventory.filter(({ hook }) => !hook);
  if (options.toHelm) return handToHelm(lock, entries);
  const candidates = await selectForDeletion(lock, entries, options);
  await deleteInOrder(lock, objectsToDelete(candidates), options.wait !== false);
  const unreadable = candidates.find(({ live }) => !live)?.entry;
  if (!unreadable) return;
  const problem = 'its API does not answer; delete the release again once it does';
  throw new PawlError('failed', `${describeRef(unreadable)}: ${problem}`);
}

/** Deletes the hooks' objects, the proxy Secret and, last of all, the revisions. */
export async function forgetRelease(lock: ReleaseLock, options: UninstallOptions): Promise<void> {
  const { activity, kube, ref, holder } = lock;
  // An earlier attempt has finished.
  if (!isLockedBy((await listRevisions(kube, ref)).at(-1), holder)) return;
  const revision = await loadLockedRevision(lock);
  if (options.ownerGone) assertMayAutoDelete(revision, activity.limits);
  if (!options.toHelm) {
    const hooks = revision.inventory.filter(({ hook }) => hook);
    const candidates = await selectForDeletion(lock, hooks, options);
    await deleteInOrder(lock, objectsToDelete(candidates), options.wait !== false);
    await dropUnusedProxySecret(kube, ref);
  }
  activity.assertActive();
  await deleteRevisions(kube, ref);
}
