// Stand-ins for the activities. They read and write what is in a history, and so use the released field names.
import { ApplicationFailure } from '@temporalio/common';
import type { Activities } from '../../src/activities/index.js';
import type { ErrorKind } from '../../src/spec/errors.js';
import type { LeaseControls } from '../../src/spec/lease.js';
import type { Policy } from '../../src/spec/policy.js';
import { rulesByName } from '../../src/spec/policy-layers.js';
import type { RollInput } from '../../src/spec/rollout.js';
import type { RollStep } from '../../src/spec/step.js';

export type StandIn = (
  input: any,
  scenario: { id: string; lease: LeaseControls; syncLease(input: any): LeaseControls },
) => unknown;
export type StandIns = Partial<Record<keyof Activities, StandIn>>;

/** Gives each call the next answer, and repeats the last. An answer that is a function is called. */
export function inTurn(...answers: unknown[]): StandIn {
  return (...args) => {
    const answer = answers.length > 1 ? answers.shift() : answers[0];
    return typeof answer === 'function' ? answer(...args) : answer;
  };
}

/** An activity that runs until it is cancelled. */
export const forever = (): Promise<never> => new Promise(() => undefined);

/** An activity that runs until the test calls `finish`. */
export function blocked<T = void>(): (() => Promise<T>) & { finish(result: T): void } {
  let finish!: (result: T) => void;
  const result = new Promise<T>((resolve) => (finish = resolve));
  return Object.assign(() => result, { finish });
}

export function failing(message: string, kind: ErrorKind = 'failed'): StandIn {
  return () => Promise.reject(ApplicationFailure.nonRetryable(message, kind));
}

/** An activity that reads `found` in the Lease before its write. */
export function stoppedBy(found: LeaseControls): StandIn {
  return (_, { lease }) => {
    Object.assign(lease, found);
    throw ApplicationFailure.nonRetryable('stopped', 'stopped-by-lease', found);
  };
}

/** Five results with this in them pass the 4 MiB of history at which the server suggests continuing as new. */
export const padding = 'x'.repeat(900_000);

export const step = {
  begin: { kind: 'begin', target: 0 },
  done: { kind: 'done' },
  approve: { kind: 'approve', target: 0, question: 'to stop db-0, after 1 replaced' },
  stop: (pod: string) => ({ kind: 'stop', target: 0, pod, uid: pod, because: 'healthy', by: { partition: 0 } }),
  hook: (hook: 'beforePod' | 'afterPod', pod: string) => ({ kind: 'hook', target: 0, hook, pod, uid: pod }),
  fail: (reason: string, interfered?: boolean) => ({ kind: 'fail', target: 0, reason, interfered }),
} satisfies Record<string, RollStep | ((...args: never[]) => RollStep)>;

/** An `awaitStep` that answers with these steps in turn. */
export function steps(...script: unknown[]): StandIn {
  const next = inTurn(...script);
  return async (...args) => ({ step: await next(...args), at: Date.now(), pods: [], progress: [] });
}

export function rollInput(rollout?: Policy, names = ['db']): RollInput {
  const targets = names.map((statefulSet) => ({ namespace: 'shop', statefulSet }));
  return { targets, change: { images: { db: 'db:2' } }, rollout };
}

export function rollPlan({ input, holder }: { input: RollInput; holder: unknown }) {
  const targets = input.targets.map(({ namespace, statefulSet: name }) => ({
    ...{ namespace, name, label: `${namespace}/${name}`, rules: rulesByName(input.rollout, name), gates: [] },
    ...{ changes: true, revision: 'old', installed: false, owed: [] as string[] },
  }));
  return { holder, targets, direction: 'forward', together: false, allAtOnce: false, wait: true, hooksInLock: true };
}

export const release = { namespace: 'shop', release: 'orders' };
export const applyInput = { ...release, chart: 'repo/orders' };

const counts = { created: 0, configured: 1, unchanged: 0, pruned: 0, kept: 0 };
export const stages = (...names: string[]) => names.map((stage) => ({ stage, counts }));
export const statefulSets = [{ namespace: 'shop', name: 'db', installed: false }];

/** A check that finds an upgrade from revision 1 to 2 with one workload to write, unless `fields` say otherwise. */
export function applyPlan(fields: object = {}): StandIn {
  return () => ({
    ...{ revision: 2, fallback: 1, chart: { name: 'orders', version: '1.0.0' }, claimed: true, owned: false },
    ...{ counts, changes: [], stages: stages('workloads'), hooks: {}, statefulSets: [], awaitsReadiness: false },
    ...{ warnings: [], ...fields },
  });
}

const nothing = () => undefined;
const noWarnings = () => [];

/** With these, every workflow succeeds. */
export const defaultStandIns: StandIns = {
  releaseLeases: noWarnings,
  cancelOrphan: () => false,
  recordAudit: nothing,
  findNextWindow: nothing,

  findInterruptedRestart: nothing,
  planRollout: rollPlan,
  lockTargets: nothing,
  awaitStep: steps(step.done),
  writeTemplate: nothing,
  stopPod: () => true,
  stopBatch: ({ step }) => step.with.length + 1,
  handOver: () => ({ asked: true }),
  runPodHooks: nothing,
  closePartition: nothing,
  runPodHook: nothing,
  runStartHook: nothing,
  runRolloutHook: nothing,
  undrainPods: nothing,
  recordApproval: nothing,
  finishTargets: nothing,
  haltTargets: nothing,

  prepareApply: applyPlan(),
  prepareRollback: applyPlan({ revision: 3, from: 1 }),
  recheckRevision: applyPlan(),
  reviewRevision: () => ({ id: 'plan1' }),
  awaitGates: nothing,
  applyStage: () => 0,
  applyAtOnce: ({ stages, finish }) => ({ applied: stages, deferred: 0, warnings: finish && [], isRecorded: true }),
  growClaims: () => 0,
  remakeStatefulSet: nothing,
  recreateObject: nothing,
  awaitFileSystems: noWarnings,
  awaitHeldPod: forever,
  runHooks: () => 1,
  awaitReadiness: () => ({ count: 1 }),
  finishRelease: noWarnings,
  abandonRelease: noWarnings,
  beginDeletion: applyPlan(),
  removeObjects: nothing,
  forgetRelease: nothing,
  beginTests: () => ({ ...release, revision: 2, tests: 1, warnings: [] }),
  runTests: nothing,
  endTests: nothing,
  beginRepair: applyPlan(),
  endRepair: noWarnings,

  checkStack: nothing,
  takeStackLeases: () => [],
  planStage: () => ({ id: 'plan', changes: [{ label: 'api', summary: 'api 2.0.0: 1 configured' }] }),
  soakStage: () => ({ kind: 'passed' }),
  recordSoak: nothing,
  deleteSealed: noWarnings,

  findWorkloads: () => ({ settled: [], candidates: [] }),
  upgradeWorkloads: ({ candidates }) => ({
    outcomes: candidates.map((candidate: object) => ({ ...candidate, outcome: 'upgraded' })),
    notStarted: [],
  }),
  surveyWorkloads: ({ candidates }) => ({ outcomes: [], notStarted: candidates }),
  // The scenario's ID as the cluster's puts it in the ID of each child, by which its activities find their stand-ins.
  changeForStatefulSet: ({ fleet }, { id }) => ({ cluster: id, change: { images: { agent: fleet.image } } }),
  watchInjection: forever,
  verifyStatefulSet: ({ candidate }) => ({ ...candidate, outcome: 'upgraded' }),
};
