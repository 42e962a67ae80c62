import { leaseOfLock } from '../../lease/record.js';
import { untilAborted } from '../../runtime/until-aborted.js';
import { type ControlNote, noPlan } from '../../spec/audit.js';
import { commandFor } from '../../spec/commands.js';
import { isPermanent, isTransient, PawlError, transient } from '../../spec/errors.js';
import type { LeaseState } from '../../spec/lease.js';
import { isRepair, workflowIds } from '../../spec/names.js';
import type { Control, State } from '../../spec/status.js';
import type { Session, Where } from '../session.js';
import { type Handle, unlessRefused } from '../temporal/handle.js';
import type { LiveStatus } from '../temporal/observer.js';
import { controlByLease, findWorkflowLeases, isAlive, recordStop, type WorkflowLeases } from './by-lease.js';
import { locate, type Located, mayBeIdleRelease, notFoundError } from './locate.js';
import { type ControlOptions, noteOf } from './note.js';

export interface ControlOutcome {
  state: State;
  workflowId: string;
  /** What happened, in a sentence. */
  message: string;
}

/** What a control is for, and who gives it. */
type Addressed = Located & { note: ControlNote };

const acceptedIn: Record<Control, LeaseState[]> = {
  pause: ['running', 'awaiting-approval'],
  resume: ['paused'],
  approve: ['awaiting-approval'],
  abort: ['running', 'paused', 'awaiting-approval'],
};

const maxStallMs = 10_000;
/** How long a control of a local workflow waits for its Leases. Their cluster may be down. */
const leaseReadTimeoutMs = 5000;

/**
 * Pauses, resumes, approves or aborts whatever `name` resolves to. An abort returns only once the workflow has ended,
 * so that no more pods stop and the next rollout can start.
 */
export async function control(
  session: Session,
  verb: Control,
  name: string,
  options: Where & ControlOptions = {},
): Promise<ControlOutcome> {
  const where = { context: options.context, namespace: options.namespace };
  const [note, located] = await Promise.all([
    noteOf(verb, options, () => session.caller(where.context)),
    locate(session, name, where),
  ]);
  const plan = note.plan === noPlan ? undefined : note.plan;
  const recheck = plan && (await (await import('./pending-plans.js')).recheckOf(session, located, plan));
  const outcome = await route(session, { ...located, note }, verb);
  const scope = outcome.workflowId.startsWith(workflowIds.stack('')) ? 'stage' : 'run';
  const remarks = note.ignoreWindows ? [`it waits for no window in the rest of this ${scope}`] : [];
  if (recheck && !(await recheck(outcome.workflowId)))
    remarks.push('it is still checking that the plan holds; see `pawl status`');
  return { ...outcome, message: [outcome.message, ...remarks].join('; ') };
}

async function route(session: Session, located: Addressed, verb: Control): Promise<ControlOutcome> {
  const { found, note } = located;
  if (found?.running && !isRepair(found.handle)) return controlRunning(session, located, verb);

  const leased = await findWorkflowLeases(session, located).catch((error: unknown) => {
    // This name was resolved without a cluster, so there may be no usable kubeconfig.
    if (located.scope || !isPermanent(error)) throw error;
    return undefined;
  });
  const remote = leased?.localState === 'running' ? undefined : leased;
  const isRemoteRollout = remote && isAlive(remote) && !isRepair(remote.leases[0].holder);
  if (!leased && verb !== 'abort') await assertHolderReachable(session, located, verb);
  const isIdleRelease = mayBeIdleRelease(located) && !isRemoteRollout;
  const forwarded = isIdleRelease && (await controlStatefulSets(session, located, verb));
  if (forwarded) return forwarded;

  if ((verb === 'pause' || verb === 'resume') && isIdleRelease && !note.ignoreWindows) {
    const { controlRepair } = await import('./repair.js');
    const repairId = await controlRepair(session, located.scope!, located.name, verb).catch((error: unknown) => {
      if (remote) return unlessRefused(error);
      throw error;
    });
    if (repairId) {
      await recordHere(session, located, verb, 'drift repair');
      const repair =
        verb === 'pause'
          ? outcomeOf(located.name, repairId, 'paused', 'drift repair is paused until `pawl resume`')
          : outcomeOf(located.name, repairId, 'running', 'drift repair goes on');
      const also = remote && (await controlRemote(session, located, remote, verb).catch(unlessRefused));
      // An interrupted apply's Lease is paused too. Report both, since the next apply will start paused.
      return also && !isRepair(also) ? { ...repair, message: `${repair.message}\n${also.message}` } : repair;
    }
  }
  if (remote) return controlRemote(session, located, remote, verb);
  const freed = verb === 'abort' && !found?.running ? await freeAbandonedLock(session, located) : undefined;
  if (freed) return recordHere(session, located, verb).then(() => freed);
  // A local workflow may be found only through its Lease, such as a release that has not locked the StatefulSet yet.
  const target = (leased && (await session.find(leased.leases[0].holder.workflowId))) ?? found;
  if (!target) throw notFoundError(located);
  return controlLocal(target.handle, verb, located);
}

