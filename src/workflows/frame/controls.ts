import {
  ApplicationFailure,
  CancellationScope,
  CancelledFailure,
  condition,
  defineSignal,
  defineUpdate,
  setHandler,
} from '@temporalio/workflow';
import { type ControlNote, controlNoteSchema, whyOtherPlan } from '../../spec/audit.js';
import { PawlError } from '../../spec/errors.js';
import { abortedBy, leaseChangedSignal, type LeaseControls, pausedBy, stillPaused } from '../../spec/lease.js';
import { type Control, controls, type State } from '../../spec/status.js';
import type { Children } from './children.js';
import type { LeaseSync } from './lease-sync.js';
import {
  type ChildReport,
  childState,
  type ControlSignal,
  isStack,
  signalChild,
  signalParent,
} from './parent-and-child.js';

interface ControlHost {
  title(): string;
  publish(): void;
  /** Puts a control on the record, and applies an override of the windows. Returns the note to pass to children. */
  accept(control: Control, note: ControlNote, fromParent?: boolean): ControlNote;
  /** Undefined if the record is up to date. */
  untilRecorded(): Promise<void> | undefined;
  /** The release has paused this rollout, and so needs no report of it. */
  onPausedByRelease(): void;
}

interface ControlOptions {
  /** False for a control that is in the Leases already. */
  record?: boolean;
  reason?: string;
  note?: ControlNote;
}

/**
 * Pause, resume, approve and abort, from a person, a parent or a Lease. Recorded histories replay through this code, so
 * an `await` that is added on one of their paths may reorder their commands.
 */
export class Controls {
  leases?: LeaseSync;
  pauseReason?: string;
  pendingApproval?: { reason: string; planId?: string };
  aborted = false;
  ending = false;
  private abortReason = 'aborted';
  private readonly pausableScopes = new Set<CancellationScope>();

  constructor(
    private readonly children: Children,
    private readonly run: ControlHost,
  ) {}

  listen(): void {
    const { run, children } = this;
    for (const control of controls) {
      const validator = (given?: unknown): void => {
        const refusal = this.refusal(control, controlNoteSchema.parse(given));
        if (refusal) throw ApplicationFailure.nonRetryable(`cannot ${control} ${run.title()}: ${refusal}`, 'refused');
      };
      const update = (given?: unknown): Promise<State> => this.onUpdate(control, controlNoteSchema.parse(given));
      setHandler(defineUpdate<State, [unknown?]>(control), update, { validator });
      setHandler(defineSignal<[ControlSignal?]>(control), (signal) => this.onSignal(control, signal));
    }
    setHandler(defineSignal(leaseChangedSignal), () => {
      if (this.ending || !this.leases) return;
      this.leases.refresh();
      children.signalAll(leaseChangedSignal);
    });
    setHandler(childState, (report) => this.onChildState(report));
  }

  state(): State {
    if (this.aborted) return 'running';
    if (this.pauseReason || this.children.anyIn('paused')) return 'paused';
    return this.pendingApproval || this.children.anyIn('awaiting-approval') ? 'awaiting-approval' : 'running';
  }

  /** Of several plans that wait, the one that is `wanted`, or else the first. */
  planId(wanted?: string): string | undefined {
    const { pendingApproval, children } = this;
    if (pendingApproval) return pendingApproval.planId;
    return (children.plansWaiting().find(({ planId }) => planId === wanted) ?? children.wait()).planId;
  }

  async untilAllowed(): Promise<void> {
    if (this.ending) return;
    // An activity that started before a resume is recorded would find the pause still in the cluster.
    const isAllowed = (): boolean => this.aborted || !(this.pauseReason ?? this.leases?.isResuming());
    // The SDK tests a condition after each signal of a task, so a pause may have followed the resume that met this one.
    // A run of 0.1.0 has no Leases, and must replay as it ran.
    do await condition(isAllowed);
    while (this.leases && !isAllowed());
    if (this.aborted) throw new PawlError('aborted', `${this.run.title()}: ${this.abortReason}`);
  }

  async pausable<T>(work: () => Promise<T>): Promise<T> {
    for (;;) {
      await this.untilAllowed();
      const scope = new CancellationScope();
      if (!this.ending) this.pausableScopes.add(scope);
      try {
        return await scope.run(work);
      } catch (error) {
        // An activity whose worker died after the pause ends with a timeout, not a cancellation.
        if (!scope.consideredCancelled || CancellationScope.current().consideredCancelled) throw error;
      } finally {
        this.pausableScopes.delete(scope);
      }
    }
  }

  isInPausable(): boolean {
    return this.pausableScopes.has(CancellationScope.current());
  }

  async abortable<T>(work: () => Promise<T>): Promise<T> {
    await this.untilAllowed();
    const scope = new CancellationScope();
    let isOver = false;
    const cancel = (): void => scope.cancel();
    condition(() => this.aborted || isOver).then(cancel, cancel);
    try {
      return await scope.run(work);
    } catch (error) {
      if (this.aborted) await this.untilAllowed();
      throw error;
    } finally {
      isOver = true;
    }
  }

  /** A pause or an abort that is in a Lease, or the end of such a pause. */
  onLeaseControl(control: Control, reason?: string): void {
    if (!this.refusal(control)) void this.apply(control, { record: false, reason });
  }

  /** A resume or an approval from another machine. The Lease may have shown the end of the pause already. */
  onLeaseRequest(control: Control, given: ControlNote): void {
    if (control === 'approve' && this.refusal(control, given)) return;
    const note = this.run.accept(control, given);
    if (!this.refusal(control)) void this.apply(control, { record: false, note });
  }

