import type { Activities } from '../../activities/index.js';
import { type ApplyPlan, describeCounts, type QuickOutcome } from '../../spec/changes.js';
import { PawlError } from '../../spec/errors.js';
import { runActivity } from '../frame/activities.js';
import type { Run } from '../frame/run.js';

type QuickInput = Omit<Parameters<Activities['applyAtOnce']>[0], 'stages' | 'audit'>;

/** Whether the plan begins with a few plain writes, with nothing to decide between its stages. */
export function appliesAtOnce(run: Run, { isSmall, stages, hooks, remakes, recreates }: ApplyPlan): boolean {
  const hasOtherSteps = hooks.pre ?? remakes ?? recreates ?? stages.some(({ stage }) => stage === 'crds');
  return !!isSmall && stages.length > 0 && !hasOtherSteps && run.hasLeases() && !run.windows.forActivity();
}

/** Applies the stages in one activity, which also records who asked for them. `steps` has the name of each stage. */
export async function applyAtOnce(
  run: Run,
  { stages }: ApplyPlan,
  steps: string[],
  input: QuickInput,
): Promise<QuickOutcome> {
  const summary = input.finish ? `Apply revision ${input.revision}, and record it as deployed` : 'Apply every stage';
  const request = { ...input, stages: stages.map(({ stage }) => stage) };
  let done = 0;
  try {
    const outcome = await run.pausable(() => {
      run.mark(steps[0]!, 'running');
      return run.withAudit((audit) => runActivity(summary, 'applyAtOnce', { ...request, audit }));
    });
    for (; done < outcome.applied.length; done++) run.mark(steps[done]!, 'done', describeCounts(stages[done]!.counts));
    if (outcome.failure) throw new PawlError(outcome.failure.kind, outcome.failure.message);
    return outcome;
  } catch (error) {
    run.mark(steps[done]!, 'failed');
    throw error;
  }
}
