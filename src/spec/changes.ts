import type { ErrorKind } from './errors.js';
import type { Policy } from './policy.js';
import type { ProxyOutcome, Recorded } from './release.js';
import type { Holds, Window } from './windows.js';

const actions = ['created', 'configured', 'unchanged', 'pruned', 'kept'] as const;
export type Action = (typeof actions)[number];
export type Counts = Record<Action, number>;

/** What happens to one object. The plan, the progress view and the result are all made of these. */
export interface Change {
  action: Action;
  apiVersion: string;
  kind: string;
  namespace?: string;
  name: string;
  /** Such as why the object is kept. */
  note?: string;
}

/** A change set, small enough for Temporal's history however large the release is. */
export interface ChangeSummary {
  counts: Counts;
  /** At most 100, without the unchanged, and with what is kept or pruned first. */
  changes: Change[];
}

const maxChangesListed = 100;
const listingOrder: Action[] = ['kept', 'pruned', 'configured', 'created'];

export function summarize(changes: Change[]): ChangeSummary {
  const counts: Counts = { created: 0, configured: 0, unchanged: 0, pruned: 0, kept: 0 };
  for (const { action } of changes) counts[action]++;
  const listed = listingOrder.flatMap((action) => changes.filter((change) => change.action === action));
  return { counts, changes: listed.slice(0, maxChangesListed) };
}

/** Such as `3 created, 1 configured`. */
export function describeCounts(counts: Partial<Counts>): string {
  const parts = actions.filter((action) => counts[action]).map((action) => `${counts[action]} ${action}`);
  return parts.join(', ') || 'no objects';
}

/** The groups in which objects are applied, in order. They are deleted in the reverse order. */
export const stages = ['crds', 'definitions', 'configuration', 'workloads', 'webhooks', 'resources'] as const;
export type Stage = (typeof stages)[number];

export type Operation = 'install' | 'upgrade' | 'rollback' | 'delete';
export type HookPhase = `${'pre' | 'post'}-${Operation}`;

/** A StatefulSet that is deleted and created again around its pods, because an immutable field changes. */
export interface Remake {
  namespace: string;
  name: string;
  uid: string;
  /** By claim template: the size to which its claims grow first. */
  sizes?: Record<string, string>;
  /** The rollout replaces every pod anyway, so nothing waits for a file system to grow while its pod runs. */
  restartsPods?: true;
}

/** The approval and the windows of an earlier policy, which hold the revision that drops or changes them. */
export interface KeptHolds extends Holds {
  /** The windows of each StatefulSet, by name. */
  statefulSets: Record<string, Window[]>;
}

/** Any other object that is deleted and created again, because an immutable field changes. */
export interface Recreate {
  stage: Stage;
  key: string;
  uid: string;
}

/** The result of a revision's dry run: all that a workflow needs in order to apply it. */
export interface ApplyPlan extends ChangeSummary {
  revision: number;
  chart: Recorded['chart'];
  /** False when there is nothing to write, so the release is not locked (guarantee "no change, no write"). */
  isLocked: boolean;
  /** Only the stages that have something to write. */
  stages: { stage: Stage; counts: Counts }[];
  /** So few writes that one activity can make them all. */
  isSmall?: true;
  /** Each is absent when that phase has no hook to run. */
  hooks: { pre?: HookPhase; post?: HookPhase };
  statefulSets: { namespace: string; name: string; installed: boolean }[];
  rollout?: Policy;
  keptHolds?: KeptHolds;
  /** Some other object has a readiness to wait for. */
  awaitsReadiness: boolean;
  /** Running pods depend on something that is to be pruned, so even `wait: false` waits for the workloads first. */
  waitsBeforePrune?: true;
  /** The identities of the Jobs that must finish. */
  unfinishedJobs?: string[];
  remakes?: Remake[];
  recreates?: Recreate[];
  /** The post hooks start early if a new pod waits for them. */
  hooksMayUnblock?: true;
  /** The revision to go back to if this one fails. */
  fallback?: number;
  /** The policy says `onFailure: rollback`, and a failure would leave something to undo. */
  rollsBack?: true;
  /** A rollback to such a revision goes back to nothing, so it is held and judged as an apply is. */
  wasNeverDeployed?: true;
  /** An atomic first install that has taken over nothing, so a failure removes the release. */
  removes?: true;
  /** Whether there is an owner to report to. */
  owned: boolean;
  hasNotes?: true;
  proxy?: ProxyOutcome;
  warnings: string[];
}

