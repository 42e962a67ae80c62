import { ApplicationFailure, CancellationScope, condition, workflowInfo } from '@temporalio/workflow';
import type { AuditRequest } from '../../activities/audit.js';
import type { AuditAction, AuditEntry, AuditSubject, ControlNote } from '../../spec/audit.js';
import { type LeaseContext, stoppedByLease } from '../../spec/lease.js';
import { schedule } from './activities.js';
import { failureOf } from './failures.js';
import { isNewRun } from './lease-sync.js';
import { auditEntry, isReleaseRollout, isStack, signalParent } from './parent-and-child.js';

interface AuditHost {
  leases(): LeaseContext | undefined;
  warn(warning: string): void;
}

/** How long the answer to a control waits for its record. The cluster may be down. */
const maxWait = '3s';
const maxUnwritten = 50;

/**
 * Writes who did what to the cluster, beside the run's own steps. Entries wait until the run has something to write
 * (guarantee "no change, no write").
 */
export class AuditTrail {
  private subject?: AuditSubject;
  private unwritten: AuditEntry[] = [];
  private queue: Promise<void> = Promise.resolve();
  private pending = 0;
  private count = 0;
  private problem?: string;

  constructor(private readonly host: AuditHost) {}

  isIdle(): boolean {
    return this.pending === 0;
  }

  hasBegun(): boolean {
    return this.subject !== undefined;
  }

  entry(action: AuditAction, { id, by, reason }: ControlNote, detail?: string): AuditEntry {
    const at = new Date().toISOString();
    return { id: id ?? `${workflowInfo().runId}.${this.count++}`, at, action, by, reason, detail };
  }

  /** `first` goes before the entries that have been waiting. `isCarried`: `carry` is about to be called. */
  begin(subject: AuditSubject, first: AuditEntry[], isCarried = false): void {
    if (!isNewRun()) return;
    this.subject = subject;
    this.unwritten.unshift(...first);
    if (!isCarried) this.flush();
  }

  /** Has an activity that runs anyway write the waiting entries. Those that it does not write get their own. */
  async carry<T extends { isRecorded: boolean }>(work: (request?: AuditRequest) => Promise<T>): Promise<T> {
    const { subject } = this;
    if (!subject || this.unwritten.length === 0) return work();
    if (!this.isIdle()) {
      // The write that is under way may have begun before these entries came.
      this.flush();
      return work();
    }
    const entries = [...this.unwritten];
    try {
      const workloads = subject.workloads.filter(({ isNew }) => !isNew);
      const outcome = await work({ subject: { ...subject, workloads }, entries });
      if (outcome.isRecorded) this.unwritten = this.unwritten.filter((entry) => !entries.includes(entry));
      return outcome;
    } finally {
      this.flush();
    }
  }

  add(entry: AuditEntry): void {
    if (isReleaseRollout()) {
      // Only a release that gave a mandate can take the signal.
      if (workflowInfo().memo?.mandate) this.enqueue(() => signalParent(auditEntry, entry));
      return;
    }
    // A stack's approvals and overrides go with its mandate, to the releases that they are for.
    if (isStack() && (entry.action === 'approve' || entry.action === 'ignore-windows')) return;
    this.unwritten = [...this.unwritten.slice(1 - maxUnwritten), entry];
    if (this.subject) this.enqueue(() => this.write());
  }

  async untilWritten(): Promise<void> {
    await CancellationScope.nonCancellable(() => condition(() => this.isIdle(), maxWait));
  }

  /** What `end` would write, if that is Events alone. */
  onlyEvents(outcome: AuditRequest['outcome']): AuditRequest | undefined {
    const { subject } = this;
    return subject?.workloads.length && this.unwritten.length === 0 ? { subject, entries: [], outcome } : undefined;
  }

  /** Records the outcome as an Event, and tries once more to write what could not be. */
  async end(outcome: AuditRequest['outcome']): Promise<void> {
    await this.write(outcome);
    if (this.unwritten.length > 0 && this.problem) this.host.warn(`who did what is not recorded: ${this.problem}`);
  }

  private flush(): void {
    if (this.unwritten.length > 0) this.enqueue(() => this.write());
  }

  private enqueue(work: () => Promise<void>): void {
    this.pending++;
    this.queue = this.queue.then(work).finally(() => this.pending--);
  }

  private async write(outcome?: AuditRequest['outcome']): Promise<void> {
    const subject = this.subject!;
    const entries = [...this.unwritten];
    if (entries.length === 0 && !(outcome && subject.workloads.length > 0)) return;
    // A pause or an abort does not stop this write. A lost Lease does (guarantee "one writer").
    const context = this.host.leases();
    const leases = context && { ...context, stops: 'none' as const };
    const summary = outcome ? 'Record the outcome as Events' : 'Record who did what';
    try {
      await CancellationScope.nonCancellable(() =>
        schedule(summary, 'recordAudit', { subject, entries, outcome }, leases),
      );
      this.unwritten = this.unwritten.filter((entry) => !entries.includes(entry));
    } catch (error) {
      const { cause } = error as Error;
      const isLost = cause instanceof ApplicationFailure && cause.type === stoppedByLease;
      this.problem = isLost ? undefined : failureOf(error)?.message;
    }
  }
}
