import { type ControlNote, describeEntry } from './audit.js';
import type { ClusterRef } from './fields.js';
import type { Status, StepStatus } from './status.js';
import type { NextWindow, Schedule } from './windows.js';

export interface WorkflowRef {
  workflowId: string;
  /** The ID of the workflow's first run, which neither continuing as new nor a reset changes. */
  runId: string;
}

export interface LeaseNamespace extends ClusterRef {
  namespace?: string;
}

/** The Leases of one workflow: one in each place that it may write to. */
export interface LeaseSet {
  holder: WorkflowRef;
  places: LeaseNamespace[];
  /** Only a stack has this: the places of its later stages, which join `places` in this order as it reaches them. */
  later?: LeaseNamespace[];
  /** With `later`: the indexes of the places where it has taken its Lease. Its renewer knows only the first of them. */
  taken?: number[];
}

export interface LeaseRef {
  /** The UID of `kube-system`. It is the lock's own cluster. */
  cluster: string;
  namespace: string;
  name: string;
  /** The run that must hold the Lease. For a release's rollout, that is the release's run. */
  runId: string;
  /** The Lease of the fleet or stack that started the holder. A pause there applies to this lock too. */
  fleet?: { namespace: string; name: string; runId?: string };
}

export interface LeaseContext {
  /** Its own Leases. A release's rollout uses those of the release. */
  own: LeaseSet;
  /** Those of the fleet or stack that started it, whose pause or abort stops this workflow too. */
  parent?: LeaseSet;
  /**
   * Which of the activity's writes a pause or an abort stops. `first`: work that has begun, such as a hook, is finished
   * and recorded. `none`: it cleans up. A lost Lease stops every write.
   */
  stops?: 'every' | 'first' | 'none';
  /** Outside these, the same writes are stopped as by a pause. */
  windows?: Schedule;
  /** Only its first write needs an open window. */
  outlastsWindow?: boolean;
}

/** `interrupted`: the holder was terminated, so the Lease is free before it expires. */
export const leaseStates = ['running', 'paused', 'awaiting-approval', 'interrupted'] as const;
export type LeaseState = (typeof leaseStates)[number];

/** A resume or an approval from another machine. The holder removes it once it has applied it. */
export interface LeaseRequest {
  id: string;
  control: 'resume' | 'approve';
  note?: ControlNote;
}

/** The last pause or abort from another machine, for the holder to put on the record. */
export interface LeaseStop {
  control: 'pause' | 'abort';
  note: ControlNote;
}

export interface LeaseControls {
  paused?: string;
  /** Why the workflow must end: a person aborted it, or it has lost its Lease. */
  ended?: string;
  request?: LeaseRequest;
  stop?: LeaseStop;
  /** Set by an activity that has stopped because no window is open. */
  nextWindow?: NextWindow;
  /** The pause in each of its own Leases at the last read, by index in `places`. */
  pauses?: Record<number, string | undefined>;
  /** For a stack: the indexes of the places where it was seen to hold its Lease. */
  held?: number[];
}

export interface LeaseUpdate {
  /** Only a stack writes its `steps`, for a machine that has another Temporal server. */
  status?: Pick<Status, 'waitingFor' | 'planId' | 'windowOpensAt'> & { state: LeaseState; steps?: StepStatus[] };
  pause?: string;
  resume?: boolean;
  abort?: boolean;
  /** The ID of the last request that it has applied. */
  obeyed?: string;
  /** From the last read. They still apply for a cluster that does not answer. */
  pauses?: LeaseControls['pauses'];
}

export interface RenewalInput extends LeaseSet {
  durationMs: number;
}

/** The type of the failure with which an activity ends when a Lease forbids its next write. */
export const stoppedByLease = 'stopped-by-lease';

export const leaseChangedSignal = 'leaseChanged';

export const defaultLeaseMs = 60_000;

/** Far shorter than expiry needs, because a competing command is refused only once it has seen a renewal. */
export function renewIntervalMs(durationMs: number): number {
  return durationMs / 20;
}

export function pausedBy({ by, reason }: ControlNote = {}): string {
  return `${reason ? describeEntry({ action: 'pause', by, reason }) : 'paused'}; go on with \`pawl resume\``;
}

export function abortedBy({ by, reason }: ControlNote = {}): string {
  return reason ? describeEntry({ action: 'abort', by, reason }) : 'aborted';
}

/** Why a resume is refused after the workflow has tried it. */
export const stillPaused =
  'it is still paused, because the pause could not be cleared from a Lease, or the fleet or stack that started it is paused\n' +
  '  Resume it when every cluster answers, or resume the fleet or stack.';

/** Every cluster has it, and it cannot be deleted. */
export const fleetLeaseNamespace = 'default';

export function renewerId({ workflowId, runId }: WorkflowRef): string {
  return `lease/${workflowId}/${runId}`;
}
