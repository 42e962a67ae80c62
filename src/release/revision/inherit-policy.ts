import { isDeepStrictEqual } from 'node:util';
import type { Kube } from '../../kube/kube.js';
import {
  describeRef,
  type KubeObject,
  refOf,
  releaseOf,
  type ReleaseRef,
  type StatefulSet,
} from '../../kube/objects.js';
import { checkOverrides } from '../../rollout/plan/check-coverage.js';
import { checkPresetsApply } from '../../rollout/plan/check-presets.js';
import type { HeldRules } from '../../rollout/plan/edit.js';
import { isPermanent, PawlError } from '../../spec/errors.js';
import type { WorkerLimits } from '../../spec/limits.js';
import type { Policy, Rules } from '../../spec/policy.js';
import { definesHealth, overlay, rulesByName, storedPolicy, withoutKeys } from '../../spec/policy-layers.js';
import { podGatesOf } from '../../spec/query-gates.js';
import type { Holds } from '../../spec/windows.js';
import { needsNoWait, stageOf } from '../apply/order.js';
import { isStatefulSet, keyOf } from '../identity.js';
import { wasWrittenBy } from '../ownership/belongs-to.js';
import { hasKeepPolicy } from '../prune/keep.js';
import { loadRender } from '../store/content.js';
import { listRevisions, loadRevision } from '../store/heads.js';
import { assertSignedIfRequired } from '../store/signature.js';
import {
  holdsOfWorkloads,
  loadSinceDeployed,
  policyWithHolds,
  sinceDeployed,
  withHoldsOfRelease,
} from './kept-holds.js';
import type { Render, Revision, RevisionHead } from './revision.js';

const statefulSetsIn = ({ objects }: Render): KubeObject[] => objects.filter(isStatefulSet);
const namesIn = (render: Render): string[] => statefulSetsIn(render).map(({ metadata }) => metadata.name);

/** `fromVersion` and `toVersion` describe one pair of images. With another pair they could allow an unsafe upgrade. */
const withoutVersions = (policy: Policy | undefined): Policy | undefined =>
  withoutKeys(policy, 'fromVersion', 'toVersion');

/** Refuses a policy with a part that applies to none of the chart's StatefulSets, and lists what the chart has. */
export function checkPolicyFits(policy: Policy | undefined, render: Render): void {
  const workloads = render.objects.filter((object) => stageOf(object) === 'workloads');
  const active = render.objects.filter((object) => !needsNoWait(object));
  const shown = active.length > 0 ? [...new Set([...workloads, ...active])] : render.objects;
  const chartObjects = shown.map(({ kind, metadata }) => `${kind} ${metadata.name}`);
  // A `prometheus` gate judges the release as a whole, so it needs no StatefulSet.
  checkOverrides(policy?.gates ? { ...policy, gates: podGatesOf(policy) } : policy, namesIn(render), chartObjects);
  if (policy) checkPresetsApply(policy, statefulSetsIn(render));
}

/** The latest revision's policy, which must still fit the chart. */
export async function inheritPolicy(
  kube: Kube,
  heads: RevisionHead[],
  latest: Revision,
  render: Render,
): Promise<Policy | undefined> {
  let policy = storedPolicy(latest.options.rollout);
  // An abort is how an approver says no, so a hold that such a revision dropped comes back.
  if (latest.state === 'aborted' || latest.state === 'pending')
    policy = policyWithHolds(await loadSinceDeployed(kube, heads, latest), policy, render);
  try {
    checkPolicyFits(policy, render);
  } catch (error) {
    if (!(error instanceof PawlError)) throw error;
    throw new PawlError(
      error.kind,
      `${error.message.split('\n')[0]}\n  This policy is kept from revision ${latest.revision}. ` +
        'Replace it with --rollout or --preset, or drop it with --reset-rollout.',
    );
  }
  const general = withoutVersions(policy);
  if (isDeepStrictEqual(general, policy)) return policy;
  return isDeepStrictEqual(imagesIn(render), imagesIn(await loadRender(kube, latest))) ? policy : general;
}

function imagesIn(render: Render): (string | undefined)[] {
  const sets = statefulSetsIn(render) as Partial<StatefulSet>[];
  return sets.flatMap(({ spec }) => spec?.template?.spec?.containers ?? []).map(({ image }) => image);
}

