import * as z from 'zod';
import type { ClusterRef } from './fields.js';
import type { Control } from './status.js';

/** What starts a run, and what a person may do to it afterwards. */
export type AuditAction = 'apply' | 'rollback' | 'delete' | 'roll' | Control | 'ignore-windows';

/** One line of the record of who did what. */
export interface AuditEntry {
  /** An entry may be written twice, and is kept once. */
  id: string;
  at: string;
  /** A later version may add to these. */
  action: AuditAction | (string & {});
  /** The user name that the caller's own client read from the cluster. Absent if the caller gave none. */
  by?: string;
  /** The caller's words. */
  reason?: string;
  /** pawl's words, such as the plan that was approved. */
  detail?: string;
}

/** The optional argument of a control. */
export interface ControlNote extends Partial<Pick<AuditEntry, 'id' | 'by' | 'reason'>> {
  /** The ID of the plan that the approver saw, or `none`. The approval of any other plan is refused. */
  plan?: string;
  /** With `resume` or `approve`: the rest of the run waits for no window. */
  ignoreWindows?: boolean;
}

export const noPlan = 'none';
/** How the wait of a delete begins. It has no plan, so `pawl approve` knows it by this. */
export const deletionApproval = 'approval of its deletion';
export const maxReasonLength = 500;

const text = (max: number): z.ZodOptional<z.ZodType<string | undefined>> =>
  z
    .string()
    .min(1)
    .transform((given) => given.slice(0, max))
    .optional()
    .catch(undefined)
    .optional();

/** Refuses nothing, because a pause or an abort must not fail for the sake of its note. */
export const controlNoteSchema: z.ZodType<ControlNote> = z
  .object({
    id: text(100),
    by: text(256),
    reason: text(maxReasonLength),
    plan: z.string().max(64).optional().catch(noPlan),
    ignoreWindows: z.boolean().optional().catch(undefined),
  })
  .catch({});

/** A damaged record is dropped, so that it never makes its revision unreadable. */
export const auditSchema: z.ZodType<AuditEntry[] | undefined> = z
  .array(
    z.looseObject({
      id: z.string(),
      at: z.string(),
      action: z.string(),
      by: z.string().optional(),
      reason: z.string().optional(),
      detail: z.string().optional(),
    }),
  )
  .optional()
  .catch(undefined);

export interface Workload extends ClusterRef {
  apiVersion: string;
  kind: string;
  namespace: string;
  name: string;
  /** The run has yet to create it, so its start can have no Event there. */
  isNew?: true;
}

/** Entries go to the revisions, or else to each of the workloads. The workloads always get Events. */
export interface AuditSubject {
  revisions?: (ClusterRef & { namespace: string; release: string; revision: number })[];
  workloads: Workload[];
}

/** They are in the head's annotation, which every command lists. */
export const maxRevisionEntries = 20;

/** Over `max`, it drops the oldest pause or resume, or else the oldest entry but the first. */
export function withEntries(known: AuditEntry[] = [], added: AuditEntry[], max: number): AuditEntry[] {
  const entries = [...new Map([...known, ...added].map((entry) => [entry.id, entry])).values()];
  while (entries.length > max) {
    const minor = entries.slice(0, -2).findIndex(({ action }) => action === 'pause' || action === 'resume');
    entries.splice(minor < 0 ? 1 : minor, 1);
  }
  return entries;
}

const pastTense: Record<AuditAction, string> = {
  apply: 'applied',
  rollback: 'rolled back',
  delete: 'deleted',
  roll: 'rolled',
  approve: 'approved',
  pause: 'paused',
  resume: 'resumed',
  abort: 'aborted',
  'ignore-windows': 'windows overridden',
};

/** Such as `approved by alice (plan 3f9c01aa52de): ticket 4711`. */
export function describeEntry({ action, by, reason, detail }: Omit<AuditEntry, 'id' | 'at'>): string {
  const verb = Object.hasOwn(pastTense, action) ? pastTense[action as AuditAction] : action;
  return `${verb} by ${by ?? 'an unknown caller'}${detail ? ` (${detail})` : ''}${reason ? `: ${reason}` : ''}`;
}

/** Why an approval of the plan `seen` does not count for the plan that waits. One that names no plan takes any. */
export function whyOtherPlan(waiting: string | undefined, seen: string | undefined): string | undefined {
  if (seen === undefined || seen === (waiting ?? noPlan)) return undefined;
  if (!waiting) return `the plan ${seen} is not waiting; \`pawl status\` shows what is`;
  const other = seen === noPlan ? 'which was not shown to you' : `and not ${seen}`;
  return `it waits with the plan ${waiting}, ${other}\n  Read it with \`pawl status\`, and approve it with --plan ${waiting}.`;
}
