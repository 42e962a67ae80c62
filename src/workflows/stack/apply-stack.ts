import { PawlError } from '../../spec/errors.js';
import { parse } from '../../spec/parse.js';
import { type StackInput, stackInputSchema } from '../../spec/stack.js';
import type { StackResult } from '../../spec/stack-report.js';
import type { Status } from '../../spec/status.js';
import { runLocallyFirst } from '../frame/activities.js';
import { afterWrite, failureOf } from '../frame/failures.js';
import { runbook } from '../frame/run.js';
import { holdStage } from './hold.js';
import { deleteSealed, reachStage, useStackLeases } from './leases.js';
import { applyReleases } from './releases.js';
import { soak } from './soak.js';
import { newStackRun, type StackRun, type Stage } from './state.js';

/** Takes several releases through their stages. It keeps nothing that a later run needs: that is in the revisions. */
export function applyStack(request: StackInput): Promise<Status<StackResult>> {
  return runbook<StackResult>(async (run) => {
    const input = parse(stackInputSchema, request, 'applyStack input');
    const stack = newStackRun(run, input);
    useStackLeases(stack);
    let stage: Stage | undefined;
    let failure: PawlError | undefined;
    try {
      await run.pausable(() => runLocallyFirst('Check that the worker may act in every stage', 'checkStack', input));
      for (stage of stack.stages) {
        run.resetWaivers();
        run.mandate.windows = stage.windows;
        await reachStage(stack, stage);
        if (stage.requireApproval || stage.windows) await holdStage(stack, stage);
        await applyReleases(stack, stage);
        if (stage.soak) await soak(stack, stage, stage.soak);
      }
    } catch (error) {
      failure = failureOf(error);
      if (!failure) throw error;
    }
    await deleteSealed(stack, !failure);
    if (failure) throw stopped(stack, stage, failure);
    return run.result!;
  });
}

function stopped({ run, stages }: StackRun, stage: Stage | undefined, failure: PawlError): PawlError {
  const outcomes = run.result!.releases;
  const own = `${run.title}: `;
  const cause = failure.message.startsWith(own) ? failure.message.slice(own.length) : failure.message;
  const skipped = stages
    .slice(stage ? stages.indexOf(stage) + 1 : Infinity)
    .map(({ name }) => name)
    .join(', ');
  const message = [
    `${own}stopped${stage?.name ? ` at stage ${stage.name}` : ''}`,
    cause,
    ...(skipped ? [`Stages that were not begun: ${skipped}`] : []),
    'Run the file again, with a fix if it needs one, to go on from there.',
  ].join('\n  ');
  return outcomes.some(({ changed }) => changed) ? afterWrite(failure, message) : new PawlError(failure.kind, message);
}
