import {
  allHandlersFinished,
  ApplicationFailure,
  CancellationScope,
  condition,
  ContinueAsNew,
  defineQuery,
  defineSignal,
  makeContinueAsNewFunc,
  proxySinks,
  setCurrentDetails,
  setHandler,
  upsertMemo,
  type Workflow,
  workflowInfo,
} from '@temporalio/workflow';
import type { AuditAction, AuditEntry, AuditSubject } from '../../spec/audit.js';
import { PawlError } from '../../spec/errors.js';
import type { LeaseNamespace, LeaseSet, LeaseUpdate } from '../../spec/lease.js';
import { briefly } from '../../spec/notice.js';
import { detachedSignal, type State, type Status, statusQuery, type StepStatus } from '../../spec/status.js';
import { runActivity, setLeasedRun } from './activities.js';
import { AuditTrail } from './audit-trail.js';
import { Children, startChildWorkflow } from './children.js';
import { Controls } from './controls.js';
import { markdown, placesOf, stepsForLease } from './details.js';
import { endStateOf, failureOf } from './failures.js';
import { leaseContext, LeaseSync } from './lease-sync.js';
import { inheritedMandate } from './mandate.js';
import { Notes } from './notes.js';
import { Notices } from './notices.js';
import {
  type Child,
  childProgress,
  ignoreWindowsSignal,
  isStack,
  passOnCancellation,
  signalChild,
} from './parent-and-child.js';
import { Reporter } from './reporter.js';
import { describeWait, Windows } from './windows.js';

/** For the worker's metrics. A sink adds nothing to history and is not called in a replay. */
const { outcomes } = proxySinks<{ outcomes: { ended(state: State): void } }>();

const maxHistoryEvents = 2000;

interface Beginning {
  /** What is to change, in a few words. */
  detail?: string;
  /** Absent for a run whose children keep the record. */
  record?: { subject: AuditSubject } & ({ action: AuditAction; detail?: string } | { entry?: AuditEntry });
  /** The next activity writes the record, through `withAudit`. */
  isCarried?: boolean;
}

/** What a workflow uses to take its steps. It keeps the status, and joins the other parts of this folder. */
export class Run<Result = unknown> {
  title = workflowInfo().workflowType;
  /** Shown while the workflow runs and when it fails, as well as on success. */
  result?: Result;
  pods?: Status['pods'];
  readonly warnings: string[] = [];
  readonly mandate = inheritedMandate();
  readonly windows = new Windows(this.mandate, {
    pausable: (work) => this.pausable(work),
    untilAllowed: () => this.untilAllowed(),
    isAborted: () => this.controls.aborted,
    publish: () => this.publish(),
  });
  private readonly steps: StepStatus[] = [];
  private readonly children = new Children();
  private readonly notices = new Notices(this.mandate);
  private readonly audit: AuditTrail = new AuditTrail({
    leases: () => this.controls.leases?.context,
    warn: (warning) => void this.warnings.push(warning),
  });
  private readonly notes = new Notes(this.mandate, this.audit, this.children);
  private readonly controls: Controls;
  private readonly reporter: Reporter;
  private currentWait?: string;
  private hasBegun = workflowInfo().memo?.hasBegun === true;

  constructor() {
    this.controls = new Controls(this.children, {
      title: () => this.title,
      publish: () => this.publish(),
      accept: (control, note, fromParent) =>
        this.notes.accept(control, note, {
          fromParent,
          planId: this.controls.planId(note.plan),
          isOwn: !!this.controls.pendingApproval,
        }),
      untilRecorded: () => (this.audit.isIdle() ? undefined : this.audit.untilWritten()),
      onPausedByRelease: () => (this.reporter.state = 'paused'),
    });
    this.reporter = new Reporter(this.controls);
    // A signal that came with the start is handled at once, so the handlers are set last.
    this.controls.listen();
    setHandler(defineQuery<Status<Result>>(statusQuery), () => this.status());
    setHandler(defineSignal(detachedSignal), () => upsertMemo({ followed: false }));
    setHandler(childProgress, (progress) => {
      const child = this.children.get(progress.workflowId);
      if (child) child.progress = progress;
      this.publish();
    });
  }

