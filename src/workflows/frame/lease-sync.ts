import { CancellationScope, patched, workflowInfo } from '@temporalio/workflow';
import type { AuditRequest } from '../../activities/audit.js';
import type { ControlNote } from '../../spec/audit.js';
import type {
  LeaseContext,
  LeaseControls,
  LeaseNamespace,
  LeaseSet,
  LeaseUpdate,
  WorkflowRef,
} from '../../spec/lease.js';
import { workflowIds } from '../../spec/names.js';
import type { Control } from '../../spec/status.js';
import { schedule, scheduleLocallyFirst } from './activities.js';
import { failureOf } from './failures.js';
import { isReleaseRollout } from './parent-and-child.js';

interface LeaseListener {
  /** Undefined for a release's rollout, because the release writes the status of both. */
  status(): LeaseUpdate['status'];
  onControl(control: Control, reason?: string): void;
  onRequest(control: Control, note: ControlNote): void;
  /** Who wrote the pause or the abort, and why. */
  onNote(control: Control, note: ControlNote): void;
  warn(warning: string): void;
}

export function currentHolder(): WorkflowRef {
  const { workflowId, firstExecutionRunId: runId } = workflowInfo();
  return { workflowId, runId };
}

/** False for a run that pawl 0.1.0 started. One patch stands for all that came since, as each costs Temporal a write. */
export function isNewRun(): boolean {
  // 0.1.0 has no stacks, and cannot read the input of their releases.
  return !!workflowInfo().parent?.workflowId.startsWith(workflowIds.stack('')) || patched('leases');
}

/** Undefined for a workflow that pawl 0.1.0 started, and for the rollout of such a release. */
export function leaseContext(places: LeaseNamespace[]): LeaseContext | undefined {
  if (!isNewRun()) return undefined;
  const inherited = workflowInfo().memo?.leases as LeaseSet | undefined;
  // A pause of the stack that started the release must stop the next pod as surely as a pause of the release.
  const ofStack = workflowInfo().memo?.parentLeases as LeaseSet | undefined;
  if (isReleaseRollout()) return inherited && { own: inherited, parent: ofStack };
  // Competing workflows take their Leases in the same order, so that one of them gets all.
  const byKey = new Map(
    places.map(({ context, cluster, namespace }) => [
      `${cluster ?? context}/${namespace}`,
      { context, cluster, namespace },
    ]),
  );
  const sorted = [...byKey].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, place]) => place);
  return { own: { holder: currentHolder(), places: sorted }, parent: inherited };
}

/** From now on, a Lease that is missing from one of these places has been lost. */
export function noteTaken(set: LeaseSet, indexes: number[]): void {
  set.taken = [...new Set([...(set.taken ?? []), ...indexes])];
}

export class LeaseSync {
  /** The Leases are the parent's. */
  readonly isShared: boolean;
  /** The pause in the Leases at the last read. The run is paused or resumed only when this appears or disappears. */
  recordedPause?: string;
  private pauses: LeaseControls['pauses'];
  private queue: Promise<void> = Promise.resolve();
  private pendingWrites = 0;
  private queuedWrites = 0;
  private pendingResumes = 0;
  private lastRequestId?: string;
  private lastNoteId?: string;

  constructor(
    readonly context: LeaseContext,
    private readonly run: LeaseListener,
  ) {
    this.isShared = context.own.holder.workflowId !== workflowInfo().workflowId;
  }

  isIdle(): boolean {
    return this.pendingWrites === 0;
  }

  isResuming(): boolean {
    return this.pendingResumes > 0;
  }

  /** Writes the run's state and reads the controls, unless a write is already queued. */
  refresh(): void {
    if (this.queuedWrites === 0) void this.record({});
  }

  /** Writes are queued, so that the Leases end up with the last control. */
  record(control: Pick<LeaseUpdate, 'pause' | 'resume' | 'abort'>): Promise<void> {
    this.pendingWrites++;
    this.queuedWrites++;
    if (control.resume) this.pendingResumes++;
    this.queue = this.queue.then(async () => {
      this.queuedWrites--;
      const update = { ...control, status: this.run.status(), obeyed: this.lastRequestId, pauses: this.pauses };
      try {
        const controls = await CancellationScope.nonCancellable(() =>
          schedule('Write and read the Lease', 'syncLeases', { context: this.context, update }),
        );
        this.pauses = controls.pauses;
        if (controls.held) noteTaken(this.context.own, controls.held);
        this.passOnNote(controls);
        // With another write queued, these controls are already out of date.
        if (this.queuedWrites === 0) this.applyControls(controls);
        else if (control.pause ?? control.resume) this.recordedPause = controls.paused;
      } catch (error) {
        if (control.pause) this.run.warn(`the pause is not recorded in the cluster: ${failureOf(error)?.message}`);
      } finally {
        this.pendingWrites--;
        if (control.resume) this.pendingResumes--;
      }
      // Pause again now. Otherwise the resume would report success, and the next write would stop at this pause.
      if (control.resume && this.recordedPause) this.run.onControl('pause', this.recordedPause);
    });
    return this.queue;
  }

  /** Sends a signal once the writes and signals before it are done, so that its receiver finds them done. */
  afterWrites(send: () => Promise<void>): void {
    this.pendingWrites++;
    this.queue = this.queue.then(send).finally(() => this.pendingWrites--);
  }

  /** The release has cleared the pause, so a read that is under way may be out of date. */
  forgetPause(): void {
    this.recordedPause = undefined;
    if (!this.isIdle()) this.refresh();
  }

  /** Applies the controls that stopped an activity, and reads the Leases again in case a resume has come since. */
  stoppedBy({ ended, paused }: LeaseControls): void {
    this.recordedPause = undefined;
    this.applyControls({ ended, paused });
    this.refresh();
  }

  /** Returns warnings. A Lease that cannot be deleted expires. */
  async release(hasSucceeded: boolean, events?: AuditRequest): Promise<string[]> {
    if (this.isShared) return [];
    // After a success the cluster is answering, so this takes moments.
    const start = hasSucceeded ? scheduleLocallyFirst : schedule;
    // A run that has lost its Lease writes no Event either (guarantee "one writer").
    const leases = events && { ...this.context, stops: 'none' as const };
    return start('Delete the Lease', 'releaseLeases', { ...this.context, events }, leases).catch(() => []);
  }

  private passOnNote({ stop }: LeaseControls): void {
    if (!stop || stop.note.id === this.lastNoteId || this.isShared) return;
    this.lastNoteId = stop.note.id;
    this.run.onNote(stop.control, stop.note);
  }

  private applyControls({ ended, paused, request }: LeaseControls): void {
    if (ended) return this.run.onControl('abort', ended);
    const previous = this.recordedPause;
    this.recordedPause = paused;
    if (paused && !previous) this.run.onControl('pause', paused);
    if (!paused && previous) this.run.onControl('resume');
    if (!request || request.id === this.lastRequestId || this.isShared) return;
    this.lastRequestId = request.id;
    if (!paused) this.run.onRequest(request.control, request.note ?? {});
    this.refresh();
  }
}
