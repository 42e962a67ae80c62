import { isImmutableError, KubeError } from '../../kube/errors.js';
import type { Kube } from '../../kube/kube.js';
import { describeRef, type KubeObject, type ObjectRef } from '../../kube/objects.js';
import { checkOrder, inRollOrder } from '../../rollout/plan/order-targets.js';
import { concurrently } from '../../runtime/concurrently.js';
import type { Action, Change, HookPhase } from '../../spec/changes.js';
import { isPermanent, PawlError } from '../../spec/errors.js';
import type { WorkerLimits } from '../../spec/limits.js';
import { removesItself } from '../apply/job-ttl.js';
import { hooksOf, mayReplace } from '../apply/select-hooks.js';
import { byKey, keyOf } from '../identity.js';
import { mayWrite, notOursError, otherReleaseOf } from '../ownership/belongs-to.js';
import { type PruneCandidate, pruneCandidatesOf, withoutAliases } from '../prune/select.js';
import type { InventoryEntry } from '../revision/revision.js';
import { checkLivePresets } from './check-presets.js';
import { type CompareContext, compareMetadata, compareObject, type ObjectComparison } from './compare-object.js';
import { type DesiredObject, desiredObjects, type DesiredRelease, objectOf } from './desired-objects.js';
import { dryRunAfterDeletion, dryRunSuccessor } from './dry-run.js';
import { expectedDryRunErrors } from './expected-errors.js';
import { readLiveObjects } from './live-objects.js';
import { assertKeepsServedVersions } from './served-versions.js';
import { SharedDryRuns } from './shared-dry-runs.js';

interface CompareOptions extends Pick<CompareContext, 'rejected' | 'detail' | 'allowRecreate'> {
  phases: HookPhase[];
  adopt?: boolean;
  /** The revision has succeeded before, so its Jobs have already run. */
  deployed: boolean;
  /** The only namespaces that may be written to. If set, cluster-scoped objects are refused. */
  namespaces?: string[];
  /** What other releases of a stack will have written by then. */
  earlier?: KubeObject[];
  /** Given if several releases are checked together. */
  dryRuns?: SharedDryRuns;
  /** The worker's. Absent in a plan. */
  limits?: WorkerLimits;
  onProgress?(done: number, total: number): void;
}

export interface ReleaseComparison {
  comparisons: ObjectComparison[];
  pruneCandidates: PruneCandidate[];
  hooks: { phase: HookPhase; hook: DesiredObject }[];
  changes: Change[];
  warnings: string[];
}

const maxProblemsShown = 10;
const maxWarnings = 20;

