import { setTimeout as sleep } from 'node:timers/promises';
import { ApplicationFailure, Context, type Info } from '@temporalio/activity';
import type { Kube } from '../kube/kube.js';
import { ActivityLeases } from '../lease/leases.js';
import type { LeaseServices } from '../lease/location.js';
import type { ActivityContext } from '../runtime/activity-context.js';
import { untilAborted } from '../runtime/until-aborted.js';
import { formatDuration } from '../spec/duration.js';
import { isTransient, messageOf, PawlError, transient } from '../spec/errors.js';
import type { ClusterRef } from '../spec/fields.js';
import { quickHeartbeatTimeoutMs } from '../spec/heartbeat.js';
import { type LeaseContext, type LeaseControls, stoppedByLease } from '../spec/lease.js';
import type { WorkerLimits } from '../spec/limits.js';
import { fromReleased, toReleased } from '../spec/released-names.js';
import type { Heartbeat } from '../spec/status.js';
import { HeartbeatSchedule, tickMs } from './heartbeat-schedule.js';

export interface Services extends LeaseServices {
  /** Aborted when the worker stops, so that running activities go to another worker at once. */
  stopping: AbortSignal;
  abort: ActivityContext['abort'];
  /** Whether Temporal still wants this attempt to run. Asking is not a billed action, as a heartbeat is. */
  isWanted(attempt: Info): Promise<boolean>;
  /** Called when an activity ends, with the time on each of its clocks. */
  onSpent?(clock: string, ms: number): void;
}

export type Work<Input, Output> = (activity: ActivityContext, input: Input, services: Services) => Promise<Output>;

type TimedHeartbeat = Heartbeat & { clocks: Record<string, number>; keepAliveMs: number };

/** An attempt looks for a cancellation this often while it only waits, and at every tick while it writes. */
const idleCheckMs = 1000;
const writingForMs = 2000;

/** Makes a Temporal activity of a plain function: it heartbeats, can be cancelled, and retries transient errors. */
export function adapt<Input, Output>(
  services: Services,
  work: Work<Input, Output>,
): (input: Input, leases?: LeaseContext) => Promise<Output> {
  return async (input, leases) => {
    const context = Context.current();
    const attempt = new Attempt(services, context, leases);
    try {
      const output = await attempt.retrying(() => work(attempt, fromReleased(input), services));
      // The work may have caught the error of a write that a Lease forbade.
      if (attempt.stoppedBy) attempt.assertActive();
      return toReleased(output);
    } catch (error) {
      // The next attempt goes on from the clocks in the last heartbeat.
      if (services.stopping.aborted) attempt.sendHeartbeat();
      throw toFailure(error, context, attempt);
    } finally {
      attempt.end();
    }
  };
}

export function boundTo(services: LeaseServices, signal: AbortSignal): LeaseServices {
  return {
    ...services,
    connect: async (where) => (await untilAborted(services.connect(where), signal)).withSignal(signal),
  };
}

/** The failure that makes Temporal retry an activity on another worker. */
export function handedOver(): ApplicationFailure {
  return ApplicationFailure.retryable('the worker handed this step over', transient);
}

function toFailure(error: unknown, context: Context, { signal, stoppedBy }: Attempt): unknown {
  if (context.cancellationSignal.aborted) return context.cancellationSignal.reason;
  if (stoppedBy) {
    const why = stoppedBy.ended ?? (stoppedBy.nextWindow ? 'no change window is open' : 'paused');
    return ApplicationFailure.nonRetryable(why, stoppedByLease, stoppedBy);
  }
  if (signal.aborted) return handedOver();
  if (error instanceof PawlError) return ApplicationFailure.nonRetryable(error.message, error.kind);
  // Any other error may quote data, so keep only its top stack frame (guarantee "secrets stay in the cluster").
  const { name, stack = '', code } = (error instanceof Error ? error : new Error()) as NodeJS.ErrnoException;
  const frame = stack
    .slice(stack.indexOf(messageOf(error)) + messageOf(error).length)
    .trim()
    .split('\n')[0];
  const message = `unexpected ${code ?? name} in ${context.info.activityType} ${frame}`;
  return ApplicationFailure.create({ message, type: 'failed', nonRetryable: context.info.attempt >= 3 });
}

class Attempt implements ActivityContext {
  private readonly controller = new AbortController();
  readonly signal = this.controller.signal;
  readonly limits: WorkerLimits;
  readonly workflowId: string;
  readonly workflowState: Services['workflowState'];
  readonly abort: Services['abort'];
  readonly leases?: ActivityLeases;
  stoppedBy?: LeaseControls;
  private readonly cancel = (): void => this.controller.abort();
  private readonly timer = setInterval(() => this.tick(), tickMs);
  private readonly timeoutMs: number;
  private readonly schedule: HeartbeatSchedule;
  private readonly startedAt = performance.now();
  private readonly clocks: Record<string, number>;
  private heartbeat: Heartbeat;
  private retryTimeoutMs = 600_000;
  private runningClock?: string;
  private chargedAt = performance.now();
  private lastHeartbeatAt = performance.now();
  /** The SDK holds a heartbeat for less than a tick, and one that it holds when the process freezes is not sent. */
  private lastSentAt = performance.now();
  private checkedAt = performance.now();
  private activeAt = performance.now();
  private isAsking = false;

