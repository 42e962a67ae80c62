import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { LRUCache } from 'lru-cache';
import * as z from 'zod';
import { hasStatus, retryOnConflict } from '../../kube/errors.js';
import type { Kube } from '../../kube/kube.js';
import {
  type KubeObject,
  type LiveObject,
  type ObjectRef,
  refOf,
  type ReleaseRef,
  withMetadata,
} from '../../kube/objects.js';
import type { LockHolder } from '../../runtime/activity-context.js';
import { auditSchema } from '../../spec/audit.js';
import { PawlError } from '../../spec/errors.js';
import { blobId } from '../../spec/release.js';
import { fromStoredEntry, toStoredEntry } from '../../spec/released-names.js';
import {
  type InventoryEntry,
  type Revision,
  type RevisionHead,
  type RevisionRef,
  revisionStates,
} from '../revision/revision.js';
import {
  assertFormat,
  bytesOf,
  chunkBytes,
  damaged,
  pack,
  secretKind,
  secretRef,
  type StoredSecret,
  storeKeys,
  storeSecret,
  storeWrite,
  unpack,
} from './format.js';
import { lastSeen, noteSeen } from './last-seen.js';
import { signatureFor, verifySignature } from './signature.js';

const leaseName = z.object({ namespace: z.string(), name: z.string() });
const leaseRef = leaseName.extend({ cluster: z.string(), runId: z.string(), fleet: leaseName.optional() });

// Accepts unknown fields, so that a write by this version keeps those that a later version adds.
const headSchema = z.looseObject({
  state: z.enum(revisionStates),
  holder: z.object({ workflowId: z.string(), runId: z.string(), lease: leaseRef.optional() }).optional(),
  failedRun: z.object({ runId: z.string(), state: z.enum(['failed', 'aborted']), message: z.string() }).optional(),
  audit: auditSchema,
  createdAt: z.string(),
  updatedAt: z.string(),
  description: z.string(),
  note: z.string().optional(),
  labels: z.record(z.string(), z.string()).optional(),
  asHelm: z.boolean().optional(),
  chart: z.looseObject({ name: z.string(), version: z.string(), appVersion: z.string().optional() }),
  drift: z.boolean(),
  content: z.object({ source: blobId, render: blobId }),
  digest: z.string().optional(),
  renderDigest: z.string().optional(),
});

const maxDescriptionLength = 1000;

export const headRef = (ref: RevisionRef): ObjectRef => secretRef(ref, `v${ref.revision}`);

export function describeRelease({ namespace, release }: ReleaseRef): string {
  return `Release ${namespace}/${release}`;
}

export function decodeHead(secret: KubeObject): RevisionHead {
  assertFormat(secret);
  const { namespace = '', name, labels, annotations } = secret.metadata;
  const release = labels?.[storeKeys.release] ?? '';
  const revision = Number(/\.v([1-9]\d{0,8})$/.exec(name)?.[1]);
  if (name !== headRef({ namespace, release, revision }).name)
    throw damaged(refOf(secret), 'its name does not match its labels');
  try {
    return { ...headSchema.parse(JSON.parse(annotations?.[storeKeys.head] ?? '')), namespace, release, revision };
  } catch {
    throw damaged(refOf(secret), `its ${storeKeys.head} annotation cannot be read`);
  }
}

export function failedRunOf({ runId }: LockHolder, state: 'failed' | 'aborted', error = ''): RevisionHead['failedRun'] {
  return { runId, state, message: error.split('\n')[0]!.slice(0, maxDescriptionLength) };
}

type Body = Pick<Revision, 'options' | 'inventory' | 'marks' | 'proxy'>;

/** By the stored bytes, since each step of an apply reads the revision again. The inventory is shared, and frozen. */
const bodies = new LRUCache<string, Body>({
  maxSize: 25_000,
  sizeCalculation: ({ inventory }) => inventory.length + 100,
  ttl: 60_000,
  ttlAutopurge: true,
});

export async function decodeRevision(secret: StoredSecret): Promise<Revision> {
  const head = decodeHead(secret);
  const key = hash('sha256', secret.data?.data ?? '');
  let body = bodies.get(key);
  if (!body) bodies.set(key, (body = await decodeBody(secret)));
  const { inventory, ...rest } = body;
  // The head's schema keeps unknown fields, so a `signature` in the stored JSON must be overwritten.
  return { ...head, ...structuredClone(rest), inventory, signature: undefined };
}

async function decodeBody(secret: StoredSecret): Promise<Body> {
  const body = (await unpack(bytesOf(secret), refOf(secret))).value as Partial<Revision> | null;
  if (!body?.options || !body.marks || !Array.isArray(body.inventory))
    throw damaged(refOf(secret), 'it has no inventory');
  const { options, inventory, marks, proxy } = body;
  const entries = Object.freeze(inventory.map((entry) => Object.freeze(fromStoredEntry(entry))));
  return { options, inventory: entries as InventoryEntry[], marks, proxy };
}

/** State and inventory share one Secret, so they change together or not at all. */
export async function encodeRevision(stored: Revision): Promise<KubeObject> {
  const { namespace, release, revision, options, inventory, marks, proxy, signature, ...head } = stored;
  const { bytes } = await pack({ options, inventory: inventory.map(toStoredEntry), marks, proxy });
  if (bytes.length > chunkBytes) {
    const problem = `an inventory of ${inventory.length} objects is too large; split the release`;
    throw new PawlError('failed', `${describeRelease(stored)}: ${problem}`);
  }
  const json = JSON.stringify({ ...head, description: head.description.slice(0, maxDescriptionLength) });
  return storeSecret(stored, `v${revision}`, 'revision', { annotations: { [storeKeys.head]: json }, data: bytes });
}

