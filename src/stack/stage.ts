import { digest } from '../kube/json.js';
import { readHelmRelease } from '../release/ownership/helm-release.js';
import { planBasis, planId } from '../release/plan/plan-id.js';
import { draftRelease } from '../release/revision/draft.js';
import { readHistory } from '../release/revision/history.js';
import { draftOptionsFor } from '../release/revision/record.js';
import { openSealed } from '../release/revision/sealed-draft.js';
import { acceptsStaged } from '../release/source/trust.js';
import { listRevisions } from '../release/store/heads.js';
import { seal } from '../release/store/sealed.js';
import type { ActivityContext } from '../runtime/activity-context.js';
import { concurrently } from '../runtime/concurrently.js';
import { within } from '../spec/errors.js';
import { labelOf, type StageInput } from '../spec/stack.js';
import { describePlan, mayChange, type StagePlan } from '../spec/stack-report.js';
import { planReleases, type ReleaseToPlan } from './plan.js';

export interface StagePlanRequest {
  stage: StageInput;
  stack: string;
  /** The start of the IDs of the Secrets that get the plans. */
  idStart: string;
  /** The ID of the plan that has been approved, which nobody needs to read again. */
  approved?: string;
}

/** Refuses a stack that this worker could not finish, before its first stage is applied. */
export async function checkStack(activity: ActivityContext, { stages }: { stages: StageInput[] }): Promise<void> {
  const releases = stages.flatMap((stage) => stage.releases.map((one) => ({ ...one, label: labelOf(stage, one) })));
  await concurrently(releases, async ({ apply, label }) => {
    const { sealed } = apply;
    try {
      await activity.connect(apply);
      if (sealed) await activity.connect({ ...apply, namespace: sealed.namespace });
      if (sealed && !acceptsStaged(activity.limits)) await openSealed(activity, apply, sealed);
    } catch (error) {
      throw within(label, error);
    }
  });
}

export async function planStage(activity: ActivityContext, request: StagePlanRequest): Promise<StagePlan> {
  const { stage, stack, idStart, approved } = request;
  activity.report({ waitingFor: "the stage's plan" });
  const releases = await concurrently(stage.releases, async (release): Promise<ReleaseToPlan> => {
    const { apply } = release;
    const kube = await activity.connect(apply);
    const heads = await listRevisions(kube, apply);
    const helm =
      heads.length === 0 && (apply.adopt || apply.adoptHelm) ? await readHelmRelease(kube, apply) : undefined;
    const history = readHistory(apply, heads, helm);
    return {
      ...{ ...release, kube, label: labelOf(stage, release) },
      draft: async (recording) =>
        draftRelease(recording, { ...(await draftOptionsFor(activity, kube, history, apply)), activity }),
    };
  });
  const planned = (await planReleases(releases)).map((checked, index) => ({
    ...releases[index]!,
    ...checked,
    input: checked.draft?.content.basis?.digest,
  }));
  // A render may generate new values each time, so the ID covers the chart and values instead.
  // Two stages may have the same changes, and an approval of one must never count for the other.
  const parts = planned.map(({ label, apply, plan, input }) => [label, apply.cluster, plan && planId(plan, input)]);
  const id = digest(parts).slice(0, 12);
  const changes = await concurrently(planned.filter(mayChange), async (release) => {
    const { kube, apply, label, plan, unchecked } = release;
    const { context, cluster } = apply;
    const change = { label, context, cluster, summary: describePlan(release), isProvisional: !!unchecked };
    if (!plan || !stage.requireApproval || id === approved) return change;
    // A plan shows values, so it stays in the cluster too.
    const { namespace } = apply.sealed ?? apply;
    const warnings = unchecked ? [...plan.warnings, unchecked] : plan.warnings;
    const { write, ...sealed } = await seal(stack, { ...plan, label, warnings }, idStart);
    await write(kube, namespace);
    return { ...change, sealed: { ...sealed, namespace } };
  });
  const bases = planned.map(({ plan }) => (plan ? planBasis(plan) : ''));
  return { id, changes, bases };
}
