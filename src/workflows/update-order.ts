import type { ActivateInput, WorkflowInterceptors } from '@temporalio/workflow';

type Job = NonNullable<ActivateInput['activation']['jobs']>[number];

/**
 * A reset gives a workflow its signals and updates again, in one task. The SDK delivers them in the order in which they
 * were sent, but replays a task with all its signals first. The replay would fail, and the workflow would stand still
 * for ever (guarantee "a crash loses nothing"). So a task gets its updates after its signals the first time too.
 */
export function interceptors(): WorkflowInterceptors {
  return {
    internals: [
      {
        activate(input, next): void {
          const { activation } = input;
          activation.jobs = updatesAfterSignals(activation.jobs ?? []);
          next(input);
        },
      },
    ],
  };
}

function updatesAfterSignals(jobs: Job[]): Job[] {
  const early = jobs.slice(0, jobs.findLastIndex((job) => job.signalWorkflow) + 1);
  return [...early.filter((job) => !job.doUpdate), ...early.filter((job) => job.doUpdate), ...jobs.slice(early.length)];
}
