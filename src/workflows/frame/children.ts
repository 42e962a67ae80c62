import {
  type ChildWorkflowHandle,
  ParentClosePolicy,
  startChild,
  type Workflow,
  workflowInfo,
} from '@temporalio/workflow';
import { type ControlNote, whyOtherPlan } from '../../spec/audit.js';
import { escapeMarkdown } from '../../spec/markdown.js';
import type { Control, State } from '../../spec/status.js';
import type { ChildProgress } from './details.js';
import { type Child, type ChildReport, isStack, signalChild } from './parent-and-child.js';

export interface ChildRequest {
  type: string;
  workflowId: string;
  summary: string;
  input: unknown;
  memo?: Record<string, unknown>;
}

export function startChildWorkflow({
  type,
  workflowId,
  summary,
  input,
  memo,
}: ChildRequest): Promise<ChildWorkflowHandle<Workflow>> {
  return startChild(type, {
    workflowId,
    args: [input],
    memo,
    staticSummary: escapeMarkdown(summary),
    workflowTaskTimeout: workflowInfo().taskTimeoutMs,
    // Cancelling lets the child leave its StatefulSets marked as halted.
    parentClosePolicy: ParentClosePolicy.REQUEST_CANCEL,
  });
}

type Wait = Omit<ChildReport, 'workflowId' | 'state'>;

function waitOf({ summary, waitingFor, planId, windowOpensAt }: Child): Wait {
  return { waitingFor: waitingFor && (isStack() ? `${summary}: ` : '') + waitingFor, planId, windowOpensAt };
}

/** A run's child workflows by ID, as they last reported themselves. */
export class Children extends Map<string, Child> {
  started(): string[] {
    return [...this].filter(([, child]) => child.handle).map(([workflowId]) => workflowId);
  }

  anyIn(state: State): boolean {
    return [...this.values()].some((child) => child.state === state);
  }

  /** Whether or not that child is also paused. */
  anyUnapproved(): boolean {
    return [...this.values()].some(({ stateBeforePause }) => stateBeforePause === 'awaiting-approval');
  }

  progress(): ChildProgress | undefined {
    return [...this.values()][0]?.progress;
  }

  /** The wait that the parent shows as its own. One for a person comes before one for a window. */
  wait(): Wait {
    const all = [...this.values()];
    const child = all.find(({ state }) => state !== 'running') ?? all.find(({ windowOpensAt }) => windowOpensAt);
    return child ? waitOf(child) : {};
  }

  /** A stack's releases may each wait with a plan of their own. */
  plansWaiting(): Wait[] {
    const waiting = isStack() ? [...this.values()] : [];
    return waiting.filter(({ state, planId }) => state === 'awaiting-approval' && planId).map(waitOf);
  }

  /** Notes what a control will do to the children that it is meant for, and returns those. */
  expect(control: Control, note: ControlNote | undefined): Child[] {
    // A release whose request has not reached the stack yet has been seen by nobody, so it is not approved.
    const isSeen = ({ state, planId }: Child): boolean =>
      (!isStack() || state === 'awaiting-approval') && !whyOtherPlan(planId, note?.plan);
    const children = [...this.values()].filter((child) => control !== 'approve' || isSeen(child));
    for (const child of children) {
      if (control === 'approve' && child.stateBeforePause === 'awaiting-approval') {
        Object.assign(child, { stateBeforePause: 'running', planId: undefined });
        if (child.state !== 'paused') child.state = 'running';
      }
      if (control === 'resume' && child.state === 'paused') child.state = child.stateBeforePause ?? 'running';
    }
    return children;
  }

  signalAll(signal: string, payload?: object): void {
    for (const child of this.values()) void signalChild(child, signal, payload);
  }
}
