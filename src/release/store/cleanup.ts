import type { Kube } from '../../kube/kube.js';
import { type LiveObject, refOf, type ReleaseRef } from '../../kube/objects.js';
import type { LockHolder } from '../../runtime/activity-context.js';
import type { RevisionHead, RevisionRef } from '../revision/revision.js';
import { forgetBlob } from './content.js';
import { secretRef, storeKeys } from './format.js';
import { decodeHead, listSecrets } from './heads.js';

/** A younger blob that no revision refers to may have been staged by a command that is just starting. */
const abandonedAfterMs = 3_600_000;

type StoredHead = RevisionHead & { secret: LiveObject };
type StoredRecords = { heads: StoredHead[]; chunks: LiveObject[] };

async function listRecords(kube: Kube, ref: ReleaseRef): Promise<StoredRecords> {
  const secrets = await listSecrets(kube, ref);
  const ofKind = (kind: string): LiveObject[] => secrets.filter((it) => it.metadata.labels?.[storeKeys.kind] === kind);
  const heads = ofKind('revision').map((secret) => ({ ...decodeHead(secret), secret }));
  return { heads: heads.sort((a, b) => a.revision - b.revision), chunks: ofKind('blob') };
}

const idOf = (chunk: LiveObject): string => chunk.metadata.labels?.[storeKeys.blob] ?? '';
const idsIn = (heads: StoredHead[]): Set<string> => new Set(heads.flatMap(({ content }) => Object.values(content)));
const isAbandoned = (chunk: LiveObject): boolean =>
  Date.now() - Date.parse(chunk.metadata.creationTimestamp ?? '') > abandonedAfterMs;

/**
 * Deletes `heads`, then each blob that no other head refers to, if it was theirs or `shouldDelete` selects it. In that
 * order, a crash leaves no revision without its content.
 */
async function remove(
  kube: Kube,
  ref: ReleaseRef,
  records: StoredRecords,
  heads: StoredHead[],
  shouldDelete?: (chunk: LiveObject) => boolean,
): Promise<void> {
  for (const { secret } of heads) {
    await kube.delete(refOf(secret), { uid: secret.metadata.uid, resourceVersion: secret.metadata.resourceVersion });
  }
  const freed = idsIn(heads);
  const used = idsIn(records.heads.filter((head) => !heads.includes(head)));
  const unused = records.chunks.filter((it) => !used.has(idOf(it)) && (freed.has(idOf(it)) || shouldDelete?.(it)));
  for (const chunk of unused) forgetBlob(kube, ref, idOf(chunk));
  await Promise.all(unused.map((chunk) => kube.delete(refOf(chunk), { uid: chunk.metadata.uid })));
}

/** Keeps the newest `historyMax` revisions and the one to roll back to. Returns the remaining heads. */
export async function trimHistory(
  kube: Kube,
  ref: RevisionRef,
  historyMax: number,
  mayTrim: (latest: RevisionHead | undefined) => boolean,
): Promise<RevisionHead[]> {
  const records = await listRecords(kube, ref);
  if (!mayTrim(records.heads.at(-1))) return records.heads;
  const earlier = records.heads.filter((head) => head.revision < ref.revision);
  const lastGood = earlier.findLast((head) => head.state === 'deployed');
  const excess = historyMax === 0 ? 0 : Math.max(0, records.heads.length - historyMax);
  const old = earlier.filter((head) => head !== lastGood).slice(0, excess);
  await remove(kube, ref, records, old, isAbandoned);
  return records.heads.filter((head) => !old.includes(head));
}

/** Deletes a pending revision that `holder` created and has not acted on. */
export async function discardRevision(kube: Kube, ref: RevisionRef, holder: LockHolder): Promise<void> {
  const records = await listRecords(kube, ref);
  const own = records.heads.filter(
    (head) => head.revision === ref.revision && head.holder?.runId === holder.runId && head.state === 'pending',
  );
  await remove(kube, ref, records, own);
}

export async function unstage(kube: Kube, ref: ReleaseRef, ids: string[]): Promise<void> {
  await remove(kube, ref, await listRecords(kube, ref), [], (chunk) => ids.includes(idOf(chunk)));
}

/** The latest head is deleted last, since it has the lock and the inventory. */
export async function deleteRevisions(kube: Kube, ref: ReleaseRef): Promise<void> {
  const [records] = await Promise.all([listRecords(kube, ref), kube.delete(secretRef(ref, 'repair'))]);
  await remove(kube, ref, records, records.heads.slice(0, -1), () => true);
  const latest = records.heads.slice(-1);
  await remove(kube, ref, { heads: latest, chunks: records.chunks }, latest);
}
