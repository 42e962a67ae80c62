import { setTimeout as sleep } from 'node:timers/promises';
import type { Kube } from '../../kube/kube.js';
import { findLeases } from '../../lease/record.js';
import { unseal } from '../../release/store/sealed.js';
import { concurrently } from '../../runtime/concurrently.js';
import type { Plan } from '../../spec/changes.js';
import { PawlError } from '../../spec/errors.js';
import type { ClusterRef } from '../../spec/fields.js';
import { isApprovingStage, type StagePlan, stagePlanQuery } from '../../spec/stack-report.js';
import type { Status } from '../../spec/status.js';
import type { Session, Where } from '../session.js';
import type { Handle } from '../temporal/handle.js';
import type { LiveStatus } from '../temporal/observer.js';

const pollIntervalMs = 300;

function unlessPawlError(error: unknown): undefined {
  if (!(error instanceof PawlError)) throw error;
}

/**
 * The plans of a stage that awaits approval, as far as the caller can read them. That takes the stack's own Temporal
 * server, and the right to read Secrets. The status has a line for each release either way.
 */
export async function plansOfStage(
  session: Session,
  { workflowId, planId }: Status,
  where: Where = {},
): Promise<Plan[]> {
  if (!(await session.find(workflowId))?.running) return [];
  const temporal = await session.temporal();
  const asked = await temporal.query<StagePlan | undefined>({ workflowId }, stagePlanQuery).catch(unlessPawlError);
  const plans = await concurrently(asked && asked.id === planId ? asked.changes : [], async ({ sealed, ...place }) => {
    const kube = sealed && (await kubeFor(session, place, where));
    return kube && ((await unseal(kube, sealed).catch(unlessPawlError)) as Plan | undefined);
  });
  return plans.filter((plan) => plan !== undefined);
}

/** The approver's kubeconfig may have another name for the context. */
async function kubeFor(session: Session, { context, cluster }: ClusterRef, where: Where): Promise<Kube | undefined> {
  for (const name of [context, where.context]) {
    const kube = await session.kube(name).catch(unlessPawlError);
    if (kube && (await kube.clusterId().catch(unlessPawlError)) === cluster) return kube;
  }
  return undefined;
}

type Progress = Pick<LiveStatus, 'workflowId' | 'state' | 'steps' | 'planId' | 'error' | 'stalled'>;

/** Waits while the worker plans an approved stage again, and throws if it is not going ahead. False: no answer yet. */
export async function awaitStageRecheck(
  session: Session,
  { workflowId, handle, where }: { workflowId: string; handle?: Handle; where?: Where },
  id: string,
  maxMs: number,
): Promise<boolean> {
  const fromLease = async (): Promise<Progress | undefined> => {
    const { kube, namespace } = await session.resolveNamespace(where);
    const [lease] = await findLeases(kube, namespace, workflowId);
    if (!lease || lease.state === 'interrupted') return undefined;
    return { workflowId, state: lease.state, steps: lease.steps ?? [], planId: lease.planId };
  };
  for (const deadline = performance.now() + maxMs; performance.now() < deadline; await sleep(pollIntervalMs)) {
    const progress = await (handle?.status() ?? fromLease());
    const holds = progress ? planHolds(progress, id) : false;
    if (holds !== undefined) return holds;
  }
  return false;
}

/** Undefined: ask again. False: the stack's status will not tell. */
export function planHolds(progress: Progress, id: string): boolean | undefined {
  const { workflowId, state, steps, planId, error, stalled } = progress;
  if (stalled) return undefined;
  // A later stage may be waiting by now, or have failed.
  if (steps.some((step) => step.state === 'done' && step.detail === `plan ${id}`)) return true;
  if (error) throw new PawlError('failed', error.message);
  if (!isApprovingStage(progress) || state === 'paused') return false;
  if (planId === undefined || planId === id) return undefined;
  throw new PawlError(
    'refused',
    `the cluster has changed since the plan ${id} was made, so the stage has not begun\n` +
      `  Read the new plan, and approve it if it is right: pawl approve ${workflowId}`,
  );
}
