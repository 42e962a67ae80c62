import { workflowInfo } from '@temporalio/workflow';
import { type AuditEntry, controlNoteSchema } from '../../spec/audit.js';
import type { Window } from '../../spec/windows.js';

/**
 * On whose word a run acts, and what it need not wait for. It travels in the memo, to each child and across
 * continue-as-new, so it is no part of a workflow's input and never makes two requests differ.
 */
export interface Mandate {
  by?: string;
  /** Its changes need no further approval under `requireApproval`. */
  approved?: boolean;
  /** A stage's approval holds only while the release's plan is within this `planBasis`. */
  approvedBasis?: string;
  ignoresWindows?: boolean;
  /** The approval and the override behind those two, which each child puts on its own record. */
  waivers?: AuditEntry[];
  /** It goes back to what was deployed before. */
  undoing?: boolean;
  /** A stage's windows, which apply besides those of each policy. */
  windows?: Window[];
  /** By StatefulSet: the windows of the policy that a release is replacing. */
  keptWindows?: Record<string, Window[]>;
  /** A parent sends the notifications. */
  quiet?: boolean;
}

export function inheritedMandate(): Mandate {
  const { by, mandate } = workflowInfo().memo ?? {};
  return { by: controlNoteSchema.parse({ by }).by, ...(mandate as Mandate | undefined) };
}
