import { defineQuery, setHandler } from '@temporalio/workflow';
import { approvalStepOf, type StagePlan, stagePlanQuery } from '../../spec/stack-report.js';
import { runActivity } from '../frame/activities.js';
import { takeLeases } from './leases.js';
import { mark, planIdStart, type StackRun, type Stage } from './state.js';

const maxChangesShown = 20;

/**
 * Holds a stage that changes anything until its plan is approved and one of its windows is open. Either wait may take
 * days, so the stage is planned again after each, and a plan that has changed is asked about again.
 */
export async function holdStage(stack: StackRun, stage: Stage): Promise<void> {
  const { run, input, stages } = stack;
  const request = { stack: input.name, stage: input.stages[stages.indexOf(stage)]!, idStart: planIdStart() };
  const markApproval = (state: 'running' | 'done', detail?: string): void => {
    if (stage.requireApproval) mark(stack, approvalStepOf(stage.name), state, detail);
  };
  markApproval('running');
  stage.isPlanned = stage.requireApproval;
  for (let approved: string | undefined; ;) {
    const plan = await run.pausable(() => runActivity('Plan the stage', 'planStage', { ...request, approved }));
    if (plan.changes.length === 0) return markApproval('done', approved ? `plan ${approved}` : 'nothing changes');
    await takeLeases(stack);
    if (stage.requireApproval && plan.id !== approved) {
      setHandler(defineQuery<StagePlan>(stagePlanQuery), () => plan);
      markApproval('running');
      await run.untilApproved(question(stage, plan, approved !== undefined), plan.id);
      approved = plan.id;
      continue;
    }
    markApproval('done', `plan ${approved}`);
    const shown = plan.changes.filter(({ isProvisional }) => !isProvisional).map(({ label }) => label);
    for (const [index, entry] of stage.releases.entries()) {
      entry.isUnseen = !shown.includes(entry.label);
      if (stage.requireApproval) entry.approvedBasis = plan.bases?.[index] || undefined;
    }
    if (!(await run.windows.untilOpen(undefined))) return;
  }
}

function question({ name }: Stage, { id, changes }: StagePlan, isAgain: boolean): string {
  const more = changes.length > maxChangesShown ? [`and ${changes.length - maxChangesShown} more`] : [];
  const again = isAgain ? 'the cluster has changed since the last approval, so a new ' : '';
  const what = `${name ? `stage ${name}` : 'the stack'}${changes.length > 1 ? ` (${changes.length} releases change)` : ''}, plan ${id}`;
  return [
    `${again}approval of ${what}; read it with \`pawl status\`, and give it with \`pawl approve\``,
    ...changes.slice(0, maxChangesShown).map(({ label, summary }) => `${label}: ${summary}`),
    ...more,
  ].join('\n  ');
}
