import type { Kube } from '../kube/kube.js';
import type { RevisionHead, RevisionRef } from '../release/revision/revision.js';
import { changeSeenRevision, headRef } from '../release/store/heads.js';
import { type AuditEntry, withEntries } from '../spec/audit.js';
import { isPermanent } from '../spec/errors.js';

/** The entries are in the head's annotation, which every command lists. */
const maxEntries = 20;

export function auditWith({ audit }: RevisionHead, entries: AuditEntry[]): AuditEntry[] {
  return withEntries(audit, entries, maxEntries);
}

/** They decide nothing, so the signature does not cover them, and a client that has no key may add one. */
export async function recordOnRevision(kube: Kube, ref: RevisionRef, entries: AuditEntry[]): Promise<void> {
  try {
    await changeSeenRevision(kube, ref, (revision) => ({ audit: auditWith(revision, entries) }));
  } catch (error) {
    // A deleted release takes its record with it.
    if (!isPermanent(error) || (await kube.get(headRef(ref), { metadataOnly: true }))) throw error;
  }
}