/**
 * A release shows as running while a roll, a rollout file or a fleet has locked one of its StatefulSets, so this
 * forwards the control to each of those. Returns undefined if there is none, or if a resume finds none paused, since
 * that resume may be meant for drift repair.
 */
async function controlStatefulSets(
  session: Session,
  located: Addressed,
  verb: Control,
): Promise<ControlOutcome | undefined> {
  const { kube, context, namespace: releaseNamespace } = located.scope!;
  const { listRolling } = await import('../status/release-statefulsets.js');
  const rolling = await listRolling(session, kube, { namespace: releaseNamespace, release: located.name });
  const { note } = located;
  const states = [...acceptedIn[verb], ...(verb === 'resume' && note.ignoreWindows ? ['running'] : [])];
  const accepting = rolling.filter(({ holderStatus }) => states.includes(holderStatus.state));
  const outcomes: ControlOutcome[] = [];
  // If none accepts the control, send it to the first, whose refusal gives the reason.
  for (const { set } of accepting.length > 0 ? accepting : rolling.slice(0, 1)) {
    const { namespace, name } = set.metadata;
    const sent = control(session, verb, `statefulset/${name}`, { ...note, context, namespace });
    const outcome = await (verb === 'resume' && accepting.length === 0 ? sent.catch(unlessRefused) : sent);
    if (outcome) outcomes.push(outcome);
  }
  return outcomes[0] && { ...outcomes[0], message: outcomes.map(({ message }) => message).join('\n') };
}

/** Controls a local workflow, and any workflow on another Temporal server that holds the Lease in its place. */
async function controlRunning(session: Session, located: Addressed, verb: Control): Promise<ControlOutcome> {
  const { handle } = located.found!;
  const name = located.given;
  if (verb === 'approve') return controlLocal(handle, verb, located);
  const find = (): Promise<WorkflowLeases | undefined> =>
    untilAborted(findWorkflowLeases(session, located), AbortSignal.timeout(leaseReadTimeoutMs)).catch(() => undefined);
  const controlRival = async (): Promise<ControlOutcome | undefined> => {
    const leased = await find();
    if (!leased || leased.localState === 'running') return undefined;
    return controlRemote(session, located, leased, verb).catch(unlessRefused);
  };
  if (verb === 'resume') {
    // Resume the remote workflow first, or the local one would take over its Lease and inherit the pause.
    if (!(await controlRival()) || (await handle.status()).state === 'paused')
      return controlLocal(handle, verb, located);
    return outcomeOf(name, handle.workflowId, 'running');
  }
  const outcome = await controlLocal(handle, verb, located).catch(async (error: unknown) => {
    // No worker answered, so record the control in the Lease here, where it survives the loss of Temporal.
    const leased = isTransient(error) ? await find() : undefined;
    if (leased) await recordStop(leased, verb, located.note);
    throw error;
  });
  await controlRival();
  return outcome;
}