  /**
   * Call this before the first step. From then on the run records its controls in the Leases, applies those that it
   * finds there, and writes nothing once it has lost a Lease (guarantee "one writer").
   */
  useLeases(places: LeaseNamespace[]): void {
    const { controls, windows } = this;
    if (!isStack() && new Set(places.map(({ context }) => context)).size === 1)
      this.notices.context = places[0]!.context;
    const context = leaseContext(places);
    if (!context) return;
    const leases: LeaseSync = new LeaseSync(context, {
      status: () => (leases.isShared ? undefined : this.leaseStatus()),
      onControl: (control, reason) => controls.onLeaseControl(control, reason),
      onRequest: (control, note) => controls.onLeaseRequest(control, note),
      onNote: (control, note) => this.notes.foundInLease(control, note),
      warn: (warning) => void this.warnings.push(warning),
    });
    controls.leases = leases;
    setLeasedRun({
      context,
      isEnding: () => controls.ending,
      isPausable: () => controls.isInPausable(),
      windows: () => windows.forActivity(),
      onStopped: (found, isCleanUp) =>
        found.nextWindow ? windows.onClosed(found.nextWindow) : controls.onStoppedByLease(found, isCleanUp),
    });
  }

  /** False for a run that pawl 0.1.0 started. */
  hasLeases(): boolean {
    return this.controls.leases !== undefined;
  }

  /** A stack adds places to these as it reaches them. */
  ownLeases(): LeaseSet | undefined {
    return this.controls.leases?.context.own;
  }

  /** Writes the status to the Leases. A change of state does that by itself. */
  refreshLeases(): void {
    if (!this.controls.ending) this.controls.leases?.refresh();
  }

  plan(title: string, steps: string[]): void {
    this.title = title;
    for (const name of steps) this.mark(name, 'pending');
  }

  /** Call this once the run knows that it will write. It tells people, and starts the record of who did what. */
  begin({ detail, record, isCarried }: Beginning = {}): void {
    const isContinued = workflowInfo().memo?.hasBegun === true;
    this.notices.started(this.title, detail, !isContinued);
    this.hasBegun = true;
    if (!record) return;
    const entry = 'action' in record ? this.entry(record.action, record.detail) : record.entry;
    const first = isContinued ? [] : [...(entry ? [entry] : []), ...(this.mandate.waivers ?? [])];
    this.audit.begin(record.subject, first, isCarried);
  }

  /** Moves the record to another subject. */
  recordOn(subject: AuditSubject): void {
    this.audit.begin(subject, []);
  }

  /** An entry for the record, in the name of whoever started the run. */
  entry(action: AuditAction, detail?: string): AuditEntry {
    return this.audit.entry(action, { by: this.mandate.by }, detail);
  }

  readonly withAudit: AuditTrail['carry'] = (work) => this.audit.carry(work);

  /** From here on the run goes back to what was deployed, and so waits for no approval and no window. */
  undoing(): void {
    Object.assign(this.mandate, {
      undoing: true,
      approved: true,
      ignoresWindows: true,
      approvedBasis: undefined,
      waivers: undefined,
    });
  }

  /** Tells people that a failure is being rolled back. */
  rollingBack(why: string): void {
    this.notices.rollingBack(this.title, why);
  }

  /** An approval or an override that was given so far does not count for what follows, such as the next stage. */
  resetWaivers(): void {
    Object.assign(this.mandate, { approved: undefined, ignoresWindows: undefined, waivers: undefined });
  }

  /** Runs one step once the run is not paused. `describe` turns its outcome into the step's detail. */
  async step<T>(name: string, work: () => Promise<T>, describe?: (outcome: T) => string): Promise<T> {
    await this.untilAllowed();
    this.currentWait = undefined;
    this.mark(name, 'running');
    const outcome = await work();
    this.mark(name, 'done', describe?.(outcome));
    return outcome;
  }

  mark(name: string, state: StepStatus['state'], detail?: string, child?: string): void {
    const step = this.steps.find((known) => known.name === name);
    if (step) Object.assign(step, { state, detail, child });
    else this.steps.push({ name, state, detail, child });
    this.publish();
  }

