import { isDeepStrictEqual } from 'node:util';
import { type Pod, refOf } from '../../kube/objects.js';
import type { ActivityContext } from '../../runtime/activity-context.js';
import { defaultTimeout, toMs } from '../../spec/duration.js';
import { within } from '../../spec/errors.js';
import type { RolloutHookStep, RollPlan } from '../../spec/step.js';
import { updateLock } from '../lock.js';
import { ownLock } from '../lock-record.js';
import { decideStep, Observer } from '../observe/observer.js';
import { hasStopped } from '../observe/read-statefulset.js';
import { callHook, hookCall, untilReached } from './call-hook.js';

interface RolloutHookRequest {
  plan: RollPlan;
  step: RolloutHookStep;
}

/** Runs `beforeRollout` or `afterRollout`. If the pod stays unreachable, returns the reason. */
export function runRolloutHook(activity: ActivityContext, request: RolloutHookRequest): Promise<string | undefined> {
  activity.retryFor(toMs(request.plan.targets[request.step.target]!.rules.podTimeout ?? defaultTimeout));
  return untilReached(activity, () => tryHook(activity, request));
}

/** The hook is recorded in the lock of each StatefulSet that it covers, both before and after it runs. */
async function tryHook(activity: ActivityContext, { plan, step }: RolloutHookRequest): Promise<void> {
  const { hook, uid, covers } = step;
  activity.report({ waitingFor: `the ${hook} hook on ${step.pod}` });
  // The decision may be old: the leader may have moved, or an earlier attempt may have finished the hook.
  const snapshots = await Observer.readWithGates(await Observer.openAll(activity, plan));
  if (!isDeepStrictEqual(decideStep(snapshots, plan), step)) return;
  const record = async (state: 'started' | 'finished'): Promise<void> => {
    for (const { kube, target } of covers.map((index) => snapshots[index]!)) {
      await updateLock(activity, kube, target, plan.holder, (lock) => ({
        ...lock,
        ran: { ...lock.ran, [hook]: state },
      }));
    }
  };
  // A crash came between the records of two StatefulSets, or a halt dropped one of them.
  if (covers.some((index) => ownLock(snapshots[index]!.set, plan.holder)?.ran?.[hook] === 'finished')) {
    return record('finished');
  }

  await activity.leases?.assertMayWrite();
  await record('started');
  const { kube, target, set, pods } = snapshots[step.target]!;
  const pod = pods.find(({ metadata }) => metadata.uid === uid)!;
  try {
    activity.assertActive();
    await callHook(hookCall(kube, set, pod, hook, target.rules));
  } catch (error) {
    // If the pod stopped during the hook, the hook is not at fault. The next step chooses a pod again.
    if (!activity.signal.aborted && hasStopped(await kube.get<Pod>(refOf(pod)), uid)) return;
    throw within(`StatefulSet ${target.label}: ${hook} hook on ${step.pod}`, error);
  }
  await record('finished');
}