  async onStoppedByLease(found: LeaseControls, isCleanUp: boolean): Promise<void> {
    if (!this.ending) this.leases?.stoppedBy(found);
    if (isCleanUp || this.ending) throw new PawlError('aborted', `${this.run.title()}: ${found.ended ?? 'paused'}`);
    // Inside `pausable` the scope is now cancelled, so the work cleans up, and restarts after the resume.
    if (CancellationScope.current().consideredCancelled) throw new CancelledFailure('stopped by the Lease');
    await this.untilAllowed();
  }

  private async onUpdate(control: Control, given: ControlNote): Promise<State> {
    const note = this.run.accept(control, given);
    const state = this.isOnlyOverride(control, given) ? this.state() : await this.apply(control, { note });
    const recorded = this.run.untilRecorded();
    if (recorded) await recorded;
    if (control !== 'resume' || state !== 'paused') return state;
    throw ApplicationFailure.nonRetryable(`cannot resume ${this.run.title()}: ${stillPaused}`, 'refused');
  }

  private async onSignal(control: Control, signal: ControlSignal | undefined): Promise<void> {
    const given = controlNoteSchema.parse(signal);
    // A fleet's resume also clears a pause that a StatefulSet's rollout has recorded in its own Lease.
    const record = !signal?.fromParent || (control === 'resume' && !this.leases?.isShared);
    if (control === 'resume' && !record) this.leases?.forgetPause();
    if (this.refusal(control, given, signal?.fromParent)) return;
    // The release knows of its own pause, and a report of it could arrive after the resume.
    if (control === 'pause' && !record && this.leases?.isShared) this.run.onPausedByRelease();
    const note = this.run.accept(control, given, signal?.fromParent);
    if (!this.isOnlyOverride(control, given)) await this.apply(control, { record, note });
  }

  private onChildState({ workflowId, state, waitingFor, planId, windowOpensAt }: ChildReport): void {
    const child = this.children.get(workflowId);
    if (!child) return;
    // Resuming an only child directly also resumes its parent, but not a stack, which has more releases to start.
    if (child.state === 'paused' && state !== 'paused' && this.children.size === 1 && !isStack()) {
      if (this.leases?.recordedPause) this.leases.refresh();
      else this.pauseReason = undefined;
    }
    Object.assign(
      child,
      { state, waitingFor, planId, windowOpensAt },
      state !== 'paused' && { stateBeforePause: state },
    );
    this.run.publish();
  }

  private isOnlyOverride(control: Control, { ignoreWindows }: ControlNote): boolean {
    return control === 'resume' && !!ignoreWindows && this.state() !== 'paused';
  }

  private refusal(control: Control, note: ControlNote = {}, fromParent = false): string | undefined {
    if (this.aborted) return 'it is being aborted';
    if (this.ending) return 'it is ending';
    const state = this.state();
    if (control === 'pause' && this.pauseReason) return 'it is already paused';
    if (control === 'resume' && state === 'awaiting-approval') return 'it is not paused, and waits for `pawl approve`';
    if (control === 'resume' && state !== 'paused' && !note.ignoreWindows) return 'it is not paused';
    if (control !== 'approve') return undefined;
    // A parent's approval can overtake its resume, which waits for the Lease. It then takes effect at the resume.
    const isEarly = fromParent && (this.pendingApproval || this.children.anyUnapproved());
    if (state !== 'awaiting-approval' && !isEarly)
      return state === 'paused' ? 'it is paused; resume it first' : 'it is not waiting for approval';
    return whyOtherPlan(this.planId(note.plan), note.plan);
  }

  /** Returns once the control is recorded in the Leases, unless it came from there or from a parent. */
  private async apply(control: Control, { record = true, reason, note }: ControlOptions): Promise<State> {
    if (record && control === 'resume' && this.leases?.isShared) return this.resumeThroughRelease(this.leases, note);
    const pause = pausedBy(note);
    const recorded =
      record && control !== 'approve'
        ? this.leases?.record(control === 'pause' ? { pause } : { [control]: true })
        : undefined;
    if (control === 'pause') this.pauseReason = reason ?? pause;
    if (control === 'resume') this.pauseReason = undefined;
    if (control === 'approve') this.pendingApproval = undefined;
    if (control === 'abort') [this.aborted, this.abortReason] = [true, reason ?? abortedBy(note)];
    if (this.pauseReason || this.aborted) for (const scope of this.pausableScopes) scope.cancel();
    const children = this.children.expect(control, note);
    this.run.publish();
    const state = this.aborted ? 'aborted' : this.state();
    if (recorded && control === 'resume') await recorded;
    // A newer pause, or one that is still in a Lease, has already reached the children, so do not resume them.
    if (recorded && control === 'resume' && this.pauseReason) return 'paused';
    await Promise.all(children.map((child) => signalChild(child, control, note)));
    if (recorded) await recorded;
    return state;
  }

  /** Only the release clears a pause from the Lease that they share, because it may still be writing that pause. */
  private async resumeThroughRelease(leases: LeaseSync, note: ControlNote = {}): Promise<State> {
    leases.afterWrites(() => signalParent(defineSignal<[ControlSignal]>('resume'), note));
    // A cancellation that escaped from a handler would end the workflow before its clean-up.
    await CancellationScope.nonCancellable(() => condition(() => this.ending || this.state() !== 'paused', '1m'));
    return this.state();
  }
}
