import { type Counts, describeCounts, type Plan, type ReleaseResult } from './changes.js';
import type { ClusterRef } from './fields.js';
import type { Sealed } from './release.js';
import type { Status, StepStatus } from './status.js';

/** One release in one cluster of one stage. */
export interface StackEntry {
  /** Absent from a stack with no stages. */
  stage?: string;
  context?: string;
  namespace: string;
  release: string;
}

export interface StackOutcome extends StackEntry, Partial<Pick<ReleaseResult, 'revision' | 'chart' | 'changed'>> {
  outcome: 'not-started' | 'running' | 'succeeded' | 'failed' | 'rolled-back';
  counts?: Counts;
  /** The revision whose content a rollback has restored. */
  rolledBackTo?: number;
}

/** The result of `applyStack`. */
export interface StackResult {
  stack: string;
  releases: StackOutcome[];
}

export interface PlannedRelease extends StackEntry {
  /** As in the stack's steps, such as `staging: api`. */
  label: string;
  needs: string[];
  /** Absent if it cannot be planned until what it needs has been applied. */
  plan?: Plan;
  /** What can be checked only once its needs have been applied. */
  unchecked?: string;
}

/** What a stack would do. It is made in the client and never reaches Temporal. */
export interface StackPlan {
  stack: string;
  /** Whether any release would change. */
  changed: boolean;
  stages: {
    name?: string;
    /** True if the stage would wait for approval. */
    needsApproval: boolean;
    /** `done`: these same revisions have already passed it. */
    soak?: { duration: string; done: boolean };
    /** By context, and each after what it needs. */
    releases: PlannedRelease[];
  }[];
}

/** What a stage would do now, in words that hold no value (guarantee "secrets stay in the cluster"). */
export interface StagePlan {
  /** Differs if the approver would be shown something else. */
  id: string;
  /** Only the releases that would change. */
  changes: (ClusterRef & {
    label: string;
    summary: string;
    /** Part of it cannot be planned until what it needs has been applied. */
    isProvisional?: boolean;
    /** Where the whole `Plan` is, for the approver. */
    sealed?: Sealed;
  })[];
  /** The `planBasis` of each of the stage's releases, in order. Empty for one that cannot be planned yet. */
  bases?: string[];
}

/** Answers with the `StagePlan` that a stack last asked about. */
export const stagePlanQuery = 'stagePlan';

/** The name of a release's step has no space before its colon. */
export const approvalStepOf = (stage = 'the stack'): string => `approve ${stage}`;

export function isApprovingStage({ workflowId, steps }: Pick<Status, 'workflowId' | 'steps'>): boolean {
  const isApproval = ({ name, state }: StepStatus): boolean =>
    state === 'running' && name.startsWith(approvalStepOf(''));
  return workflowId.startsWith('stack/') && steps.some(isApproval);
}

export function hasStackResult(status: Status): status is Status & { result: StackResult } {
  return (status.result as Partial<StackResult> | undefined)?.stack !== undefined;
}

export function mayChange({ plan }: Pick<PlannedRelease, 'plan'>): boolean {
  return plan?.changed ?? true;
}

/** One line with no value in it, such as `api 2.1.0: 2 configured; restarts 3 pods of StatefulSets`. */
export function describePlan({ plan }: Pick<PlannedRelease, 'plan'>): string {
  if (!plan) return 'cannot be planned until what it needs has been applied';
  const { chart, changed, counts, rollouts } = plan;
  const pods = rollouts.reduce((sum, { restarts }) => sum + restarts.length, 0);
  const restarts = pods > 0 ? `; restarts ${pods} ${pods === 1 ? 'pod' : 'pods'} of StatefulSets` : '';
  return `${chart.name} ${chart.version}: ${changed ? describeCounts(counts) : 'no changes'}${restarts}`;
}