async function controlRemote(
  session: Session,
  located: Addressed,
  leased: WorkflowLeases,
  verb: Control,
): Promise<ControlOutcome> {
  const { workflowId } = leased.leases[0].holder;
  const name = located.given;
  const state = await controlByLease(leased, verb, name, located.note);
  const aborted = outcomeOf(name, workflowId, 'aborted', 'aborted; no more pods will stop');
  if (state) return state === 'aborted' ? aborted : outcomeOf(name, workflowId, state);
  await recordHere(session, located, verb);
  const noWorker = 'no worker is answering for it';
  if (verb === 'pause')
    return outcomeOf(name, workflowId, 'paused', `paused; ${noWorker}, and its next run starts paused`);
  if (verb === 'resume')
    return outcomeOf(name, workflowId, 'aborted', `no longer paused, but ${noWorker}; run its command again`);
  return (await freeAbandonedLock(session, located)) ?? aborted;
}

/** No control reaches a remote holder that has no readable Lease, and pausing drift repair would not stop it. */
async function assertHolderReachable(session: Session, located: Located, verb: Control): Promise<void> {
  if (!mayBeIdleRelease(located)) return;
  const { kube, namespace } = located.scope!;
  const { listRevisions } = await import('../../release/store/index.js');
  const holder = (await listRevisions(kube, { namespace, release: located.name })).at(-1)?.holder;
  if (!holder || (holder.lease ? await leaseOfLock(kube, holder) : isRepair(holder))) return;
  if (await (await session.temporal()).describe(holder.workflowId, holder.runId)) return;
  const why = holder.lease ? 'whose Lease you may not read' : 'which has no Lease';
  throw new PawlError(
    'refused',
    `cannot ${verb} ${located.name}: it is held by ${holder.workflowId}, ${why} and which this Temporal server does not know\n` +
      `  Run this command against that workflow's Temporal server. If it is gone: ${commandFor('abort', holder.workflowId)}`,
  );
}

async function controlLocal(handle: Handle, verb: Control, { given: name, note }: Addressed): Promise<ControlOutcome> {
  const { workflowId } = handle;
  const state = await handle[verb](note);
  if (verb !== 'abort') return outcomeOf(name, workflowId, state);
  const last = await waitForAbort(handle);
  if (last.state === 'succeeded') throw new PawlError('refused', `cannot abort ${last.title}: it succeeded first`);
  return outcomeOf(name, workflowId, last.state, `${last.state}; no more pods will stop`);
}

/** Gives up only on a long stall, since an activity stalls briefly between workers. */
async function waitForAbort(handle: Handle): Promise<LiveStatus> {
  const timeout = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  let last: LiveStatus | undefined;
  try {
    for await (last of handle.watch({ signal: timeout.signal })) {
      clearTimeout(timer);
      const message = `${last.stalled}\n  The abort is recorded, and ends the rollout once that is fixed.`;
      if (last.stalled) timer = setTimeout(() => timeout.abort(new PawlError(transient, message)), maxStallMs);
    }
    return last!;
  } catch (error) {
    throw timeout.signal.aborted ? timeout.signal.reason : error;
  } finally {
    clearTimeout(timer);
  }
}

/** Frees the lock of a workflow that will never come back. Returns undefined if nothing was locked. */
async function freeAbandonedLock(session: Session, located: Located): Promise<ControlOutcome | undefined> {
  const { name, scope, lock } = located;
  if (!scope) return undefined;
  const { kube, context, cluster, namespace } = scope;
  const freed = lock
    ? await (await import('../../rollout/act/finish.js')).abandonLock(kube, { namespace, name })
    : mayBeIdleRelease(located) &&
      (await (await import('../releases.js')).freeRelease(session, { context, namespace, release: name }));
  if (!freed) return undefined;
  const workflowId = lock?.workflowId ?? workflowIds.release(cluster, namespace, name);
  const detail = `freed from ${workflowId}, which is not running here; no more pods will stop`;
  return outcomeOf(name, workflowId, 'aborted', detail);
}

/** For a control that reaches no worker, which would otherwise record it. */
async function recordHere(session: Session, located: Addressed, verb: Control, detail?: string): Promise<void> {
  await (await import('../audit.js')).recordControl(session, located, verb, located.note, detail);
}

function outcomeOf(name: string, workflowId: string, state: State, detail: string = state): ControlOutcome {
  return { state, workflowId, message: `${name}: ${detail}` };
}