  waitingFor(reason: string | undefined): void {
    this.currentWait = reason;
    this.publish();
    if (reason) this.reportProgress();
  }

  untilAllowed(): Promise<void> {
    return this.controls.untilAllowed();
  }

  /**
   * Runs work that a pause or an abort cancels. It restarts after a resume, so time spent paused counts against no
   * timeout, and nothing read before the pause is trusted after it (guarantee "one at a time").
   */
  pausable<T>(work: () => Promise<T>): Promise<T> {
    return this.controls.pausable(work);
  }

  /** Runs work that only reads, and so goes on through a pause. An abort cancels it. */
  abortable<T>(work: () => Promise<T>): Promise<T> {
    return this.controls.abortable(work);
  }

  async pause(reason: string): Promise<void> {
    this.controls.pauseReason = reason;
    void this.controls.leases?.record({ pause: reason });
    this.publish();
    await this.untilAllowed();
  }

  /** With a `planId`, the approval is of that plan alone, and it stands for `requireApproval` in later children. */
  async untilApproved(reason: string, planId?: string): Promise<void> {
    const { controls } = this;
    controls.pendingApproval = { reason, planId };
    this.publish();
    this.reportProgress();
    await condition(() => controls.aborted || !controls.pendingApproval);
    await this.untilAllowed();
    if (planId) this.mandate.approved = true;
  }

  /** Runs the final clean-up, which no control or cancellation interrupts. */
  finally<T>(work: () => Promise<T>): Promise<T> {
    this.controls.ending = true;
    return CancellationScope.nonCancellable(work);
  }

  /** Runs one of pawl's workflows as a child, passes controls on to it, and throws what it throws. */
  async child<ChildResult>(
    type: string,
    workflowId: string,
    summary: string,
    input: unknown,
    memo?: Record<string, unknown>,
  ): Promise<Status<ChildResult>> {
    await this.untilAllowed();
    const { controls, children } = this;
    const child: Child = { summary, state: 'running' };
    const { own, parent } = controls.leases?.context ?? {};
    const mandate = { ...this.mandate, quiet: true, ...(memo?.mandate as object | undefined) };
    const inherited = { ...memo, mandate, ...(own && { leases: own }), ...(parent && { parentLeases: parent }) };
    children.set(workflowId, child);
    try {
      child.handle = await startChildWorkflow({ type, workflowId, summary, input, memo: inherited });
      passOnCancellation(child.handle);
      if (this.mandate.ignoresWindows && !mandate.ignoresWindows)
        void signalChild(child, ignoreWindowsSignal, this.mandate.waivers?.at(-1));
      if (controls.aborted || controls.pauseReason) await signalChild(child, controls.aborted ? 'abort' : 'pause');
      this.publish();
      return (await child.handle.result()) as Status<ChildResult>;
    } catch (error) {
      if (!(error instanceof Error) || error.name !== 'WorkflowExecutionAlreadyStartedError') throw error;
    } finally {
      children.delete(workflowId);
    }
    // After a reset to before the child's start, the old child still runs and blocks the ID.
    const request = { parent: workflowInfo().workflowId, workflowId };
    if (own && (await runActivity(`End ${workflowId}, if an earlier run started it`, 'cancelOrphan', request))) {
      return this.child(type, workflowId, summary, input, memo);
    }
    throw new PawlError('refused', `${summary}: the workflow ${workflowId} is already running`);
  }

  /** True when the history is long enough to continue as new, and no control would be lost by it. */
  shouldContinueAsNew(): boolean {
    const { historyLength, continueAsNewSuggested } = workflowInfo();
    const { controls } = this;
    const settled = controls.state() === 'running' && !controls.aborted && this.children.size === 0 && this.isIdle();
    return settled && (continueAsNewSuggested || historyLength > maxHistoryEvents);
  }

  /** Keeps the approval and the override that the run has been given. */
  continueAsNew<Next extends Workflow>(...args: Parameters<Next>): Promise<never> {
    const memo = { ...workflowInfo().memo, mandate: this.mandate, hasBegun: this.hasBegun };
    return makeContinueAsNewFunc<Next>({ memo })(...args);
  }

