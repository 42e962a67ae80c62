import type { Kube } from '../kube/kube.js';
import type { RevisionRef } from '../release/revision/revision.js';
import { changeSeenRevision, headRef } from '../release/store/heads.js';
import { type AuditEntry, maxRevisionEntries, withEntries } from '../spec/audit.js';
import { isPermanent } from '../spec/errors.js';

/** They decide nothing, so the signature does not cover them, and a client that has no key may add one. */
export async function recordOnRevision(kube: Kube, ref: RevisionRef, entries: AuditEntry[]): Promise<void> {
  try {
    await changeSeenRevision(kube, ref, ({ audit }) => ({ audit: withEntries(audit, entries, maxRevisionEntries) }));
  } catch (error) {
    // A deleted release takes its record with it.
    if (!isPermanent(error) || (await kube.get(headRef(ref), { metadataOnly: true }))) throw error;
  }
}
