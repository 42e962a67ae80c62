import pLimit, { type LimitFunction } from 'p-limit';
import type { Kube } from '../../kube/kube.js';
import type { Pod, StatefulSet } from '../../kube/objects.js';
import type { ActivityContext, LockHolder } from '../../runtime/activity-context.js';
import { allToTheEnd } from '../../runtime/concurrently.js';
import { defaultTimeout, toMs } from '../../spec/duration.js';
import { PawlError, transient, within } from '../../spec/errors.js';
import { hasHook } from '../../spec/hooks.js';
import {
  hookRetryMs,
  type HookStep,
  type PlannedTarget,
  podsOf,
  type RollPlan,
  type TargetPodRef,
} from '../../spec/step.js';
import { isScaledAway, pendingHooks, withPendingHook } from '../decide/pending-hooks.js';
import { drainedPods } from '../decide/sequence.js';
import { lockLost, updateLock } from '../lock.js';
import { lockOf, type PendingHook } from '../lock-record.js';
import { decideStep, Observer, targetStates } from '../observe/observer.js';
import { QueryGates } from '../observe/query-gates.js';
import { hasStopped, setRef, toSetState } from '../observe/read-statefulset.js';
import { callAfterHalt, callHook, hookCall, untilReached } from './call-hook.js';

export interface HookRequest extends Pick<HookStep, 'hook' | 'pod'> {
  target: PlannedTarget;
  uid?: string;
  /** The holder of the lock that records the hook. Absent with a plan from 0.1.0, whose workflow keeps that record. */
  holder?: LockHolder;
}

/** Runs a hook on a pod. If the pod stays unreachable, returns the reason. `plan` is absent if 0.1.0 made it. */
export async function runPodHook(
  activity: ActivityContext,
  { plan, ...request }: HookRequest & { plan?: RollPlan },
): Promise<string | undefined> {
  const { target, hook, pod, uid = '' } = request;
  if (plan) {
    const index = plan.targets.findIndex(({ label }) => label === target.label);
    return runPodHooks(activity, { plan, hook, pods: [{ target: index, pod, uid }] });
  }
  activity.retryFor(toMs(target.rules.podTimeout ?? defaultTimeout));
  await tryHook(activity, request);
  return undefined;
}

/** Runs a hook on the pods of a batch at the same time. Every run ends before one's failure is thrown. */
export async function runPodHooks(
  activity: ActivityContext,
  { plan, hook, pods }: { plan: RollPlan; hook: HookStep['hook']; pods: TargetPodRef[] },
): Promise<string | undefined> {
  activity.retryFor(toMs(plan.targets[pods[0]!.target]!.rules.podTimeout ?? defaultTimeout));
  const due = hook === 'beforePod' ? await stillToDrain(activity, plan, pods) : pods;
  // Once for all, because a pause that one pod found later would cut the others' hooks short.
  if (hook === 'beforePod') await activity.leases?.assertMayWrite();
  const requests = due.map((pod) => ({ ...pod, target: plan.targets[pod.target]!, hook, holder: plan.holder }));
  const runs = requests.map((request) => untilReached(activity, () => tryHook(activity, request)));
  return (await allToTheEnd(runs)).find(Boolean);
}

/**
 * A drain takes a pod out of service, and a pause or a dead worker may have come since the decision. So that is made
 * again, as for a stop (guarantee "one at a time"). A drain that has begun is finished, since it may fail a gate itself.
 */
async function stillToDrain(activity: ActivityContext, plan: RollPlan, pods: TargetPodRef[]): Promise<TargetPodRef[]> {
  const snapshots = await Observer.readWithGates(await Observer.openAll(activity, plan));
  const step = await new QueryGates(plan).hold(decideStep(snapshots, plan), snapshots);
  const next = step.kind === 'hook' && step.hook === 'beforePod' ? podsOf(step) : [];
  const allowed = new Set(
    [...next, ...drainedPods(targetStates(snapshots, plan)).filter(({ beforePod }) => beforePod)].map(({ uid }) => uid),
  );
  return pods.filter(({ uid }) => allowed.has(uid));
}

