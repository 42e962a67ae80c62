import { CancellationScope, workflowInfo } from '@temporalio/workflow';
import type { ReleaseScope, RevisionScope } from '../../activities/release.js';
import { type ApplyPlan, describeCounts, type HookPhase, type ReleaseResult, type Stage } from '../../spec/changes.js';
import type { PawlError } from '../../spec/errors.js';
import { workflowIds } from '../../spec/names.js';
import { policyForCommand, withRollbackOnFailure } from '../../spec/policy-layers.js';
import type { ApplyInput, RollbackInput } from '../../spec/release.js';
import type { RollInput } from '../../spec/rollout.js';
import type { RollResult } from '../../spec/status.js';
import { runActivity } from '../frame/activities.js';
import { endStateOf, failureOf } from '../frame/failures.js';
import { currentHolder } from '../frame/lease-sync.js';
import type { Run } from '../frame/run.js';
import { appliesAtOnce, applyAtOnce } from './at-once.js';
import { hasReleaseGates, passReleaseGates } from './gates.js';
import {
  awaitFileSystems,
  besideHooks,
  growAndRemake,
  recreateAll,
  remakeSteps,
  type RunStep,
} from './hard-changes.js';

export type ReleaseRequest = Omit<RollbackInput, 'revision'> &
  Pick<ApplyInput, 'adopt' | 'atomic' | 'owner' | 'staged'> &
  Pick<RollInput, 'rollback'>;

export function scopeOf({ context, cluster, namespace, release, timeout }: ReleaseRequest): ReleaseScope {
  return { context, cluster, namespace, release, timeout, holder: currentHolder() };
}

export function pausableStep<T>(
  run: Run,
  name: string,
  work: () => Promise<T>,
  describe?: (outcome: T) => string,
): Promise<T> {
  return markedStep(run, name, () => run.pausable(work), describe);
}

/** A step that is marked as failed at once, and not when the run ends, because a rollback may follow it. */
async function markedStep<T>(
  run: Run,
  name: string,
  work: () => Promise<T>,
  describe?: (outcome: T) => string,
): Promise<T> {
  const marking = (): Promise<T> =>
    work().catch((error: unknown) => {
      run.mark(name, 'failed');
      throw error;
    });
  return run.step(name, marking, describe);
}

export async function hookStep(
  run: Run,
  scope: RevisionScope & { adopt?: boolean },
  phase: HookPhase | undefined,
): Promise<void> {
  if (!phase) return;
  const work = (): Promise<number> => runActivity(`Run the ${phase} hooks`, 'runHooks', { ...scope, phase });
  await pausableStep(run, `${phase} hooks`, work, (count) => `${count} run`);
}

export const stageNames: Record<Stage, string> = {
  crds: 'CRDs',
  definitions: 'namespaces and definitions',
  configuration: 'configuration',
  workloads: 'workloads',
  webhooks: 'webhooks',
  resources: 'resources',
};

/**
 * Takes the cluster to a checked revision. `label` prefixes the step names of a rollback that follows a failed apply.
 * `beforePrune` is called once the revision is healthy, and only pruning and recording are left.
 */
