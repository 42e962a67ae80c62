import { type AuditSubject, deletionApproval } from '../../spec/audit.js';
import { type DeleteResult, describeCounts } from '../../spec/changes.js';
import { parse } from '../../spec/parse.js';
import { type DeleteInput, deleteInputSchema } from '../../spec/release.js';
import type { Status } from '../../spec/status.js';
import { runActivity } from '../frame/activities.js';
import { type Run, runbook } from '../frame/run.js';
import { abandon, hookStep, pausableStep, scopeOf } from './steps.js';

/** Deletes a release's objects in reverse order, and then its record. A second run continues an unfinished one. */
export function deleteRelease(request: DeleteInput): Promise<Status<DeleteResult>> {
  return runbook<DeleteResult>(async (run) => {
    const input = parse(deleteInputSchema, request, 'deleteRelease input');
    run.useLeases([input]);
    run.plan(`Release ${input.namespace}/${input.release}`, ['check']);
    return remove(run, input);
  });
}

/** `undoes` is the failed atomic install that this removes. */
export async function remove(run: Run, input: DeleteInput, undoes?: number): Promise<DeleteResult> {
  const { namespace, release, toHelm } = input;
  const label = undoes === undefined ? '' : 'remove: ';
  try {
    const options = { ...input, ...scopeOf(input), undoes };
    const { revision, hooks, counts, changes, holds } = await pausableStep(run, `${label}check`, () =>
      runActivity('Lock the release and find its objects', 'beginDeletion', options),
    );
    const scope = { ...options, revision };
    const subject: AuditSubject = {
      revisions: [{ context: input.context, cluster: input.cluster, namespace, release, revision }],
      workloads: [],
    };
    // The removal of a failed install is part of a run that has begun.
    const detail = toHelm ? 'a hand-over to Helm' : 'its deletion';
    if (undoes === undefined) run.begin({ detail, record: { action: 'delete', subject } });
    const outcome = describeCounts(counts).replace('pruned', 'deleted');
    if (holds?.requireApproval) {
      const what = `${toHelm ? `approval of ${detail}` : deletionApproval}${input.deleteData ? ', with its data' : ''} (${outcome})`;
      await run.step('approval', () => run.untilApproved(`${what}; give it with \`pawl approve\``));
    }
    // A deletion that has begun goes to its end, since half a release serves nobody.
    if (holds?.windows) await run.windows.untilOpen([holds.windows]);
    await hookStep(run, scope, hooks.pre);
    const summary = toHelm ? 'Mark every object for Helm' : 'Delete the objects in reverse order';
    await pausableStep(
      run,
      toHelm ? 'hand to Helm' : `${label}delete`,
      () => runActivity(summary, 'removeObjects', scope),
      () => outcome,
    );
    await hookStep(run, scope, hooks.post);
    await pausableStep(run, `${label}forget`, () => runActivity("Delete the release's record", 'forgetRelease', scope));
    return { namespace, release, counts, changes };
  } catch (error) {
    throw await abandon(run, input, error);
  }
}