/**
 * `beforePod` is recorded in the lock before it runs, so the pod gets its `afterPod` however this rollout ends
 * (guarantee "a crash loses nothing").
 */
async function tryHook(activity: ActivityContext, request: HookRequest): Promise<void> {
  const { target, hook, pod: name, uid, holder } = request;
  activity.report({ waitingFor: `the ${hook} hook on ${name}` });
  const kube = await activity.connect(target);
  const podRef = { apiVersion: 'v1', kind: 'Pod', namespace: target.namespace, name };
  const [set, pod] = await Promise.all([kube.get<StatefulSet>(setRef(target)), kube.get<Pod>(podRef)]);
  if (!set || (!pod && isScaledAway(toSetState({ set, pods: [] }), name))) return;
  if (uid !== undefined && hasStopped(pod, uid)) return;

  if (holder) {
    const lock = lockOf(set);
    if (lock?.runId !== holder.runId) throw lockLost(target);
    const entry = pendingHooks(lock).find((each) => each.pod === name);
    // An earlier attempt finished the hook, and its result was lost.
    if (hook === 'afterPod' ? !entry : entry?.uid === uid && entry?.beforePod === 'finished') return;
  }
  if (hook === 'beforePod') await recordHook(activity, kube, request, { uid: uid!, beforePod: 'started' });
  try {
    if (!pod) throw new PawlError(transient, 'the pod does not exist');
    activity.assertActive();
    await callHook(hookCall(kube, set, pod, hook, target.rules));
  } catch (error) {
    // If the pod stopped during the hook, the hook is not at fault. The next step deals with the replacement.
    if (holder && !activity.signal.aborted && pod && hasStopped(await kube.get<Pod>(podRef), pod.metadata.uid)) return;
    throw within(`StatefulSet ${target.label}: ${hook} hook on ${name}`, error);
  }
  await recordHook(activity, kube, request, hook === 'beforePod' ? { uid: uid!, beforePod: 'finished' } : undefined);
}

/** Runs `afterPod` on the pods that were drained and will now not be stopped. One failure leaves no other pod drained. */
export async function undrainPods(activity: ActivityContext, { targets, holder }: RollPlan): Promise<void> {
  // A hook that is missed here stays in the lock for the next rollout, so a long retry is not worth it.
  activity.retryFor(2 * hookRetryMs);
  const hooked = targets.filter(({ rules }) => hasHook(rules, 'afterPod'));
  await allToTheEnd(hooked.map((target) => undrainTarget(activity, target, holder)));
}

async function undrainTarget(activity: ActivityContext, target: PlannedTarget, holder: LockHolder): Promise<void> {
  const kube = await activity.connect(target);
  const set = await kube.get<StatefulSet>(setRef(target));
  const lock = set && lockOf(set);
  if (!set || lock?.runId !== holder.runId) return;
  const drained = pendingHooks(lock).filter(({ beforePod }) => beforePod);
  try {
    await allToTheEnd(drained.map(({ pod, uid }) => tryHook(activity, { target, hook: 'afterPod', pod, uid, holder })));
  } finally {
    if (pendingHooks(lock).length > 0) await callAfterHalt(kube, set, target.rules);
  }
}

/** The hooks of a batch take turns to write the lock, or their writes would conflict with each other. */
const lockWrites = new WeakMap<ActivityContext, LimitFunction>();

async function recordHook(
  activity: ActivityContext,
  kube: Kube,
  { target, pod, holder }: HookRequest,
  entry: Omit<PendingHook, 'pod'> | undefined,
): Promise<void> {
  if (!holder) return;
  if (!lockWrites.has(activity)) lockWrites.set(activity, pLimit(1));
  await lockWrites.get(activity)!(updateLock, activity, kube, target, holder, (lock) =>
    withPendingHook(lock, pod, entry),
  );
}
