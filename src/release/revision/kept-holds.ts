// A policy's `requireApproval` and `windows` are its holds. A new policy lifts them only by being deployed, so the
// revision that brings it still waits for them, and so does whatever follows if that revision is aborted or fails.
import { isDeepStrictEqual } from 'node:util';
import { KubeError } from '../../kube/errors.js';
import { digest } from '../../kube/json.js';
import type { Kube } from '../../kube/kube.js';
import { nextWindow } from '../../runtime/windows.js';
import type { KeptHolds } from '../../spec/changes.js';
import { hasKind, isPermanent, PawlError } from '../../spec/errors.js';
import type { Policy, Rules } from '../../spec/policy.js';
import { requiresApproval, rulesByName, storedPolicy } from '../../spec/policy-layers.js';
import type { Holds, Window } from '../../spec/windows.js';
import { isStatefulSet } from '../identity.js';
import { loadListedRevision } from '../store/heads.js';
import { wasDeployed } from './history.js';
import type { Render, Revision, RevisionHead } from './revision.js';

export type PastRevision = Pick<Revision, 'state' | 'options'>;
type Layer = (policy: Policy | undefined) => Rules | undefined;

const topLevel: Layer = (policy) => policy;
const namesIn = ({ objects }: Render): string[] => objects.filter(isStatefulSet).map(({ metadata }) => metadata.name);

/** The deployed revision and those after it. A hold only ever delays a write, so an unsigned revision counts too. */
export function sinceDeployed(heads: RevisionHead[]): RevisionHead[] {
  return heads.slice(Math.max(heads.findLastIndex(wasDeployed), 0));
}

export async function loadSinceDeployed(kube: Kube, heads: RevisionHead[], loaded?: Revision): Promise<Revision[]> {
  const load = async (head: RevisionHead): Promise<Revision[]> => {
    try {
      return [head.revision === loaded?.revision ? loaded : await loadListedRevision(kube, head)];
    } catch (error) {
      // A damaged revision must not block the apply that replaces it.
      if (error instanceof KubeError || !isPermanent(error)) throw error;
      return [];
    }
  };
  return (await Promise.all(sinceDeployed(heads).map(load))).flat();
}

/** What a revision with this policy must wait for besides its own holds. Undefined if there is nothing. */
export function keptHolds(past: PastRevision[], policy: Policy | undefined, render: Render): KeptHolds | undefined {
  const requireApproval = !requiresApproval(policy) && past.some(({ options }) => requiresApproval(options.rollout));
  const windows = keptWindows(past, topLevel, policy?.windows);
  const ofSets = namesIn(render).flatMap((name) => {
    const kept = keptWindows(past, (one) => rulesByName(one, name), rulesByName(policy, name).windows);
    return kept ? [[name, kept] as const] : [];
  });
  if (!requireApproval && !windows && ofSets.length === 0) return undefined;
  return { requireApproval: requireApproval || undefined, windows, statefulSets: Object.fromEntries(ofSets) };
}

/** A command that rolls one of the release's StatefulSets may add holds, and never lifts one. */
export function withHoldsOfRelease(past: PastRevision[], name: string, rules: Rules): Rules {
  const layer: Layer = (policy) => rulesByName(policy, name);
  const requireApproval = approvalInForce(past, layer);
  const kept = keptWindows(past, layer, rules.windows);
  return { ...rules, ...(requireApproval && { requireApproval }), ...(kept && { keptWindows: kept }) };
}

/** What holds a change to one of the release's other workloads. Undefined if nothing does. */
export function holdsOfWorkloads(past: PastRevision[]): Holds | undefined {
  return holdsIn(past, topLevel);
}

/** A deletion stops every StatefulSet, so the holds of any one count. */
export function holdsOfDeletion(past: PastRevision[]): Holds | undefined {
  return holdsIn(past, (policy) => ({
    requireApproval: requiresApproval(policy),
    windows: policy?.windows ?? Object.values(policy?.statefulSets ?? {}).find(({ windows }) => windows)?.windows,
  }));
}

function holdsIn(past: PastRevision[], layer: Layer): Holds | undefined {
  const requireApproval = approvalInForce(past, layer) || undefined;
  const windows = windowsInForce(past, layer, undefined);
  return requireApproval || windows ? { requireApproval, windows } : undefined;
}

/** For a command that must lift no hold, such as a rollback. No window holds that, so it may not replace one. */
export function policyWithHolds(past: PastRevision[], policy: Policy | undefined, render: Render): Policy | undefined {
  const deployed = past[0]?.state === 'deployed' ? past[0].options.rollout : undefined;
  const withHolds = (layer: Layer): Rules => {
    const requireApproval = approvalInForce(past, layer);
    const { windows: own, ...rules } = layer(policy) ?? {};
    // A StatefulSet's own windows would replace the release's.
    const windows = deployed?.windows ? layer(deployed)?.windows : windowsInForce(past, layer, own);
    return { ...rules, ...(requireApproval && { requireApproval }), ...(windows && { windows }) };
  };
  const overrides = namesIn(render).map((name) => [name, withHolds((one) => one?.statefulSets?.[name])] as const);
  const statefulSets = { ...policy?.statefulSets, ...Object.fromEntries(overrides) };
  return storedPolicy({ ...withHolds(topLevel), statefulSets });
}

/** Whether `policy` has every list of windows that `given` has, in the same place. */
export function hasWindowsOf(given: Policy | undefined, policy: Policy | undefined): boolean {
  const ofSets = Object.keys(given?.statefulSets ?? {}).map(
    (name): Layer =>
      (one) =>
        rulesByName(one, name),
  );
  return [topLevel, ...ofSets].every(
    (layer) => !layer(given)?.windows || isDeepStrictEqual(layer(given)?.windows, layer(policy)?.windows),
  );
}

function approvalInForce(past: PastRevision[], layer: Layer): boolean {
  return past.some(({ options }) => layer(options.rollout)?.requireApproval);
}

/** Windows that were never deployed may be a mistake, so others can replace them. Leaving them out does not. */
function windowsInForce(past: PastRevision[], layer: Layer, own: Window[] | undefined): Window[] | undefined {
  const all = past.map(({ options }) => layer(options.rollout)?.windows);
  return (past[0]?.state === 'deployed' ? all[0] : undefined) ?? own ?? all.findLast(Boolean);
}

function keptWindows(past: PastRevision[], layer: Layer, own: Window[] | undefined): Window[] | undefined {
  const kept = windowsInForce(past, layer, own);
  if (!kept || (own && digest(kept) === digest(own))) return undefined;
  try {
    if (own) nextWindow([kept, own], Date.now());
  } catch (error) {
    if (!hasKind(error, 'input')) throw error;
    throw new PawlError(
      'input',
      "policy: windows: these are never open together with the release's, which hold until others are deployed\n" +
        "  Add the release's windows, from `pawl get policy`, to the list. A later apply can then drop them.",
    );
  }
  return kept;
}
