import { setTimeout as sleep } from 'node:timers/promises';
import {
  ApplicationFailure,
  CancelledFailure,
  TerminatedFailure,
  WorkflowFailedError,
  WorkflowNotFoundError,
  WorkflowUpdateFailedError,
} from '@temporalio/client';
import { untilAborted } from '../../runtime/until-aborted.js';
import type { ControlNote } from '../../spec/audit.js';
import { errorKinds, hasKind, isTransient, PawlError, transient } from '../../spec/errors.js';
import { hasFleetReport, type WorkloadOutcome } from '../../spec/fleet-report.js';
import type { Control, State, Status } from '../../spec/status.js';
import { type ControlOptions, type Identify, noteOf } from '../control/note.js';
import { explainTemporalError } from './client.js';
import type { TemporalConnection } from './connection.js';
import type { Execution } from './execution.js';
import { withPollSignal } from './long-poll.js';
import { type LiveStatus, plainStatus, whyUnserved, WorkflowObserver } from './observer.js';

const readIntervalMs = 400;
/** A stack's status is large and changes with each of its releases, so reading it more often would slow them down. */
const stackReadIntervalMs = 1000;

/** A workflow that failed or was aborted. */
export class RolloutError<Result = unknown> extends PawlError {
  constructor(readonly status: Status<Result>) {
    super(status.error?.kind ?? 'failed', status.error?.message ?? `${status.title}: ${status.state}`);
  }
}

/** One rollout, from its first run to its last. It never switches to a later workflow with the same ID. */
export class Handle<Result = unknown> {
  private identify?: Identify;

  constructor(
    private readonly temporal: TemporalConnection,
    readonly workflowId: string,
    /** The ID of the first run. */
    readonly runId: string,
    /** True if the workflow already existed, and false if this call started it. */
    readonly attached: boolean,
  ) {}

  /** @internal Sets how a control finds out who gives it. */
  identifiedBy(identify: Identify): this {
    this.identify = identify;
    return this;
  }

  /** The current status. A closed workflow needs no worker for this. */
  async status(): Promise<LiveStatus<Result>> {
    const execution = await this.running();
    return execution ? new WorkflowObserver<Result>(this.temporal).read(execution) : this.finished();
  }

  /** Like `status`, but for a workflow that has only just started it does not wait for a worker's first answer. */
  async glance(): Promise<Pick<LiveStatus, 'state' | 'stalled'>> {
    if (this.attached) return this.status();
    return { state: 'running', stalled: await whyUnserved(this.temporal, this.temporal.taskQueue) };
  }

  /** Yields each new status, and the final one last. While Temporal or the worker is down, `stalled` says so. */
  async *watch({ signal }: { signal?: AbortSignal } = {}): AsyncGenerator<LiveStatus<Result>, void> {
    const done = new AbortController();
    const stop = (): void => done.abort(signal?.reason);
    signal?.throwIfAborted();
    signal?.addEventListener('abort', stop);
    const observer = new WorkflowObserver<Result>(this.temporal, true);
    const final = this.finished({ signal: done.signal });
    final.then(stop, stop);
    let last: LiveStatus<Result> = plainStatus({ workflowId: this.workflowId, title: this.workflowId }, 'running');
    const intervalMs = this.workflowId.startsWith('stack/') ? stackReadIntervalMs : readIntervalMs;
    try {
      // The first read of a new workflow is delayed, because a query would only slow a short workflow down.
      for (let waitMs = this.attached ? 0 : intervalMs; ; waitMs = intervalMs) {
        await sleep(waitMs, undefined, { signal: done.signal });
        // `Promise.race` with `final` would retain every status until the end.
        const next = await untilAborted(this.read(observer, last), done.signal);
        if (next && JSON.stringify(next) !== JSON.stringify(last)) yield (last = next);
      }
    } catch (error) {
      if (!done.signal.aborted) throw error;
    } finally {
      signal?.removeEventListener('abort', stop);
      stop();
    }
    yield await final;
  }

  /** Waits for the end, and returns the final status whatever the outcome. */
  async finished({ signal = new AbortController().signal }: { signal?: AbortSignal } = {}): Promise<Status<Result>> {
    return withWholeReport(this.temporal, await this.closed(signal));
  }

  private async closed(signal: AbortSignal): Promise<Status<Result>> {
    for (let runId = this.runId; ;) {
      const { client } = this.temporal;
      try {
        const handle = client.workflow.getHandle(this.workflowId, runId);
        return (await withPollSignal(client, signal, () => handle.result())) as Status<Result>;
      } catch (error) {
        signal.throwIfAborted();
        if (error instanceof WorkflowFailedError) {
          // A reset terminates one run and continues in another.
          const latest = await this.temporal.describe(this.workflowId);
          if (latest?.firstRunId !== this.runId || latest.runId === runId) return this.statusOfFailure(error.cause);
          runId = latest.runId;
          continue;
        }
        if (error instanceof WorkflowNotFoundError)
          throw new PawlError('failed', `Temporal no longer knows ${this.workflowId}`);
        const explained = explainTemporalError(error, client);
        if (client === this.temporal.client && !isTransient(explained)) throw explained;
      }
      await sleep(readIntervalMs, undefined, { signal });
      await this.temporal.revive('follow').catch((error: unknown) => {
        if (!isTransient(error)) throw error;
      });
    }
  }

