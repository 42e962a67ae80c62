import { setTimeout as sleep } from 'node:timers/promises';
import type { ActivityContext } from '../../runtime/activity-context.js';
import { Wakeup } from '../../runtime/wakeup.js';
import { defaultTimeout, formatDuration, toMs } from '../../spec/duration.js';
import type { PodStatus } from '../../spec/status.js';
import { type Fail, handOverWaitMs, type Replaced, type RollPlan, type RollStep, type Wait } from '../../spec/step.js';
import { nextStep } from '../decide/next-step.js';
import { isScaledAway } from '../decide/pending-hooks.js';
import { containerRunId, decideStep, Observer, type Snapshot } from './observer.js';
import { QueryGates } from './query-gates.js';
import { explainNotReady, haltMessage, podStatuses, progressOf, type TargetProgress, waitingText } from './report.js';
import { cachedTurns } from './turns.js';

export interface StepRequest {
  plan: RollPlan;
  /** Only with a plan from 0.1.0: the UID of the pod that `beforePod` has run on. */
  drained?: string;
  /** Whether the gates must also pass for `stableFor` before the rollout is done. */
  moved: boolean;
  /** Only with a plan from 0.1.0: return `done` as soon as this pod's replacement is Ready. */
  untilBack?: Replaced;
  /** Set if the previous call returned only to report its reason, and this call continues that wait. */
  soFar?: WaitSoFar;
}

interface WaitSoFar {
  /** The `waitKey` of each reason that has been reported. */
  told: string[];
  spentMs: Record<Wait['on'], number>;
}

export interface StepAnswer {
  /** A `fail` step's reason is the complete error message. A `wait` step only updates the Temporal UI. */
  step: RollStep;
  at: number;
  soFar?: WaitSoFar;
  pods: PodStatus[];
  progress: TargetProgress[];
}

/** Each reason reported to the workflow adds events, so a limit keeps the history from growing with time. */
const maxReasonsReported = 3;
const reportAfterMs = 3000;
/** Time to recover, for a `still-broken` pod, and for one that had already failed and may just have been fixed. */
const recoveryGraceMs = 10_000;
/** On a first install, a container often crashes until its dependencies are up. */
const firstStartGraceMs = 45_000;
const [restPerPodDownMs, maxRestMs] = [25, 250];

/** Watches the pods and reads their gates until there is a step to take, or a timeout expires. */
export async function awaitStep(activity: ActivityContext, request: StepRequest): Promise<StepAnswer> {
  const wakeup = new Wakeup(activity.signal);
  const observers = await Observer.openAll(activity, request.plan, () => wakeup.notify());
  try {
    return await watchUntilStep(activity, request, observers, wakeup);
  } finally {
    for (const observer of observers) observer.close();
  }
}

async function watchUntilStep(
  activity: ActivityContext,
  request: StepRequest,
  observers: Observer[],
  wakeup: Wakeup,
): Promise<StepAnswer> {
  const { soFar = { told: [], spentMs: { pod: 0, gate: 0 } } } = request;
  const startedAt = performance.now();
  const spentMs = { ...soFar.spentMs };
  let streak = { key: '', since: 0 };
  const turnsOf = cachedTurns();
  const queryGates = new QueryGates(request.plan, request.moved);
  let failedAtStart: boolean | undefined;
  let explained = { key: '', text: undefined as string | undefined };

  for (;;) {
    const readAt = performance.now();
    const snapshots = await Observer.readWithGates(observers);
    const step = await queryGates.hold(stepFor(snapshots, request), snapshots);
    const pods = podStatuses(snapshots, turnsOf(snapshots.map(({ state }) => state)));
    const progress = snapshots.map(({ state }) => progressOf(state));
    const answer = (outcome: RollStep): StepAnswer => ({ step: outcome, at: Date.now(), pods, progress });
    failedAtStart ??= step.kind === 'fail' && !request.soFar;

    const key = step.kind === 'wait' ? waitKey(step) : streakKey(step, snapshots);
    if (key !== streak.key) streak = { key, since: performance.now() };
    const streakMs = Math.max(0, readAt - streak.since);

    let waitingFor: string;
    if (step.kind === 'wait') {
      const snapshot = snapshots[step.target]!;
      // Time on the `stable` clock belongs to streaks that broke. Counting it makes a flapping gate time out.
      const flappedMs = step.on === 'gate' ? activity.chargeTime('stable') : 0;
      spentMs[step.on] = soFar.spentMs[step.on] + flappedMs + activity.chargeTime(step.on);
      const limit = snapshot.target.rules[`${step.on}Timeout`] ?? defaultTimeout;
      if (spentMs[step.on] >= toMs(limit)) return answer(await timedOut(snapshot, step, limit));

      const broken = snapshot.state.pods.find(({ name, problem }) => name === step.pod && problem?.cannotStart);
      if (broken && explained.key !== broken.problem?.message) {
        explained = { key: broken.problem!.message, text: await explainNotReady(snapshot, step.pod) };
      }
      waitingFor = waitingText(step, broken && explained.text);
      if (streakMs >= reportAfterMs && soFar.told.length < maxReasonsReported && soFar.told.at(-1) !== key) {
        return { ...answer({ ...step, reason: waitingFor }), soFar: { told: [...soFar.told, key], spentMs } };
      }
    } else if (step.kind === 'fail') {
      const snapshot = snapshots[step.target]!;
      const mayRecover =
        (failedAtStart && readAt - startedAt < recoveryGraceMs) || isCrashingAfterInstall(snapshot, step);
      if (step.interfered || !mayRecover) return answer(await failed(snapshot, step));
      activity.chargeTime('pod');
      waitingFor = step.reason;
    } else {
      const neededMs = Math.max(minStreakMs(step, request), queryGates.stableMs);
      if (streakMs >= neededMs) return answer(step);
      activity.chargeTime('stable');
      const times = `${formatDuration(neededMs)} (${formatDuration(streakMs - (streakMs % 1000))} so far)`;
      waitingFor = `${streakGoal(step)} ${times}`;
    }

    const done = progress.reduce((sum, { updated }) => sum + updated, 0);
    activity.report({ waitingFor, pods, done, total: progress.reduce((sum, { replicas }) => sum + replicas, 0) });
    // A watch event wakes this loop early. Gates are polled: often at first, but never back to back.
    const readMs = performance.now() - readAt;
    await wakeup.wait(Math.max(readMs, pollIntervalMs(step, readAt - startedAt)));
    // The pods of a batch change many times each, and each read is of them all.
    const podsDown = snapshots.flatMap(({ state }) => state.pods).filter(({ ready }) => !ready).length;
    const restMs = Math.min(podsDown * restPerPodDownMs, maxRestMs) - (performance.now() - readAt);
    if (step.kind === 'wait' && podsDown > 1 && restMs > 0) await sleep(restMs, undefined, { signal: activity.signal });
  }
}