  /** Ends the run with its final status, as the workflow's result or as the detail of its failure. */
  async conclude(work: () => Promise<Result>): Promise<Status<Result>> {
    let failure: PawlError | undefined;
    try {
      this.result = await work();
    } catch (error) {
      failure = error instanceof ContinueAsNew ? undefined : failureOf(error);
      // Continue-as-new, or a bug in this code. After a bug, Temporal retries the task until a fixed worker runs it.
      if (!failure) throw error;
    }
    const state = failure ? endStateOf(failure) : 'succeeded';
    await this.finally(() => condition(() => this.isIdle()));
    const message = failure ? briefly(failure.message) : `${this.title}: succeeded`;
    const outcome = { id: `${workflowInfo().runId}.end`, state, message } as const;
    const { leases } = this.controls;
    // After a success, the activity that deletes the Leases can write the last Events too.
    const events = !failure && leases && !leases.isShared ? this.audit.onlyEvents(outcome) : undefined;
    if (this.audit.hasBegun() && !events) await this.finally(() => this.audit.end(outcome));
    if (leases) this.warnings.push(...(await this.finally(() => leases.release(!failure, events))));
    for (const step of this.steps) {
      if (step.state === 'running') step.state = failure ? 'failed' : 'done';
      if (step.state === 'pending') step.state = 'skipped';
    }
    const { waitingFor, planId, windowOpensAt, ...last } = this.status();
    const status: Status<Result> = {
      ...last,
      state,
      error: failure && { kind: failure.kind, message: failure.message },
    };
    setHandler(defineQuery<Status<Result>>(statusQuery), () => status);
    setCurrentDetails(markdown(status));
    outcomes.ended(state);
    this.notices.ended(status);
    if (failure) throw ApplicationFailure.nonRetryable(failure.message, failure.kind, status);
    return status;
  }

  private status(): Status<Result> {
    const { controls, windows } = this;
    const ofChild = this.children.wait();
    const held = controls.pendingApproval?.reason ?? ofChild.waitingFor;
    return {
      state: controls.state(),
      workflowId: workflowInfo().workflowId,
      title: this.title,
      steps: this.steps,
      children: this.children.started(),
      waitingFor: controls.pauseReason ?? held ?? this.ownWait(),
      planId: controls.planId(),
      windowOpensAt: windows.next ? new Date(windows.next.opensAt).toISOString() : ofChild.windowOpensAt,
      pods: this.pods,
      warnings: this.warnings,
      result: this.result,
    };
  }

  private ownWait(): string | undefined {
    const { next } = this.windows;
    return this.controls.pendingApproval?.reason ?? (next ? describeWait(next) : this.currentWait);
  }

  /** Other waits change too often to be written to a Lease. */
  private leaseStatus(): LeaseUpdate['status'] {
    const { state, waitingFor, planId, windowOpensAt } = this.status();
    const steps = isStack() ? stepsForLease(this.steps) : undefined;
    if (state === 'paused' || state === 'awaiting-approval') return { state, waitingFor, planId, steps };
    return { state: 'running', steps, ...(windowOpensAt && { waitingFor, windowOpensAt }) };
  }

  private isIdle(): boolean {
    return allHandlersFinished() && (this.controls.leases?.isIdle() ?? true) && this.audit.isIdle();
  }

  private reportProgress(): void {
    this.reporter.reportProgress({ steps: this.steps, waitingFor: this.ownWait(), places: placesOf(this.pods) });
  }

  private publish(): void {
    const status = this.status();
    this.reporter.publish(status, this.children.progress() ?? { steps: [], waitingFor: this.ownWait() });
    const others = status.state === 'awaiting-approval' ? this.children.plansWaiting() : [];
    this.notices.changed([status, ...others.map((wait) => ({ ...status, ...wait }))]);
  }
}

/** The body of every workflow: `return runbook(async (run) => { ... })`. */
export function runbook<Result>(work: (run: Run<Result>) => Promise<Result>): Promise<Status<Result>> {
  const run = new Run<Result>();
  return run.conclude(() => work(run));
}