/**
 * The policy for a rollback that is given none: the latest revision's. A StatefulSet for which that has no preset or
 * gates, such as one that has since been renamed, gets those that it had in the target revision.
 */
export function rollbackPolicy(latest: Policy | undefined, target: Revision, render: Render): Policy | undefined {
  const [current, earlier] = [storedPolicy(latest), storedPolicy(target.options.rollout)];
  if (!current) return earlier;
  const restored = namesIn(render)
    .filter((name) => !definesHealth(rulesByName(current, name)) && definesHealth(rulesByName(earlier, name)))
    .map((name) => [name, overlay(rulesByName(earlier, name), rulesByName(current, name))] as const);
  if (restored.length === 0) return current;
  return { ...current, statefulSets: { ...current.statefulSets, ...Object.fromEntries(restored) } };
}

/**
 * The policy for a rollout of one StatefulSet outside its release's own workflow. A given policy with a preset or gates
 * replaces the release's. Any other is merged over it, so that a timeout or an approval never turns the gates off.
 */
export async function policyForStatefulSet(
  kube: Kube,
  live: StatefulSet,
  given: Policy | undefined,
  limits: WorkerLimits = {},
): Promise<Policy | undefined> {
  const { name } = live.metadata;
  const ref = releaseOf(live);
  const rules = rulesByName(given, name);
  if (!ref || definesHealth(rules)) return given;
  try {
    const revision = await revisionWith(kube, ref, live);
    if (revision) assertSignedIfRequired(limits, revision);
    const stored = revision?.options.rollout;
    return stored ? overlay(rulesByName(withoutVersions(storedPolicy(stored)), name), rules) : given;
  } catch (error) {
    if (!isPermanent(error)) throw error;
    throw new PawlError(
      'refused',
      `${describeRef(refOf(live))} belongs to release ${ref.namespace}/${ref.release}, whose policy cannot be read: ` +
        `${error.message}\n  Nothing was changed. To continue without that policy, give --preset, ` +
        'or --rollout with gates (`gates: []` waits only for readiness).',
    );
  }
}

/** Adds the approval and the windows of the StatefulSet's release to the rules of such a rollout. */
export async function addHoldsOfRelease(kube: Kube, live: StatefulSet, rules: Rules): Promise<HeldRules> {
  const ref = releaseOf(live);
  if (!ref) return { rules, warnings: [] };
  let past: Revision[];
  try {
    past = await Promise.all(sinceDeployed(await listRevisions(kube, ref)).map((head) => loadRevision(kube, head)));
  } catch (error) {
    if (!isPermanent(error)) throw error;
    // The command has its own gates, which are the way past a policy that cannot be read.
    const cause = `the policy of its release ${ref.namespace}/${ref.release} cannot be read: ${error.message}`;
    return {
      rules,
      warnings: [`${describeRef(refOf(live))}: no approval or window of its release is obeyed, since ${cause}`],
    };
  }
  const isOwned = past.at(-1)?.inventory.some((entry) => keyOf(entry) === keyOf(refOf(live)));
  return { rules: isOwned ? withHoldsOfRelease(past, live.metadata.name, rules) : rules, warnings: [] };
}

/** The approval and the windows that hold a fleet's change to a Deployment or a DaemonSet of the release. */
export async function holdsOfRelease(kube: Kube, ref: ReleaseRef): Promise<Holds | undefined> {
  return holdsOfWorkloads(await loadSinceDeployed(kube, await listRevisions(kube, ref)));
}

/** The revision whose policy covers the StatefulSet. Undefined if the release does not own it, or no longer does. */
async function revisionWith(kube: Kube, release: ReleaseRef, live: StatefulSet): Promise<Revision | undefined> {
  const heads = await listRevisions(kube, release);
  const head = heads.at(-1);
  if (!head) {
    if (!wasWrittenBy(release, live) || hasKeepPolicy(live)) return undefined;
    throw new PawlError('refused', 'the release has no stored revision');
  }
  const latest = await loadRevision(kube, head);
  if (!latest.inventory.some((entry) => keyOf(entry) === keyOf(refOf(live)))) return undefined;
  // A failed revision may have dropped the StatefulSet, which then still runs as it was deployed.
  const deployed = heads.findLast(({ state }) => state === 'deployed');
  if (!deployed || deployed === head) return latest;
  return namesIn(await loadRender(kube, latest)).includes(live.metadata.name) ? latest : loadRevision(kube, deployed);
}