export function listSecrets(kube: Kube, scope: Partial<ReleaseRef>, kind?: 'revision'): Promise<LiveObject[]> {
  const selector = [kind ? `${storeKeys.kind}=${kind}` : storeKeys.kind];
  if (scope.release) selector.push(`${storeKeys.release}=${scope.release}`);
  return kube.list({ ...secretKind, namespace: scope.namespace, labelSelector: selector.join(), metadataOnly: true });
}

/** Oldest first within each release. With `onUnreadable`, a damaged or newer record is reported and skipped. */
export async function listRevisions(
  kube: Kube,
  scope: Partial<ReleaseRef>,
  onUnreadable?: (error: PawlError) => void,
): Promise<RevisionHead[]> {
  const heads = (await listSecrets(kube, scope, 'revision')).flatMap((secret) => {
    try {
      return [decodeHead(secret)];
    } catch (error) {
      if (!onUnreadable || !(error instanceof PawlError)) throw error;
      onUnreadable(error);
      return [];
    }
  });
  const key = (head: RevisionHead): string => `${head.namespace}/${head.release}`;
  return heads.sort((a, b) => (key(a) === key(b) ? a.revision - b.revision : key(a) < key(b) ? -1 : 1));
}

type Stored = { current: Revision; secret: StoredSecret };

async function readRevision(kube: Kube, ref: RevisionRef): Promise<Stored> {
  const secret = await kube.get<StoredSecret>(headRef(ref));
  if (!secret) throw new PawlError('failed', `${describeRelease(ref)} has no revision ${ref.revision}`);
  noteSeen(kube, secret);
  return verified(kube, secret);
}

async function verified(kube: Kube, secret: StoredSecret): Promise<Stored> {
  const revision = await decodeRevision(secret);
  return { current: { ...revision, signature: await verifySignature(kube, revision, secret) }, secret };
}

export async function loadRevision(kube: Kube, ref: RevisionRef): Promise<Revision> {
  return (await readRevision(kube, ref)).current;
}

const listedRevisions = new WeakMap<RevisionHead, Revision>();

/** Reads a head's revision once for each list that has it. It may be as old as that list, and must not be changed. */
export async function loadListedRevision(kube: Kube, head: RevisionHead): Promise<Revision> {
  if (!listedRevisions.has(head)) listedRevisions.set(head, await loadRevision(kube, head));
  return listedRevisions.get(head)!;
}

/**
 * Read-modify-write, retried on a conflict. It does not check the lock, and skips a write that would change nothing
 * (guarantee "no change, no write").
 */
export function changeRevision(
  kube: Kube,
  ref: RevisionRef,
  change: (revision: Revision) => Partial<Revision> | Promise<Partial<Revision>>,
): Promise<Revision> {
  return retryOnConflict(
    async () => {
      const stored = await readRevision(kube, ref);
      return { ...stored, requested: await change(stored.current) };
    },
    async ({ requested, ...stored }) => (await writeChanges(kube, stored, requested)) ?? stored.current,
  );
}

/**
 * Like `changeRevision`, for a `change` that only computes. It first tries the revision as this process last saw it,
 * which saves the read unless somebody has written since.
 */
export async function changeSeenRevision(
  kube: Kube,
  ref: RevisionRef,
  change: (revision: Revision) => Partial<Revision>,
): Promise<Revision> {
  const secret = lastSeen(kube, headRef(ref));
  const stored = secret && (await verified(kube, secret).catch(() => undefined));
  // Only a fresh read can show that the change is refused, or that there is nothing to write.
  const requested =
    stored &&
    (await Promise.resolve(stored.current)
      .then(change)
      .catch(() => undefined));
  try {
    const written = requested && (await writeChanges(kube, stored, requested));
    if (written) return written;
  } catch (error) {
    if (!hasStatus(error, 404, 409, 422)) throw error;
  }
  return changeRevision(kube, ref, change);
}

/** Undefined if there is nothing to write. */
async function writeChanges(
  kube: Kube,
  { current, secret }: Stored,
  requested: Partial<Revision>,
): Promise<Revision | undefined> {
  const changes = Object.entries(requested).filter(
    ([key, value]) =>
      (value !== undefined || key === 'holder') && !isDeepStrictEqual(value, current[key as keyof Revision]),
  );
  if (changes.length === 0) return undefined;
  const changed: Revision = { ...current, ...Object.fromEntries(changes) };
  const next = { ...changed, updatedAt: requested.updatedAt ?? updatedAtAfter(current, changed.state) };
  const { metadata, data } = await encodeRevision(next);
  const signature = await signatureFor(kube, next, secret.metadata.uid);
  const annotations = { ...secret.metadata.annotations, ...metadata.annotations, ...signature };
  const replacement = { ...withMetadata(secret, { annotations }), data } as StoredSecret;
  noteSeen(kube, { ...replacement, metadata: (await kube.replace(replacement, storeWrite)).metadata });
  return next;
}

/** `updatedAt` is when the revision was deployed or failed. Later changes to the record keep that time. */
function updatedAtAfter(current: Revision, state: Revision['state']): string {
  const rolloutEnded = state !== current.state && (state === 'deployed' || current.state === 'pending');
  return rolloutEnded && state !== 'deleting' ? new Date().toISOString() : current.updatedAt;
}
