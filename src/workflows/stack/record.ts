import { maxWorkloads } from '../frame/workloads.js';
import type { StackRun, Stage } from './state.js';

const maxRevisions = 20;

/**
 * A stack has no record of its own, and a control may come while none of its releases runs. So from now on its pauses,
 * resumes and aborts go on the revisions that this stage has reached. With `withEvents`, they and the stack's outcome
 * are Events on the stage's workloads too.
 */
export function recordOnStage({ run }: StackRun, { releases }: Stage, withEvents = false): void {
  const revisions = releases.flatMap(({ apply: { context, cluster, namespace, release }, outcome: { revision } }) =>
    revision ? [{ context, cluster, namespace, release, revision }] : [],
  );
  const workloads = withEvents ? releases.flatMap((entry) => entry.workloads ?? []) : [];
  if (revisions.length > 0)
    run.recordOn({ revisions: revisions.slice(0, maxRevisions), workloads: workloads.slice(0, maxWorkloads) });
}