/** Writes nothing. Throws one error that lists everything refused. */
export async function compareRelease(
  kube: Kube,
  desiredRelease: DesiredRelease,
  inventory: InventoryEntry[],
  options: CompareOptions,
): Promise<ReleaseComparison> {
  const desired = await desiredObjects(kube, desiredRelease);
  const hooks: ReleaseComparison['hooks'] = [];
  for (const phase of options.phases)
    for (const hook of await hooksOf(kube, desiredRelease, phase)) hooks.push({ phase, hook });
  const all = [...desired, ...hooks.map(({ hook }) => hook)];
  const keys = new Set(all.map(({ key }) => key));
  const dropped = inventory.filter((entry) => !entry.hook && !keys.has(keyOf(entry)));
  const refs = [...all.map(({ ref }) => ref), ...dropped];
  assertNamespacesAllowed(refs, options.namespaces);

  const entries = byKey(inventory);
  const liveObjects = await readLiveObjects(kube, desiredRelease, refs);
  const { live } = liveObjects;
  const warnings = new Set<string>();
  const problems: PawlError[] = [];
  const toWrite = all.filter((one) => compareMetadata(one, entries.get(one.key), live.get(one.key)) !== 'current');
  const releaseNamespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: desiredRelease.namespace } };
  const { earlier = [], dryRuns = new SharedDryRuns() } = options;
  const pending = toWrite
    .filter((one) => !hooks.some(({ hook }) => hook === one))
    .map((one) => ({ desired: one, entry: entries.get(one.key), live: live.get(one.key) }));
  const context: CompareContext = {
    ...desiredRelease,
    kube,
    policy: desiredRelease.options.rollout,
    objects: desired.map(objectOf),
    rejected: options.rejected,
    detail: options.detail,
    allowRecreate: options.allowRecreate,
    isExpectedError: expectedDryRunErrors(
      [releaseNamespace, ...earlier, ...toWrite.map(objectOf)],
      [...earlier, ...all.map(objectOf)],
    ),
    // It cannot be deleted, so every cluster has it.
    standInNamespace: 'default',
    // The detail of each object comes from the server's answer for that object.
    hasPassed: options.detail ? undefined : await dryRuns.run(kube, pending),
    onWarning: (warning) => warnings.add(warning),
  };
  const collectProblem = async <T>(work: () => Promise<T>): Promise<T | undefined> => {
    try {
      return problems.length > maxProblemsShown ? undefined : await work();
    } catch (error) {
      if (!isPermanent(error)) throw error;
      return void problems.push(error);
    }
  };

  let done = 0;
  const results = await concurrently(desired, (one) =>
    collectProblem(async (): Promise<ObjectComparison> => {
      options.onProgress?.(done++, desired.length);
      const [entry, object] = [entries.get(one.key), live.get(one.key)];
      const isGone = !object || !!object.metadata.deletionTimestamp;
      if (options.deployed && isGone && removesItself(one.object)) return { desired: one, action: 'unchanged' };
      const otherRelease = object && otherReleaseOf(object, desiredRelease);
      if (one.shared && otherRelease) {
        warnings.add(`${describeRef(one.ref)} belongs to ${otherRelease}, and is left as it is`);
        return compareObject(context, { ...one, installOnly: 'ever' }, entry, object);
      }
      if (object && !options.adopt && !mayWrite(desiredRelease, one, entry, object)) {
        throw notOursError(desiredRelease, object);
      }
      // A rollback must be able to undo the version that an upgrade added.
      if (!desiredRelease.rollback && compareMetadata(one, entry, object) !== 'current' && object)
        await assertKeepsServedVersions(kube, one);
      return compareObject(context, one, entry, object);
    }),
  );
  await concurrently(hooks, ({ hook }) =>
    collectProblem(() => {
      const object = live.get(hook.key);
      if (object && !options.adopt && !mayReplace(desiredRelease, object, entries.get(hook.key))) {
        throw notOursError(desiredRelease, object);
      }
      return object ? dryRunAfterDeletion(context, hook, object) : dryRunSuccessor(context, hook);
    }),
  );
  if (problems.length > 0) throw combinedError(problems);

  const comparisons = results as ObjectComparison[];
  const sets = comparisons.flatMap(({ desired, rollout }) => (rollout ? [{ ...desired.ref, ...rollout.extras }] : []));
  // A rollback's policy may name a StatefulSet that came after its revision.
  if (desiredRelease.rollback) inRollOrder(sets);
  else checkOrder(sets);
  // A rollback is the way out of a broken release, so it is left to the gates.
  if (!desiredRelease.rollback) {
    for (const warning of await checkLivePresets(kube, context.policy, comparisons, options.limits))
      warnings.add(warning);
  }
  const desiredUids = desired.map(({ key }) => live.get(key)?.metadata.uid);
  const pruneCandidates = withoutAliases(pruneCandidatesOf(desiredRelease, dropped, liveObjects), desiredUids);
  const changes = [
    ...comparisons.map((one) => changeOf(one.action, one.desired.ref, noteOn(one))),
    ...pruneCandidates.map(({ action, entry, note }) => changeOf(action, entry, note)),
  ];
  return { comparisons, pruneCandidates, hooks, changes, warnings: [...warnings].slice(0, maxWarnings) };
}

/** A prune candidate that could not be read is listed among the changes, but is not one. */
export function changesAnything({ changes, pruneCandidates }: ReleaseComparison): boolean {
  const unreadable = pruneCandidates.filter(({ live }) => !live).length;
  return changes.filter(({ action }) => action !== 'unchanged').length > unreadable;
}

export function changeOf(action: Action, { apiVersion, kind, namespace, name }: ObjectRef, note?: string): Change {
  return { action, apiVersion, kind, namespace, name, note };
}

function noteOn({ adopting, handOverReplicas, changesOwner, remake, recreate }: ObjectComparison): string | undefined {
  if (recreate) return 'deleted and made again';
  if (remake) return 'remade around its pods and claims';
  if (adopting) return 'adopted';
  if (changesOwner) return 'only its owner changes';
  return handOverReplicas ? 'replicas stay as they are, for an autoscaler to set' : undefined;
}

export function assertNamespacesAllowed(refs: ObjectRef[], namespaces: string[] | undefined): void {
  const outside = namespaces && refs.find(({ namespace }) => !namespace || !namespaces.includes(namespace));
  if (!outside) return;
  const where = outside.namespace ? 'is in another' : 'is cluster-scoped';
  const allowed = `this worker may write only to the namespaces ${namespaces.join(', ')}`;
  throw new PawlError('refused', `${allowed}, and ${describeRef(outside)} ${where}`);
}

function combinedError(problems: PawlError[]): PawlError {
  const isBadInput = (problem: PawlError): boolean =>
    problem instanceof KubeError
      ? [400, 413, 422, 500].includes(problem.status) && !isImmutableError(problem)
      : problem.kind === 'input';
  const lines = problems.slice(0, maxProblemsShown).map((one) => one.message);
  const more = problems.length > maxProblemsShown ? ['and more'] : [];
  return new PawlError(problems.some(isBadInput) ? 'input' : 'refused', [...lines.sort(), ...more].join('\n'));
}