export async function applyPlan(
  run: Run<ReleaseResult>,
  request: ReleaseRequest,
  plan: ApplyPlan,
  label = '',
  beforePrune?: () => void,
): Promise<ReleaseResult> {
  const { namespace, release, adopt, allowRecreate, historyMax } = request;
  const { revision, chart, isLocked, counts, changes, hooks, proxy } = plan;
  const scope = { ...scopeOf(request), revision };
  const wait = request.wait !== false;
  const result: ReleaseResult = { namespace, release, revision, chart, changed: isLocked, replaced: 0 };
  const [crds, rest] = [true, false].map((first) => plan.stages.filter(({ stage }) => (stage === 'crds') === first));
  const names = (stages: ApplyPlan['stages'] = []): string[] => stages.map(({ stage }) => label + stageNames[stage]);
  const lastStep = label + (counts.pruned > 0 ? 'prune' : 'record');
  const needsFinish = isLocked || plan.owned;
  const isGated = wait && hasReleaseGates(run, plan);
  run.result ??= result;
  run.warnings.push(...plan.warnings);
  if (wait && hooks.post === 'post-install' && (plan.statefulSets.length > 0 || plan.awaitsReadiness)) {
    const unless = plan.hooksMayUnblock ? ', or an init container seems to wait for them' : '';
    run.warnings.push(
      `the post-install hooks run only once every workload is ready${unless}; ` +
        'if the pods need those hooks to become ready, abort and install with --wait=false',
    );
  }
  const waits = [
    plan.statefulSets.length > 0 && `${label}StatefulSets`,
    wait && plan.awaitsReadiness && `${label}readiness`,
    hooks.post && `${hooks.post} hooks`,
    isGated && `${label}gates`,
    plan.waitsBeforePrune && `${label}replacements`,
  ];
  run.plan(
    run.title,
    [
      ...names(crds),
      hooks.pre && `${hooks.pre} hooks`,
      ...remakeSteps(plan).map((name) => label + name),
      ...names(rest),
      ...waits,
      needsFinish && lastStep,
    ].filter((name) => typeof name === 'string'),
  );

  // How many objects must wait until the release's own admission webhook is up.
  let deferred = 0;
  let latestPlan = plan;
  const apply = async (stage: Stage, detail: string): Promise<void> => {
    const { unfinishedJobs, recreates } = latestPlan;
    const input = { ...scope, stage, adopt, unfinishedJobs, recreates };
    const work = (): Promise<number> => runActivity(`Apply ${stageNames[stage]}: ${detail}`, 'applyStage', input);
    const own = recreates?.filter((one) => one.stage === stage) ?? [];
    const withRecreates = async (): Promise<number> => {
      const left = await run.pausable(work);
      await recreateAll(run, { ...scope, adopt, unfinishedJobs }, own);
      return left;
    };
    const name = label + stageNames[stage];
    const left = await (own.length > 0
      ? markedStep(run, name, withRecreates, () => detail)
      : pausableStep(run, name, work, () => detail));
    deferred = stage === 'resources' ? 0 : deferred + left;
  };
  const finish = { isLocked, wait, waitsBeforePrune: plan.waitsBeforePrune, historyMax, proxy };
  const finishDetail =
    counts.pruned + counts.kept > 0
      ? describeCounts({ pruned: counts.pruned, kept: counts.kept })
      : `revision ${revision}`;
  const summary = { counts, changes, hasNotes: plan.hasNotes };
  if (appliesAtOnce(run, plan)) {
    const endsHere = counts.pruned === 0 && !waits.some(Boolean);
    const input = { ...scope, adopt, unfinishedJobs: plan.unfinishedJobs, finish: endsHere ? finish : undefined };
    const quick = await applyAtOnce(run, plan, names(rest), input);
    rest!.splice(0, quick.applied.length);
    deferred = quick.deferred;
    if (quick.warnings) {
      run.warnings.push(...quick.warnings);
      run.mark(lastStep, 'done', finishDetail);
      return { ...result, ...summary };
    }
  }
  for (const { stage, counts } of crds!) await apply(stage, describeCounts(counts));
  await hookStep(run, { ...scope, adopt }, hooks.pre);
  // A hook may have scaled down or deleted what the check found unchanged.
  const recheck = (): Promise<ApplyPlan> =>
    runActivity('Check again, after the hooks', 'recheckRevision', { ...scope, adopt, allowRecreate, wait });
  if (hooks.pre) latestPlan = await run.pausable(recheck);
  const step: RunStep = (name, ...rest) => markedStep(run, label + name, ...rest);
  const restarting = latestPlan.remakes ? await growAndRemake(run, step, scope, latestPlan) : [];
  for (const { stage, counts } of hooks.pre ? latestPlan.stages : rest!) await apply(stage, describeCounts(counts));
  if (deferred > 0) await apply('resources', `${deferred} that waited for the release's webhook`);

  let postHooks = hooks.post;
  const runPostHooksFor = (pod: string): Promise<void> => {
    run.warnings.push(`the ${hooks.post} hooks started early, because pod ${pod} seemed to wait for them`);
    postHooks = undefined;
    return hookStep(run, { ...scope, adopt }, hooks.post);
  };
  const awaitPods = <T>(work: () => Promise<T>, statefulSets?: ApplyPlan['statefulSets']): Promise<T> =>
    plan.hooksMayUnblock && postHooks
      ? besideHooks(run, { ...scope, statefulSets, wait }, work, runPostHooksFor)
      : work();
  if (plan.statefulSets.length > 0) {
    const describe = ({ replaced }: RollResult): string => `${replaced} ${replaced === 1 ? 'pod' : 'pods'} replaced`;
    const rollAll = (): Promise<RollResult> => step('StatefulSets', () => roll(run, request, latestPlan), describe);
    const rolled = await awaitPods(rollAll, plan.statefulSets);
    result.replaced = rolled.replaced;
    const outdated = rolled.statefulSets.flatMap(({ statefulSet, outdated: pods }) =>
      pods ? [{ statefulSet, pods }] : [],
    );
    if (outdated.length > 0) result.outdated = outdated;
  }
  if (wait && restarting.length > 0) await step('file systems', () => awaitFileSystems(run, scope, restarting));
  if (wait && plan.awaitsReadiness) {
    const input = { ...scope, unfinishedJobs: latestPlan.unfinishedJobs };
    const { warnings = [] } = await awaitPods(() =>
      pausableStep(
        run,
        `${label}readiness`,
        () => runActivity('Wait until every object is ready', 'awaitReadiness', input),
        ({ count }) => `${count} ready`,
      ),
    );
    run.warnings.push(...warnings);
  }
  await hookStep(run, { ...scope, adopt }, postHooks);
  if (isGated) await markedStep(run, `${label}gates`, () => passReleaseGates(run, scope, plan));
  // This wait follows the post hooks, because --wait=false is often passed for pods that need them to become Ready.
  if (plan.waitsBeforePrune)
    await markedStep(run, `${label}replacements`, () => awaitReplacements(run, request, latestPlan));
  beforePrune?.();
  // A finished release does not wait for a window only to be recorded.
  if (counts.pruned === 0) run.windows.stopEnforcing();

  // Only a run that got this far prunes (guarantee "prune only our own").
  if (needsFinish) {
    const input = { ...scope, ...finish };
    const work = (): Promise<string[]> =>
      runActivity(`Prune, and record revision ${revision} as deployed`, 'finishRelease', input);
    run.warnings.push(...(await pausableStep(run, lastStep, work, () => finishDetail)));
  }
  return { ...result, ...summary };
}