  constructor(
    private readonly services: Services,
    private readonly context: Context,
    leases: LeaseContext | undefined,
  ) {
    this.timeoutMs = context.info.heartbeatTimeoutMs ?? quickHeartbeatTimeoutMs;
    this.schedule = new HeartbeatSchedule(this.timeoutMs);
    this.limits = services.limits;
    this.workflowState = services.workflowState;
    this.abort = services.abort;
    this.workflowId = context.info.workflowExecution?.workflowId ?? '';
    this.leases = leases && new ActivityLeases(boundTo(services, this.signal), this, leases);
    const earlier = context.info.heartbeatDetails as TimedHeartbeat | undefined;
    this.clocks = { ...earlier?.clocks };
    // With no pods in the heartbeat, a view would go back to those that the workflow saw before the last stop.
    this.heartbeat = { pods: earlier?.pods };
    for (const signal of [services.stopping, context.cancellationSignal]) {
      if (signal.aborted) this.cancel();
      signal.addEventListener('abort', this.cancel);
    }
  }

  async connect(where: ClusterRef & { namespace?: string }): Promise<Kube> {
    const kube = (await this.services.connect(where)).withSignal(this.signal);
    return this.leases?.guard(kube) ?? kube;
  }

  report(heartbeat: Heartbeat): void {
    this.heartbeat = heartbeat;
  }

  retryFor(ms: number): void {
    this.retryTimeoutMs = ms;
  }

  chargeTime(clock: string): number {
    this.charge();
    this.runningClock = clock;
    return this.clocks[clock] ?? 0;
  }

  stop(controls: LeaseControls): never {
    this.stoppedBy ??= controls;
    this.cancel();
    throw this.signal.reason;
  }

  assertActive(): void {
    this.activeAt = performance.now();
    if (this.hasTimedOut()) this.cancel();
    this.signal.throwIfAborted();
  }

  async retrying<Output>(work: () => Promise<Output>): Promise<Output> {
    for (let delayMs = 50; ; delayMs = Math.min(delayMs * 2, 2000)) {
      this.assertActive();
      try {
        return await work();
      } catch (error) {
        if (!isTransient(error) || this.signal.aborted) throw error;
        if (this.chargeTime('retry') >= this.retryTimeoutMs) {
          throw new PawlError('failed', `${error.message}\n  gave up after ${formatDuration(this.retryTimeoutMs)}`);
        }
        this.report({ ...this.heartbeat, waitingFor: `trying again: ${error.message}` });
        await sleep(delayMs, undefined, { signal: this.signal });
      }
    }
  }

  sendHeartbeat(): void {
    this.checkedAt = this.lastHeartbeatAt = performance.now();
    this.charge();
    // The SDK logs a warning for each heartbeat of a local activity.
    if (this.context.info.isLocal) return;
    const { heartbeat, clocks, schedule } = this;
    this.context.heartbeat({ ...heartbeat, clocks, keepAliveMs: schedule.keepAliveMs } satisfies TimedHeartbeat);
  }

  end(): void {
    clearInterval(this.timer);
    this.services.stopping.removeEventListener('abort', this.cancel);
    this.charge();
    for (const [clock, ms] of Object.entries(this.clocks)) this.services.onSpent?.(clock, ms);
    // Whatever the work left running, such as a watch or the siblings of a failed request, ends with it.
    this.cancel();
  }

  private charge(): void {
    const now = performance.now();
    if (this.runningClock)
      this.clocks[this.runningClock] = Math.round((this.clocks[this.runningClock] ?? 0) + now - this.chargedAt);
    this.chargedAt = now;
  }

  /** If this process was frozen past the heartbeat timeout, Temporal has given the activity to another worker. */
  private hasTimedOut(): boolean {
    return performance.now() - this.lastSentAt > this.timeoutMs;
  }

  private tick(): void {
    if (this.hasTimedOut()) return this.cancel();
    this.lastSentAt = this.lastHeartbeatAt;
    const { schedule } = this;
    const now = performance.now();
    const isCheckDue = now - this.activeAt < writingForMs || now - this.checkedAt + tickMs > idleCheckMs;
    // Where heartbeats are frequent anyway, one more is less work than a question.
    const isForced = isCheckDue && schedule.keepAliveMs <= idleCheckMs;
    if (schedule.take(now - this.startedAt, this.heartbeat, Object.keys(this.clocks), isForced)) this.sendHeartbeat();
    else if (isCheckDue && !this.isAsking) void this.askIfWanted();
  }

  /** Only the answer to a heartbeat delivers a cancellation, so this sends one unless it knows that there is none. */
  private async askIfWanted(): Promise<void> {
    this.isAsking = true;
    this.checkedAt = performance.now();
    const isWanted = await this.services.isWanted(this.context.info).catch(() => false);
    this.isAsking = false;
    if (isWanted || this.signal.aborted) return;
    if (this.hasTimedOut()) this.cancel();
    else this.sendHeartbeat();
  }
}
