import {
  CancellationScope,
  type ChildWorkflowHandle,
  condition,
  defineSignal,
  getExternalWorkflowHandle,
  patched,
  type SignalDefinition,
  type Workflow,
  workflowInfo,
} from '@temporalio/workflow';
import type { AuditEntry, ControlNote } from '../../spec/audit.js';
import { workflowIds } from '../../spec/names.js';
import type { State, Status } from '../../spec/status.js';
import type { ChildProgress } from './details.js';

export type ChildReport = Pick<Status, 'workflowId' | 'state' | 'waitingFor' | 'planId' | 'windowOpensAt'>;

/** A child reports each change of state, so that its parent can accept or refuse a control without asking. */
export const childState = defineSignal<[ChildReport]>('childState');

/** A release's rollout also reports its progress, for the release's page in the Temporal UI. */
export const childProgress = defineSignal<[ChildProgress & { workflowId: string }]>('childProgress');

/** An entry for the record of the other side, which got no control to make one from. */
export const auditEntry = defineSignal<[AuditEntry & { fromParent?: boolean }]>('auditEntry');

export const ignoreWindowsSignal = 'ignoreWindows';

export function isReleaseRollout(): boolean {
  const { workflowId, parent } = workflowInfo();
  return parent !== undefined && workflowId === workflowIds.releaseRollout(parent.workflowId);
}

export function isStack(): boolean {
  return workflowInfo().workflowType === 'applyStack';
}

export interface Child extends Omit<ChildReport, 'workflowId'> {
  summary: string;
  handle?: ChildWorkflowHandle<Workflow>;
  stateBeforePause?: State;
  progress?: ChildProgress;
}

export async function signalParent<T>(signal: SignalDefinition<[T]>, payload: T): Promise<void> {
  const { parent } = workflowInfo();
  if (!parent) return;
  await CancellationScope.nonCancellable(() => getExternalWorkflowHandle(parent.workflowId).signal(signal, payload))
    // This fails if the parent has closed.
    .catch(() => undefined);
}

/** The argument of a control's signal. A parent has already recorded the control in its Lease. */
export interface ControlSignal extends ControlNote {
  fromParent?: boolean;
}

export async function signalChild({ handle }: Child, signal: string, payload?: object): Promise<void> {
  if (!handle) return;
  // By ID, because after a reset of either workflow the server refuses a signal through the child's own handle.
  await getExternalWorkflowHandle(handle.workflowId)
    .signal(signal, { ...payload, fromParent: true } satisfies ControlSignal)
    // This fails if the child has just closed.
    .catch(() => undefined);
}

/**
 * The SDK cancels a child through its own handle, which the server refuses once the parent has been reset. The parent
 * would then wait for ever for a child that is paused, so this also cancels it by ID.
 */
export function passOnCancellation(child: ChildWorkflowHandle<Workflow>): void {
  const { cancellable, cancelRequested } = CancellationScope.current();
  if (!cancellable) return;
  let isClosed = false;
  const onClose = (): void => void (isClosed = true);
  child.result().then(onClose, onClose);
  const cancelById = async (): Promise<void> => {
    // The child's close may have come in the same workflow task, and another command may have its ID by now.
    await afterPendingCallbacks();
    if (!isClosed && patched('cancel-by-id')) await getExternalWorkflowHandle(child.workflowId).cancel();
  };
  cancelRequested
    .catch(() => CancellationScope.nonCancellable(cancelById))
    // This fails if the child has just closed.
    .catch(() => undefined);
}

/** For a promise's callback. The SDK reads a condition at once, and next when no such callback is left to run. */
function afterPendingCallbacks(): Promise<void> {
  let isWaiting = false;
  const waited = condition(() => isWaiting);
  isWaiting = true;
  return waited;
}
