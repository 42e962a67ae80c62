import { sleep } from '@temporalio/workflow';
import { defaultTimeout, toMs } from '../../spec/duration.js';
import { PawlError } from '../../spec/errors.js';
import { hookRetryMs, type RolloutHookStep, type StartHookStep } from '../../spec/step.js';
import { runActivity } from '../frame/activities.js';
import type { Roll } from './state.js';

const [backOffAfterMs, maxBackOffMs] = [30_000, 90_000];

/** No control interrupts a try. A hook that fails stays due, until its tries on that pod add up to `podTimeout`. */
export async function runStartHook(roll: Roll, step: StartHookStep): Promise<void> {
  const { run, state } = roll;
  const { plan, failedStarts = {} } = state;
  const { label, rules } = plan.targets[step.target]!;
  const { [step.uid]: earlier, ...others } = failedStarts;
  run.waitingFor(`the onStart hook on ${step.pod}${earlier ? `, which keeps failing: ${earlier.message}` : ''}`);
  const failure = await runActivity(`Run onStart on ${step.pod}`, 'runStartHook', { plan, step });
  state.failedStarts = others;
  if (!failure) return;
  const { podTimeout = defaultTimeout } = rules;
  const spentMs = failure.spentMs + (earlier?.spentMs ?? 0);
  if (spentMs < toMs(podTimeout)) {
    state.failedStarts[step.uid] = { ...failure, spentMs: await backOff(roll, spentMs, toMs(podTimeout)) };
    return;
  }
  state.failedStarts = {};
  const what = `onStart hook on ${step.pod} did not succeed in ${podTimeout}`;
  throw new PawlError('failed', `StatefulSet ${label}: ${what}: ${failure.message}`);
}

/** Like a pod's hook: no control interrupts it, and one that cannot reach its pod stays due for `podTimeout`. */
export async function runRolloutHook(roll: Roll, step: RolloutHookStep): Promise<void> {
  const { run, state } = roll;
  const { plan } = state;
  run.waitingFor(`the ${step.hook} hook on ${step.pod}`);
  const unreachable = await runActivity(`Run ${step.hook} on ${step.pod}`, 'runRolloutHook', { plan, step });
  if (countUnreachable(state, step.target, unreachable)) await backOffUnreachable(roll, step.target);
}

/** Throws once a hook has failed to reach its pod for `podTimeout`. Returns whether it is time to back off. */
export function countUnreachable(state: Roll['state'], target: number, unreachable: string | undefined): boolean {
  state.unreachableMs = unreachable ? (state.unreachableMs ?? 0) + hookRetryMs : 0;
  const { podTimeout = defaultTimeout } = state.plan.targets[target]!.rules;
  if (!unreachable || state.unreachableMs < toMs(podTimeout))
    return state.unreachableMs >= backOffAfterMs && !!state.plan.hooksInLock;
  state.unreachableMs = 0;
  throw new PawlError('failed', `${unreachable}\n  gave up after ${podTimeout}`);
}

export async function backOffUnreachable(roll: Roll, target: number): Promise<void> {
  const { state } = roll;
  const { podTimeout = defaultTimeout } = state.plan.targets[target]!.rules;
  state.unreachableMs = await backOff(roll, state.unreachableMs ?? 0, toMs(podTimeout));
}

/** Each try adds to the history and costs actions, so they grow rarer. Returns the time spent, with the wait. */
async function backOff({ run }: Roll, spentMs: number, limitMs: number): Promise<number> {
  if (spentMs < backOffAfterMs) return spentMs;
  const waitMs = Math.ceil(Math.min(spentMs / 2, maxBackOffMs, limitMs - spentMs));
  await run.pausable(() => sleep(waitMs));
  return spentMs + waitMs;
}
