import { type ApplyPlan, describeCounts, type ReleaseResult } from '../../spec/changes.js';
import { PawlError } from '../../spec/errors.js';
import { parse } from '../../spec/parse.js';
import { withRollbackOnFailure } from '../../spec/policy-layers.js';
import {
  type ApplyInput,
  applyInputSchema,
  type RollbackInput,
  rollbackInputSchema,
  rollbackOptionsOf,
} from '../../spec/release.js';
import type { RollResult, Status } from '../../spec/status.js';
import { runActivity } from '../frame/activities.js';
import { afterWrite, endStateOf, statusOf } from '../frame/failures.js';
import { type Run, runbook } from '../frame/run.js';
import { beginRevision, hold, isHeld } from './holds.js';
import { removeAfterFailure } from './remove-install.js';
import { abandon, applyPlan, pausableStep, type ReleaseRequest, scopeOf } from './steps.js';

const describe = ({ revision, counts }: ApplyPlan): string => `revision ${revision}: ${describeCounts(counts)}`;

export function applyRelease(request: ApplyInput): Promise<Status<ReleaseResult>> {
  return runbook<ReleaseResult>(async (run) => {
    const input = parse(applyInputSchema, request, 'applyRelease input');
    const { holder } = scopeOf(input);
    run.useLeases([input]);
    run.plan(`Release ${input.namespace}/${input.release}`, ['check']);
    let plan: ApplyPlan | undefined;
    let onlyPruneLeft = false;
    let isWaiting = false;
    try {
      const entry = run.hasLeases() ? run.entry('apply') : undefined;
      const prepare = (): Promise<ApplyPlan> =>
        runActivity('Render the chart and check it with a dry run', 'prepareApply', { input, holder, entry });
      const check = (): Promise<ApplyPlan> => pausableStep(run, 'check', prepare, describe);
      plan = await check();
      beginRevision(run, input, plan, 'apply', { stored: entry });
      isWaiting = isHeld(run, plan);
      if (isWaiting) plan = await hold(run, input, plan, check);
      isWaiting = false;
      return await applyPlan(run, input, plan, '', () => (onlyPruneLeft = true));
    } catch (error) {
      const failure = await abandon(run, input, error);
      if (input.atomic && plan) plan = { ...plan, rollout: withRollbackOnFailure(plan.rollout) };
      if (
        plan?.removes &&
        !isWaiting &&
        !onlyPruneLeft &&
        wantsRollback({ ...plan, rollsBack: true }, error, failure)
      ) {
        throw await removeAfterFailure(run, input, plan, failure);
      }
      if (input.atomic && plan?.isLocked && !plan.fallback && !plan.removes) {
        run.warnings.push(
          'nothing was undone, since this revision replaced no deployed one and its objects may be in use',
        );
      }
      if (plan?.fallback && !isWaiting && !onlyPruneLeft && wantsRollback(plan, error, failure)) {
        throw await rollBackAfterFailure(run, input, { revision: plan.fallback, undoes: plan.revision }, failure);
      }
      if (isWaiting && input.drift && plan?.fallback)
        run.warnings.push('no object was written, but drift is not repaired until an apply or a rollback succeeds');
      throw withRecoveryHints(input, failure, plan);
    }
  });
}

/** Brings a stored revision back as a new one, through the same steps and gates. */
export function rollbackRelease(request: RollbackInput): Promise<Status<ReleaseResult>> {
  return runbook<ReleaseResult>(async (run) => {
    const input = parse(rollbackInputSchema, request, 'rollbackRelease input');
    run.useLeases([input]);
    run.plan(`Release ${input.namespace}/${input.release}`, ['check']);
    return rollBack(run, input, input.undoes);
  });
}

async function rollBack(run: Run<ReleaseResult>, input: RollbackInput, undoes?: number): Promise<ReleaseResult> {
  const label = undoes === undefined ? '' : 'roll back: ';
  const { holder } = scopeOf(input);
  let plan: (ApplyPlan & { from: number }) | undefined;
  try {
    const prepare = (): Promise<ApplyPlan & { from: number }> =>
      runActivity('Check the stored revision with a dry run', 'prepareRollback', { input, holder, undoes });
    const check = (): Promise<ApplyPlan & { from: number }> => pausableStep(run, `${label}check`, prepare, describe);
    if (undoes !== undefined) run.undoing();
    plan = await check();
    if (!plan.wasNeverDeployed) run.undoing();
    beginRevision(run, input, plan, 'rollback', { detail: `to revision ${plan.from}` });
    if (isHeld(run, plan)) plan = await hold(run, input, plan, check);
    const rollback = undoes === undefined ? 'on-request' : 'on-failure';
    return { ...(await applyPlan(run, { ...input, rollback }, plan, label)), rolledBackTo: plan.from };
  } catch (error) {
    throw withRecoveryHints(input, await abandon(run, input, error), plan, plan?.from);
  }
}

function wantsRollback({ rollsBack, rollout }: ApplyPlan, error: unknown, { kind }: PawlError): boolean {
  const rollResult = statusOf<RollResult>(error)?.result;
  if (rollResult?.wantsRollback) return true;
  if (!rollsBack || kind === 'aborted') return false;
  if (!rollResult) return true;
  // The rollout began and did not ask for a rollback. Roll back anyway, unless another writer interfered or a
  // StatefulSet overrides `onFailure`.
  const overrides = Object.values(rollout?.statefulSets ?? {});
  return kind !== 'refused' && overrides.every(({ onFailure = 'rollback' }) => onFailure === 'rollback');
}

/** Carries out `onFailure: rollback`. The apply still fails. */
async function rollBackAfterFailure(
  run: Run<ReleaseResult>,
  input: ApplyInput,
  { revision, undoes }: { revision: number; undoes: number },
  failure: PawlError,
): Promise<PawlError> {
  run.rollingBack(failure.message);
  try {
    const back = { ...rollbackOptionsOf(input), revision };
    const { revision: created } = await rollBack(run, back, undoes);
    run.result!.rolledBackTo = revision;
    return new PawlError('failed', `${failure.message}\n  Rolled back to revision ${revision}, as revision ${created}`);
  } catch (error) {
    if (!(error instanceof PawlError)) throw error;
    return new PawlError(endStateOf(error), `${failure.message}\nThe rollback stopped too: ${error.message}`);
  }
}

function withRecoveryHints(
  { namespace, release, wait }: ReleaseRequest,
  failure: PawlError,
  plan: ApplyPlan | undefined,
  rollingBackTo?: number,
): PawlError {
  if (!plan?.isLocked) return failure;
  if (rollingBackTo !== undefined) {
    const waysOut = [
      `Fix the cause, then finish this rollback: pawl rollback ${release} ${rollingBackTo} -n ${namespace}`,
      `Or choose another revision from: pawl history ${release} -n ${namespace}`,
      `Or go forward with a fix: pawl apply ${release} ...`,
    ];
    return afterWrite(failure, [failure.message, ...waysOut].join('\n  '));
  }
  const hints = [`Go on with a fix: pawl apply ${release} ...`];
  if (plan.fallback) hints.push(`Go back: pawl rollback ${release} -n ${namespace}`);
  const mayAwaitHooks =
    wait !== false &&
    plan.hooks.post === 'post-upgrade' &&
    /not ready|cannot start|CrashLoopBackOff/i.test(failure.message);
  const hookHint = mayAwaitHooks
    ? '\n  If the pods wait for a post-upgrade hook, such as a migration, run this again with --wait=false'
    : '';
  return afterWrite(failure, `${failure.message}${hookHint}\n  ${hints.join('    ')}`);
}