/** A failing gate is read less often as the wait grows older. One that must hold is read often, to catch a flap. */
function pollIntervalMs(step: RollStep, waitedMs: number): number {
  if (waitedMs >= 60_000 || (step.kind === 'wait' && step.on !== 'gate')) return 1000;
  return step.kind === 'wait' ? Math.max(150, waitedMs / 60) : 150;
}

/** A different kind of step, a container restart or a change of leader resets the streak that `stableFor` requires. */
function streakKey(step: RollStep, snapshots: Snapshot[]): string {
  const leaders = snapshots.flatMap(({ state }) => state.pods.filter(({ role }) => role?.leader).map(({ uid }) => uid));
  const isHealthy = step.kind === 'stop' && step.because === 'healthy';
  return [step.kind, isHealthy, leaders, snapshots.map(({ pods }) => pods.map(containerRunId))].join(' ');
}

function streakGoal(step: RollStep): string {
  if (step.kind === 'stop' && step.because === 'still-broken') return `${step.pod} to recover by itself within`;
  if (step.kind === 'hand-over' && step.tries > 0) return `leadership to move from ${step.pod} within`;
  return 'the gates to hold for';
}

function waitKey({ on, target, pod, gate, reason }: Wait): string {
  return [on, target, pod, gate ?? reason.split(':', 2).join(':')].join(' ');
}

function stepFor(snapshots: Snapshot[], { plan, drained, untilBack }: StepRequest): RollStep {
  if (plan.hooksInLock) return decideStep(snapshots, plan);
  if (untilBack && isReplacedOrScaledAway(snapshots, untilBack)) return { kind: 'done' };
  const states = snapshots.map(({ state }) => state);
  return nextStep(states, { ...plan, drained: drained === undefined ? [] : [drained] });
}

function isReplacedOrScaledAway(snapshots: Snapshot[], { label, pod, uid }: Replaced): boolean {
  const { state } = snapshots.find(({ target }) => target.label === label)!;
  return isScaledAway(state, pod) || state.pods.some((each) => each.name === pod && each.uid !== uid && each.ready);
}

/** How long the decision must stay the same before the step is taken. */
function minStreakMs(step: RollStep, { plan, moved, untilBack }: StepRequest): number {
  const stableMs = Math.max(...plan.targets.map(({ rules }) => toMs(rules.stableFor ?? '0s')));
  if (step.kind === 'done') return moved && plan.wait && !untilBack ? stableMs : 0;
  if (step.kind === 'rollout-hook') return step.hook === 'afterRollout' ? stableMs : 0;
  if (step.kind === 'approve' || (step.kind === 'hook' && step.hook === 'beforePod')) return stableMs;
  if (step.kind === 'hand-over') return Math.max(stableMs, step.tries > 0 ? handOverWaitMs : 0);
  if (step.kind !== 'stop' || step.because === 'broken') return 0;
  return step.because === 'healthy' ? stableMs : Math.max(stableMs, recoveryGraceMs);
}

function isCrashingAfterInstall({ target, state, pods }: Snapshot, step: Fail): boolean {
  const index = state.pods.findIndex(({ name }) => name === step.pod);
  const { containerStatuses = [], initContainerStatuses = [] } = pods[index]?.status ?? {};
  const crashes = [...containerStatuses, ...initContainerStatuses].some(({ restartCount }) => restartCount > 0);
  return target.installed && crashes && Date.now() - Date.parse(state.pods[index]!.createdAt) < firstStartGraceMs;
}

async function failed(snapshot: Snapshot, step: Fail): Promise<Fail> {
  const why = await explainNotReady(snapshot, step.pod);
  return { ...step, reason: haltMessage(snapshot, step.pod, why ?? step.reason) };
}

async function timedOut(snapshot: Snapshot, { target, pod, gate, reason }: Wait, limit: string): Promise<Fail> {
  const why = gate ? undefined : await explainNotReady(snapshot, pod);
  const cause = gate ? `${gate} did not pass in ${limit}: ${reason}` : `not Ready in ${limit}: ${why ?? reason}`;
  return { kind: 'fail', target, pod, reason: haltMessage(snapshot, pod, cause) };
}