/** Waits, in spite of `wait: false`, until no pod of the release uses what is about to be pruned. */
async function awaitReplacements(run: Run, request: ReleaseRequest, plan: ApplyPlan): Promise<void> {
  const { revision, statefulSets, awaitsReadiness, unfinishedJobs } = plan;
  if (statefulSets.length > 0) await roll(run, { ...request, wait: true }, plan);
  if (!awaitsReadiness) return;
  const input = { ...scopeOf(request), revision, unfinishedJobs, workloadsOnly: true };
  await run.pausable(() =>
    runActivity('Wait for the workloads before pruning what pods still use', 'awaitReadiness', input),
  );
}

/** Unchanged StatefulSets are targets too, because their pods must pass the gates (guarantee "success is observed"). */
export async function roll(
  run: Run,
  { context, cluster, namespace, release, wait, timeout, rollout, rollback, atomic }: ReleaseRequest,
  plan: Pick<ApplyPlan, 'revision' | 'statefulSets' | 'rollout'>,
): Promise<RollResult> {
  const policy = policyForCommand(plan.rollout, rollout);
  const input: RollInput = {
    targets: plan.statefulSets.map(({ namespace, name }) => ({ context, cluster, namespace, statefulSet: name })),
    change: { revision: { namespace, release, revision: plan.revision } },
    installed: plan.statefulSets.filter(({ installed }) => installed).map(({ name }) => name),
    rollout: atomic ? withRollbackOnFailure(policy) : policy,
    wait,
    timeout,
    rollback,
  };
  const summary = `Roll the StatefulSets of release ${namespace}/${release}`;
  const childId = workflowIds.releaseRollout(workflowInfo().workflowId);
  const child = await run.child<RollResult>('rollStatefulSets', childId, summary, input);
  run.warnings.push(...child.warnings);
  return child.result!;
}

/** Records the failure and unlocks the release, so that no revision stays pending. Returns the failure to report. */
export async function abandon(run: Run, request: ReleaseRequest, error: unknown): Promise<PawlError> {
  const failure = failureOf(error);
  if (!failure) throw error;
  const { owner, historyMax, staged } = request;
  const outcome = {
    ...scopeOf(request),
    state: endStateOf(failure),
    message: failure.message,
    owner,
    historyMax,
    staged,
  };
  const warnings = await CancellationScope.nonCancellable(() =>
    runActivity('Record the failure and unlock the release', 'abandonRelease', outcome),
  ).catch((cause: unknown) => {
    const message = failureOf(cause)?.message;
    return message === failure.message ? [] : [`the failure could not be recorded: ${message}`];
  });
  run.warnings.push(...warnings);
  return failure;
}
