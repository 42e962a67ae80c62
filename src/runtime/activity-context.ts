import type { Kube } from '../kube/kube.js';
import type { ClusterRef } from '../spec/fields.js';
import type { LeaseRef } from '../spec/lease.js';
import type { WorkerLimits } from '../spec/limits.js';
import type { Heartbeat } from '../spec/status.js';

/** The workflow that holds the lock on a release or a StatefulSet, as recorded in the cluster. */
export interface LockHolder {
  workflowId: string;
  /** The ID of the workflow's first run, which continue-as-new does not change. */
  runId: string;
  /** Absent if the lock was written by pawl 0.1.0, or by a worker that may not write Leases. */
  lease?: LeaseRef;
}

export interface Leases {
  /** Reads the Leases, and ends the activity if one is lost, paused or aborted. */
  assertMayWrite(): Promise<void>;
  /** The same, except that it may rely on what Temporal has just said of the workflow's parent. */
  assertNotStopped(): Promise<void>;
  /** Ends the activity unless a change window is open. Call it before each long piece of work that outlasts one. */
  assertInWindow(): void;
  /**
   * Says that an earlier attempt has deleted something that this one must create again. Unless the activity is
   * pausable, no pause, abort or window stops it from here on. A lost Lease still does.
   */
  markBegun(): void;
  /** Acquires the Leases. Call it before writing a lock. Returns none for a location where Leases are forbidden. */
  take(): Promise<LeaseRef[]>;
  /**
   * Whether the lock may be taken from a holder that is not running in this Temporal namespace. `closed` means that
   * this namespace saw the holder end. Waits for the holder's Lease to expire, and throws if the Lease is renewed or
   * paused.
   */
  isStale(holder: LockHolder, closed: boolean): Promise<boolean>;
  /** Asks a holder on another Temporal server to end, and throws a transient error until it has. */
  abort(holder: LockHolder): Promise<void>;
}

/** An activity's environment. It has no Temporal types, so the code that activities call needs none. */
export interface ActivityContext {
  /** Aborts when the activity is cancelled, another attempt may have taken over, or the worker stops. */
  readonly signal: AbortSignal;
  readonly limits: WorkerLimits;
  readonly workflowId?: string;
  /** Absent for a workflow that pawl 0.1.0 started. */
  readonly leases?: Leases;

  /** Returns a client bound to `signal`. Refuses a cluster with another ID, and whatever `limits` forbid. */
  connect(where: ClusterRef & { namespace?: string }): Promise<Kube>;
  /** Sets the heartbeat details. Cheap enough to call often. */
  report(heartbeat: Heartbeat): void;
  /**
   * Charges the time from now on to the named clock, and returns its total in milliseconds. Clocks survive a crash and
   * stop while no worker runs, so an outage causes no timeout (guarantee "a crash loses nothing").
   */
  chargeTime(clock: string): number;
  /** How long transient errors are retried before the activity fails. Default: 10 minutes. */
  retryFor(ms: number): void;
  /** Throws if this attempt was cancelled, or frozen for so long that another may have taken over. */
  assertActive(): void;
  /** Asks a running workflow to end, and does not wait for it to. */
  abort(holder: LockHolder): Promise<void>;
  /** `unknown` means that this Temporal namespace has no record of the holder. */
  workflowState(holder: LockHolder): Promise<'running' | 'closed' | 'unknown'>;
}
