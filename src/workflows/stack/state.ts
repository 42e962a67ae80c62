import { sleep, workflowInfo } from '@temporalio/workflow';
import type { Workload } from '../../spec/audit.js';
import { labelOf, type StackInput, type StackRelease, type StageInput } from '../../spec/stack.js';
import { approvalStepOf, type StackOutcome, type StackResult } from '../../spec/stack-report.js';
import type { StepStatus } from '../../spec/status.js';
import type { Mandate } from '../frame/mandate.js';
import type { Run } from '../frame/run.js';

/** One release in one cluster of one stage. Its label is the name of its step. */
export interface Entry extends StackRelease {
  label: string;
  outcome: StackOutcome;
  /** The stage's plan did not show all that it may do, so that approval does not stand for its own policy's. */
  isUnseen?: boolean;
  approvedBasis?: Mandate['approvedBasis'];
  /** Those that its run has changed. */
  workloads?: Workload[];
}

export interface Stage extends Omit<StageInput, 'releases'> {
  releases: Entry[];
  /** Its plans may have been put in its clusters, for an approver. */
  isPlanned?: boolean;
}

export interface StackRun {
  run: Run<StackResult>;
  input: StackInput;
  stages: Stage[];
  /** A write of the steps to the Leases is scheduled. */
  isSharing?: boolean;
}

/** Steps that change within this time of each other cost one write. */
const shareAfterMs = 3000;
const maxWarnings = 50;

/** How the ID of each Secret with a plan of this run starts. */
export const planIdStart = (): string => workflowInfo().firstExecutionRunId.slice(-10);

export const soakStep = ({ name = 'the stack' }: Stage): string => `soak ${name}`;

export function newStackRun(run: Run<StackResult>, input: StackInput): StackRun {
  const stages = input.stages.map((stage): Stage => {
    const releases = stage.releases.map((one): Entry => {
      const { context, namespace, release } = one.apply;
      const outcome: StackOutcome = { stage: stage.name, context, namespace, release, outcome: 'not-started' };
      return { ...one, label: labelOf(stage, one), outcome };
    });
    return { ...stage, releases };
  });
  run.result = {
    stack: input.name,
    releases: stages.flatMap(({ releases }) => releases.map(({ outcome }) => outcome)),
  };
  run.plan(`Stack ${input.name}`, []);
  for (const stage of stages) {
    if (stage.requireApproval) run.mark(approvalStepOf(stage.name), 'pending');
    for (const { label, needs = [] } of stage.releases)
      run.mark(label, 'pending', needs.length > 0 ? `needs ${needs.join(', ')}`.slice(0, 200) : undefined);
    if (stage.soak) run.mark(soakStep(stage), 'pending', stage.soak);
  }
  return { run, input, stages };
}

/** Marks a step, and soon writes the steps to the Leases, where a machine with another Temporal server reads them. */
export function mark(stack: StackRun, name: string, state: StepStatus['state'], detail?: string, child?: string): void {
  const { run } = stack;
  run.mark(name, state, detail, child);
  if (stack.isSharing || !run.ownLeases()?.taken?.length) return;
  stack.isSharing = true;
  const share = (): void => {
    stack.isSharing = false;
    run.refreshLeases();
  };
  sleep(shareAfterMs).then(share, share);
}

export function warn({ run }: StackRun, { label }: Entry, warnings: string[] = []): void {
  const room = Math.max(0, maxWarnings - run.warnings.length);
  run.warnings.push(...warnings.slice(0, room).map((warning) => `${label}: ${warning}`));
}