  /** Waits for success. Throws a `RolloutError`, which holds the final status, for any other end. */
  async result(options: { signal?: AbortSignal } = {}): Promise<Result> {
    let status: Status<Result> | undefined;
    // Only `watch` restarts a background worker that has died.
    if (this.temporal.background) for await (status of this.watch(options));
    status ??= await this.finished(options);
    if (status.state !== 'succeeded') throw new RolloutError(status);
    return status.result as Result;
  }

  pause(options?: ControlOptions): Promise<State> {
    return this.control('pause', options);
  }

  resume(options?: ControlOptions): Promise<State> {
    return this.control('resume', options);
  }

  approve(options?: ControlOptions): Promise<State> {
    return this.control('approve', options);
  }

  /** Returns once the workflow has accepted the abort. `finished` waits until the workflow has stopped. */
  abort(options?: ControlOptions): Promise<State> {
    return this.control('abort', options);
  }

  protected async control(control: Control, options?: ControlOptions): Promise<State> {
    const note = await noteOf(control, options, this.identify);
    const execution = await this.running();
    if (!execution) throw await this.alreadyEnded(control);
    const read = (): Promise<LiveStatus> => new WorkflowObserver(this.temporal).read(execution);
    // A worker that has just taken over may miss the first query.
    const stalled = (await read()).stalled && (await read()).stalled;
    try {
      return await this.temporal.call(async (client) => {
        const handle = client.workflow.getHandle(this.workflowId, undefined, { firstExecutionRunId: this.runId });
        if (!stalled) return handle.executeUpdate<State, [ControlNote]>(control, { args: [note] });
        if (control === 'abort' && execution.unstarted) {
          // Nothing needs cleaning up yet, and the workflow would block its ID until a worker came.
          await handle.terminate('aborted before any worker took it');
          return 'aborted';
        }
        // Pause and abort are safe to queue. Resume and approve are not, as the user cannot see what they would allow.
        if (control !== 'pause' && control !== 'abort') throw new PawlError(transient, `cannot ${control}: ${stalled}`);
        await handle.signal(control, note);
        throw new PawlError(
          transient,
          `${stalled}\n  The ${control} is recorded, and takes effect when a worker answers.`,
        );
      });
    } catch (error) {
      if (error instanceof WorkflowUpdateFailedError) throw new PawlError('refused', (error.cause ?? error).message);
      throw error instanceof WorkflowNotFoundError ? await this.alreadyEnded(control) : error;
    }
  }

  private async alreadyEnded(control: Control): Promise<PawlError> {
    const { title, state } = await this.finished();
    const ended = state === 'aborted' ? 'been aborted' : state;
    return new PawlError('refused', `cannot ${control} ${title}: it has already ${ended}`);
  }

  private async running(): Promise<Execution | undefined> {
    const execution = await this.temporal.describe(this.workflowId);
    return execution?.running && execution.firstRunId === this.runId ? execution : undefined;
  }

  private async read(
    observer: WorkflowObserver<Result>,
    last: LiveStatus<Result>,
  ): Promise<LiveStatus<Result> | undefined> {
    try {
      await this.temporal.revive('follow');
      const execution = await this.running();
      return execution && (await observer.read(execution));
    } catch (error) {
      if (!isTransient(error)) throw error;
      return { ...last, stalled: `${error.message.split(': ')[0]}; the rollout goes on when it is back` };
    }
  }

  /** pawl's workflows put their status in the failure, unless they were terminated or cancelled from outside. */
  private async statusOfFailure(cause: Error | undefined): Promise<Status<Result>> {
    const failure = cause instanceof ApplicationFailure ? cause : undefined;
    const own = failure?.details?.[0] as Status<Result> | undefined;
    if (own?.state) return own;
    const { workflowId } = this;
    const title = (await this.temporal.describe(workflowId, this.runId))?.summary ?? workflowId;
    const stopped = cause instanceof TerminatedFailure || cause instanceof CancelledFailure;
    const kind = stopped ? 'aborted' : (errorKinds.find((known) => known === failure?.type) ?? 'failed');
    const how = cause instanceof TerminatedFailure ? 'the workflow was terminated: ' : '';
    const error: Status['error'] = { kind, message: `${title}: ${how}${cause?.message ?? 'failed'}` };
    return { ...plainStatus({ workflowId, title }, stopped ? 'aborted' : 'failed'), error };
  }
}

export function unlessRefused(error: unknown): undefined {
  if (!hasKind(error, 'refused')) throw error;
}

/** A large fleet's report is split across several workflows' results. Returns the status with the parts joined. */
async function withWholeReport<Result>(temporal: TemporalConnection, status: Status<Result>): Promise<Status<Result>> {
  if (!hasFleetReport(status)) return status;
  const warnings = [...status.warnings];
  const parts: WorkloadOutcome[][] = [];
  for (const workflowId of status.result.parts) {
    const part = await temporal.withWorkflow({ workflowId }, (handle) => handle.result() as Promise<WorkloadOutcome[]>);
    if (part) parts.push(part);
    else warnings.push(`the report is not complete: Temporal no longer keeps ${workflowId}`);
  }
  const workloads = [...parts, status.result.workloads].flat();
  return { ...status, warnings, result: { ...status.result, workloads, parts: [] } };
}
