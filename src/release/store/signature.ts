import { createHmac, timingSafeEqual } from 'node:crypto';
import { digest } from '../../kube/json.js';
import type { Kube } from '../../kube/kube.js';
import type { LiveObject } from '../../kube/objects.js';
import { PawlError } from '../../spec/errors.js';
import type { WorkerLimits } from '../../spec/limits.js';
import { toStoredEntry } from '../../spec/released-names.js';
import type { Revision } from '../revision/revision.js';
import { storeKeys } from './format.js';

/** The first key signs, and any key verifies. Only a worker has keys. */
let keys: Buffer[] = [];

export function useSigningKeys(secrets: Buffer[]): void {
  keys = secrets;
}

export const isSigned = ({ signature }: Revision): boolean => signature === 'valid';

/**
 * A digest of every field that a worker acts on. It omits what a client, which has no key, may change: the lock's
 * holder, the times, the description, and the difference between states other than `deployed`.
 */
export function signedDigest(revision: Revision): string {
  const { namespace, release, state, drift, content, renderDigest, options, inventory, marks, proxy } = revision;
  const about = [
    [namespace, release, revision.revision, state === 'deployed'],
    [content, revision.digest, renderDigest],
  ];
  const digestAll = (): string => digest([...about, [drift, options, inventory.map(toStoredEntry), marks, proxy]]);
  if (!Object.isFrozen(inventory)) return digestAll();
  const rest = digest([about, drift, options, marks, proxy]);
  if (lastDigests.get(inventory)?.rest !== rest) lastDigests.set(inventory, { rest, all: digestAll() });
  return lastDigests.get(inventory)!.all;
}

/** For an inventory as it was decoded, which cannot change: the last digest, and that of the other fields in it. */
const lastDigests = new WeakMap<Revision['inventory'], { rest: string; all: string }>();

async function signedMessage(kube: Kube, revision: Revision, uid: string | undefined): Promise<string> {
  // Signing the Secret's UID stops a copy from verifying after the release is deleted. A Secret has no UID until it is
  // created, so only `deployed`, the state in which a worker repairs drift, is bound to it.
  const secret = revision.state === 'deployed' ? uid : undefined;
  return JSON.stringify(['pawl revision 1', await kube.clusterId(), secret, signedDigest(revision)]);
}

const hmac = (key: Buffer, message: string): Buffer => createHmac('sha256', key).update(message).digest();

/** Empty unless the revision is already marked as signed, so that updating an unsigned one never signs it. */
export async function signatureFor(kube: Kube, revision: Revision, uid?: string): Promise<Record<string, string>> {
  if (!isSigned(revision) || !keys[0]) return {};
  return { [storeKeys.signature]: hmac(keys[0], await signedMessage(kube, revision, uid)).toString('base64') };
}

export async function verifySignature(
  kube: Kube,
  revision: Revision,
  { metadata }: LiveObject,
): Promise<Revision['signature']> {
  const stored = metadata.annotations?.[storeKeys.signature];
  if (!stored) return undefined;
  if (keys.length === 0) return 'unchecked';
  const given = Buffer.from(stored, 'base64');
  const message = await signedMessage(kube, revision, metadata.uid);
  const matches = (expected: Buffer): boolean => expected.length === given.length && timingSafeEqual(expected, given);
  return keys.some((key) => matches(hmac(key, message))) ? 'valid' : 'invalid';
}

export function assertSignedIfRequired({ forbidUnsigned }: WorkerLimits, stored: Revision): void {
  if (!forbidUnsigned || isSigned(stored)) return;
  const { namespace, release, revision } = stored;
  throw new PawlError(
    'refused',
    `Release ${namespace}/${release}: revision ${revision} is not signed, and this worker has --forbid-unsigned\n` +
      `  To sign the release, give its chart, values and flags again: pawl apply ${release} ...`,
  );
}
