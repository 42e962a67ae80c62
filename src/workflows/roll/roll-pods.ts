import { CancellationScope } from '@temporalio/workflow';
import { PawlError } from '../../spec/errors.js';
import { hasHook } from '../../spec/hooks.js';
import { type HookStep, podsOf, type RollStep, type Stop } from '../../spec/step.js';
import { runActivity } from '../frame/activities.js';
import { endStateOf, failureOf } from '../frame/failures.js';
import { describePods, handOver, stopBatch } from './batch-and-leader.js';
import { needsWindow, takeInWindow } from './holds.js';
import { isReadyToStop, rememberStop, runPendingAfterPod, undrainLegacy } from './legacy-hooks.js';
import { backOffUnreachable, countUnreachable, runRolloutHook, runStartHook } from './lifecycle-hooks.js';
import { type ActionStep, type Roll, rollbackState, showProgress, untilNextStep } from './state.js';

/** Takes step after step until every pod is done. Returns false when the history is long enough to continue as new. */
export async function rollPods(roll: Roll): Promise<boolean> {
  const { run, input, state } = roll;
  for (;;) {
    if (run.shouldContinueAsNew()) return false;
    let step: Exclude<RollStep, { kind: 'wait' }> | undefined;
    try {
      if (state.pendingAfterPod[0]) {
        const first = await runPendingAfterPod(roll, state.pendingAfterPod[0]);
        if (first) await runStep(roll, first);
        continue;
      }
      // Ready is not enough: a replica can serve while it still lacks data (guarantee "one at a time").
      step = await untilNextStep(roll);
      if (step.kind === 'done') break;
      await (needsWindow(roll, step) ? takeInWindow(roll, step, runStep, undrain) : runStep(roll, step));
    } catch (error) {
      await handleFailure(roll, error, step);
    }
  }
  await undrainLegacy(roll);
  const { plan, startedAt } = state;
  if (plan.targets.some(({ changes }) => changes)) {
    await runActivity('Restore the update strategy', 'finishTargets', { plan, change: input.change, startedAt });
  }
  showProgress(roll, 'done');
  return true;
}

async function runStep(roll: Roll, step: ActionStep): Promise<void> {
  const { run, input, state } = roll;
  const { plan, startedAt } = state;
  const { label } = plan.targets[step.target]!;
  const request = { plan, target: step.target };
  await run.untilAllowed();
  switch (step.kind) {
    case 'begin':
      state.begun.push(label);
      return runActivity(`Write the template of ${label} behind a closed partition`, 'writeTemplate', {
        ...request,
        change: input.change,
        startedAt,
      });
    case 'hand-over':
      return handOver(roll, step);
    case 'stop':
      if (step.with) return stopBatch(roll, step);
      if (plan.hooksInLock || (await isReadyToStop(roll, step))) await stopPod(roll, step);
      return;
    case 'hook':
      return runHook(roll, step);
    case 'start-hook':
      return runStartHook(roll, step);
    case 'rollout-hook':
      return runRolloutHook(roll, step);
    case 'approve':
      await run.untilApproved(`approval ${step.question}; give it with \`pawl approve\``);
      return runActivity(`Record the approval of ${label}`, 'recordApproval', request);
    case 'close':
      return runActivity(`Close the partition of ${label}`, 'closePartition', request);
    case 'stop-all':
      await runActivity(`Stop every pod of ${label} at once`, 'stopAllPods', request);
      state.replaced += step.pods;
      return;
    case 'fail':
      throw new PawlError(step.interfered ? 'refused' : 'failed', step.reason);
  }
}

