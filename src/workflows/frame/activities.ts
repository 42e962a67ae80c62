import {
  ActivityCancellationType,
  ActivityFailure,
  type ActivityOptions,
  ApplicationFailure,
  CancellationScope,
  scheduleActivity,
  scheduleLocalActivity,
} from '@temporalio/workflow';
import type { Activities } from '../../activities/index.js';
import { heartbeatTimeoutVariable, quickHeartbeatTimeoutMs, sharedHeartbeatTimeoutMs } from '../../spec/heartbeat.js';
import { type LeaseContext, type LeaseControls, stoppedByLease } from '../../spec/lease.js';
import { fromReleased, toReleased } from '../../spec/released-names.js';
import type { Schedule } from '../../spec/windows.js';

interface LeasedRun {
  context: LeaseContext;
  isEnding(): boolean;
  isPausable(): boolean;
  windows(): Schedule | undefined;
  /** Applies the controls that stopped an activity. Returns when the activity may run again, and otherwise throws. */
  onStopped(controls: LeaseControls, isCleanUp: boolean): Promise<void>;
}

/** Workflows share their modules, but the SDK gives each its own global variables. */
const workflowGlobals = globalThis as { pawlLeasedRun?: LeasedRun; [heartbeatTimeoutVariable]?: number };

/** These wait for nothing. A control, an open partition or a paused application waits for them, and so for a takeover. */
const briefActivities = new Set<keyof Activities>([
  'closePartition',
  'haltTargets',
  'handOver',
  'recordAudit',
  'releaseLeases',
  'stopBatch',
  'stopPod',
  'syncLeases',
]);

/** Well below the timeout of a workflow task. */
const localTimeoutMs = 2000;

export function workerHeartbeatTimeoutMs(): number {
  return workflowGlobals[heartbeatTimeoutVariable] ?? sharedHeartbeatTimeoutMs;
}

export function setLeasedRun(run: LeasedRun): void {
  workflowGlobals.pawlLeasedRun = run;
}

/** `summary` is for the Temporal UI. An activity that finds a pause, or no window open, runs again afterwards. */
export function runActivity<Name extends keyof Activities>(
  summary: string,
  name: Name,
  input: Parameters<Activities[Name]>[0],
): ReturnType<Activities[Name]> {
  const run = workflowGlobals.pawlLeasedRun;
  if (!run) return schedule(summary, name, input);
  // An open partition lets the controller stop a pod, so closing it never waits for a resume.
  const isCleanUp = run.isEnding() || !CancellationScope.current().cancellable || name === 'closePartition';
  const stops = isCleanUp ? 'none' : run.isPausable() ? 'every' : 'first';
  // Half a stage may not work together, and a hook's failure must be heard of. Neither can wait days.
  const outlastsWindow = name === 'applyStage' || name === 'runHooks' || undefined;
  const untilDone = async (): Promise<unknown> => {
    for (;;) {
      try {
        const windows = isCleanUp ? undefined : run.windows();
        return await schedule(summary, name, input, { ...run.context, stops, windows, outlastsWindow });
      } catch (error) {
        const cause = error instanceof ActivityFailure ? error.cause : undefined;
        if (!(cause instanceof ApplicationFailure) || cause.type !== stoppedByLease) throw error;
        await run.onStopped(cause.details?.[0] as LeaseControls, isCleanUp);
      }
    }
  };
  return untilDone() as ReturnType<Activities[Name]>;
}

/** Activities enforce their own timeouts and retry transient errors, so Temporal only has to replace a dead worker. */
export function activityOptions(summary: string, heartbeatTimeout: number): ActivityOptions {
  const retry = { initialInterval: 100, backoffCoefficient: 1.5, maximumInterval: 1000 };
  return { summary: summary.slice(0, 180), startToCloseTimeout: '400 days', heartbeatTimeout, retry };
}

export function schedule<Name extends keyof Activities>(
  summary: string,
  name: Name,
  input: Parameters<Activities[Name]>[0],
  leases?: LeaseContext,
): ReturnType<Activities[Name]> {
  // The CLI of 0.1.0, which may follow a run that it started, takes a gap between heartbeats for a missing worker.
  const isQuick = briefActivities.has(name) || !workflowGlobals.pawlLeasedRun;
  const result = scheduleActivity<unknown>(name, leases ? [toReleased(input), leases] : [toReleased(input)], {
    ...activityOptions(summary, isQuick ? quickHeartbeatTimeoutMs : workerHeartbeatTimeoutMs()),
    cancellationType: ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
  });
  // Translates the result's field names in place. A chained promise would settle a tick later, which could reorder a
  // running workflow's commands.
  result.then(translateInPlace, () => undefined);
  return result as ReturnType<Activities[Name]>;
}

/** Like `runActivity`, but see `locallyOr`. */
export function runLocallyFirst<Name extends keyof Activities>(
  summary: string,
  name: Name,
  input: Parameters<Activities[Name]>[0],
): ReturnType<Activities[Name]> {
  const run = workflowGlobals.pawlLeasedRun;
  const leases = run ? [{ ...run.context, stops: 'none' } satisfies LeaseContext] : [];
  return locallyOr(summary, name, [input, ...leases], () => runActivity(summary, name, input));
}

/** Like `schedule`, but see `locallyOr`. */
export const scheduleLocallyFirst: typeof schedule = (summary, name, input, leases) =>
  locallyOr(summary, name, leases ? [input, leases] : [input], () => schedule(summary, name, input, leases));

/**
 * Tries an activity once inside the workflow task, which saves Temporal three transactions, and falls back on `usual` if
 * that fails or is slow. No control and no query is handled meanwhile, and if the task fails, the activity runs again
 * after whatever followed it. So it is only for a read, or for one of a run's last steps.
 */
function locallyOr<Result>(summary: string, name: string, args: unknown[], usual: () => Result): Result {
  const options = { summary, startToCloseTimeout: localTimeoutMs, retry: { maximumAttempts: 1 } };
  return scheduleLocalActivity(name, args, options).catch(usual) as Result;
}

function translateInPlace(result: unknown): void {
  if (typeof result === 'object' && result !== null) Object.assign(result, fromReleased(result));
}