/** How far one activity has got with the steps of a small release. */
export interface QuickOutcome {
  applied: Stage[];
  /** How many objects must wait until the release's own admission webhook is up. */
  deferred: number;
  /** Of the stage after those applied. */
  failure?: { kind: ErrorKind; message: string };
  /** Present once the revision has been recorded as deployed. */
  warnings?: string[];
}

/** The result of `applyRelease` and `rollbackRelease`. It has the change summary only after success. */
export interface ReleaseResult extends Partial<ChangeSummary> {
  namespace: string;
  release: string;
  revision: number;
  chart: Recorded['chart'];
  /** False when nothing at all was written. */
  changed: boolean;
  /** How many pods of StatefulSets were stopped. */
  replaced: number;
  /** The pods that `leavePods` has left on an older revision. */
  outdated?: { statefulSet: string; pods: string[] }[];
  /** The revision whose content a rollback has restored, on request or after a failure. */
  rolledBackTo?: number;
  /** An atomic first install failed, and the release has been removed. */
  removed?: true;
  /** The chart has notes. They may quote values, so they stay in the cluster, for the client's `notes` to read. */
  hasNotes?: true;
}

/** The result of `deleteRelease`. What was deleted counts as pruned. */
export interface DeleteResult extends ChangeSummary {
  namespace: string;
  release: string;
}

/** What a delete would do. It lists every object. */
export type DeletionPlan = DeleteResult & Pick<Plan, 'hooks' | 'waitsFor'>;

/** The result of `testRelease`. */
export interface TestResult {
  namespace: string;
  release: string;
  revision: number;
  chart: Recorded['chart'];
  /** How many test hooks were selected. */
  tests: number;
}

/** One field that differs. The values are YAML, with secrets masked, and absent where the field is. */
export interface FieldChange {
  path: string;
  before?: string;
  after?: string;
}

/** What a StatefulSet's policy adds to its rollout. Each is absent when it is empty. */
export interface PlannedExtras {
  /** The StatefulSets that finish first. */
  after?: string[];
  /** In the order in which they would first run, such as `onStart: PUT /v1/sys/unseal`. */
  hooks?: string[];
  /** The pods that `leavePods` would leave on an older revision. */
  leaves?: string[];
}

export interface PlannedTurn {
  /** They stop together. */
  pods: { statefulSet: string; name: string; role?: string; zone?: string }[];
  /** The pod first hands its leadership over. */
  handOver?: true;
}

/** One StatefulSet of a rollout file. `order` has the turns in which its pods stop. */
export type TargetPlan = Plan['rollouts'][number] &
  Pick<Plan, 'changed' | 'order' | 'waitsFor' | 'warnings'> & { fields: FieldChange[] };

/** What a rollout file would do, in roll order. */
export interface RolloutPlan {
  rollout: string;
  changed: boolean;
  targets: TargetPlan[];
}

/** What an apply would do. It is made in the client and never reaches Temporal. */
export interface Plan {
  /** For a stage that awaits approval: the release's step in the stack, such as `production/eu: api`. */
  label?: string;
  namespace: string;
  release: string;
  revision: number;
  chart: Recorded['chart'];
  /** Whether the apply would write anything. */
  changed: boolean;
  counts: Counts;
  /**
   * `stops` names the pods of a workload that would be pruned or recreated. They stop together. `costs` says what else
   * the change involves, such as a volume that grows. `liveVersion` is the resourceVersion of a Secret that changes, whose
   * masked fields would not show that it has been written since.
   */
  changes: (Change & { fields: FieldChange[]; stops?: string[]; costs?: string[]; liveVersion?: string })[];
  /** In the order in which they would run. */
  hooks: { phase: HookPhase; kind: string; name: string }[];
  /** In roll order. `restarts` has the pods in the order in which they would stop, and `starts` the added pods. */
  rollouts: ({
    statefulSet: string;
    restarts: string[];
    starts?: string[];
    gates: string[];
    /** `order` puts it under `OnDelete`, where an evicted pod returns on the new revision. */
    onDelete?: true;
  } & PlannedExtras)[];
  /** With roles, zones or batches: the order across all StatefulSets, if no leader moves by itself. */
  order?: PlannedTurn[];
  /** In words: the approval, the windows and the `prometheus` gates that hold the release as a whole. */
  waitsFor?: string[];
  warnings: string[];
}