/** No control interrupts a hook. One that cannot reach its pod stays the next step, for up to `podTimeout`. */
async function runHook(roll: Roll, step: HookStep): Promise<void> {
  const { run, state } = roll;
  const { hook } = step;
  const { plan } = state;
  const target = plan.targets[step.target]!;
  const pods = describePods(step);
  run.waitingFor(`the ${hook} hook on ${pods}`);
  const unreachable = await (step.with
    ? runActivity(`Run ${hook} on ${pods}`, 'runPodHooks', { plan, hook, pods: podsOf(step) })
    : runActivity(`Run ${hook} on ${pods}`, 'runPodHook', { target, hook, pod: step.pod, uid: step.uid, plan }));
  if (countUnreachable(state, step.target, unreachable)) await backOffUnreachable(roll, step.target);
}

async function stopPod({ run, state }: Roll, step: Stop): Promise<void> {
  const { plan, passedAt = 0, misses = 0 } = state;
  const { label } = plan.targets[step.target]!;
  const why =
    step.because === 'healthy' ? 'every pod is Ready and passes its gates' : 'it is broken on an old revision';
  const request = { plan, step, drained: state.drained?.uid, passedAt, misses };
  const stopped = await run.pausable(() =>
    runActivity(`Stop ${step.pod}: ${why}`, 'stopPod', request).catch(async (error: unknown) => {
      // An open partition would let the controller replace the pod later (guarantee "holds still").
      const close = (): Promise<void> =>
        runActivity(`Close the partition of ${label}`, 'closePartition', { plan, target: step.target });
      await CancellationScope.nonCancellable(close).catch(() => undefined);
      throw error;
    }),
  );
  state.misses = stopped ? 0 : misses + 1;
  if (!stopped) return;
  state.replaced++;
  state.stopped = step;
  if (!plan.hooksInLock) rememberStop(state, step);
}

async function undrain(roll: Roll): Promise<void> {
  const { plan } = roll.state;
  if (!plan.hooksInLock) return undrainLegacy(roll);
  if (plan.targets.some(({ rules }) => hasHook(rules, 'beforePod') && hasHook(rules, 'afterPod'))) {
    await runActivity('Run afterPod on a pod that was drained and not stopped', 'undrainPods', plan);
  }
}

/** Carries out `onFailure`. Returns if the rollout goes on, forward or back, and otherwise throws. */
async function handleFailure(roll: Roll, error: unknown, step: RollStep | undefined): Promise<void> {
  const { run, input, state } = roll;
  const failure = failureOf(error);
  // An abort, or another writer's change, always halts.
  if (!failure || failure.kind === 'aborted' || failure.kind === 'refused') throw error;
  const at = step && 'target' in step ? step.target : (state.stopped?.target ?? 0);
  const { onFailure } = state.plan.targets[at]!.rules;

  if (onFailure === 'pause') {
    // A pause can last for days, so leave no pod drained.
    if (state.plan.hooksInLock) await undrain(roll).catch(asWarning(roll));
    return run.pause(`${failure.message}\n  Try again: pawl resume    Give up: pawl abort`);
  }
  if (onFailure !== 'rollback' || state.plan.direction === 'back') throw error;
  // A release is rolled back as a whole, by the parent workflow.
  if (input.change.revision) run.result!.wantsRollback = true;
  if (input.change.revision || state.begun.length === 0) throw error;
  run.rollingBack(failure.message);
  run.undoing();
  await undrain(roll);
  Object.assign(state, rollbackState(state, failure.message));
}

export async function halt(roll: Roll, failure?: PawlError): Promise<void> {
  const { run, state } = roll;
  const { plan, pendingAfterPod } = state;
  const message = failure?.message.split('\n', 2).join('\n').slice(0, 1000) ?? '';
  const haltedBy = failure && { state: endStateOf(failure), message };
  const request = { plan, pendingAfterPod, haltedBy };
  const warn = asWarning(roll);
  await run.finally(async () => {
    await runActivity('Halt every StatefulSet', 'haltTargets', request).catch(warn);
    await undrain(roll).catch(warn);
  });
}

function asWarning({ run }: Roll): (error: unknown) => void {
  return (error) => void run.warnings.push(failureOf(error)?.message ?? String(error));
}
