import { digest } from '../../kube/json.js';
import type { Plan } from '../../spec/changes.js';

/**
 * Equal IDs mean that an approver would see the same changes. `content` is a digest of the manifests. It stands in for
 * each field's new value, in which an admission webhook may put something else at every dry run.
 */
export function planId({ namespace, release, changes, hooks, rollouts }: Plan, content?: string): string {
  const stable = changes.map((change) => ({
    ...change,
    fields: change.fields.map(({ path, before, after }) => [path, before, content ? undefined : after]),
  }));
  // The order of restarts follows the leader, which may move at any time.
  const pods = rollouts.map((rollout) => ({ ...rollout, restarts: rollout.restarts.toSorted() }));
  return digest([namespace, release, content, stable, hooks, pods]).slice(0, 12);
}

/** Beyond this many objects, a basis is one digest of them all, so that it stays small in a workflow's history. */
const maxBasisObjects = 200;

/**
 * What a plan overwrites or deletes, as a digest for each object. Unlike `planId`, it leaves out what is only added, which
 * the releases that this one needs may have done by its turn.
 */
export function planBasis(plan: Plan): string {
  const parts = overwritesOf(plan);
  return parts.length > maxBasisObjects ? digest(parts) : parts.join(' ');
}

/** Whether the plan overwrites and deletes nothing but what the plan with this basis did. */
export function isWithinBasis(plan: Plan, basis: string): boolean {
  const [parts, shown] = [overwritesOf(plan), new Set(basis.split(' '))];
  return basis === digest(parts) || parts.every((part) => shown.has(part));
}

function overwritesOf({ revision, changes }: Plan): string[] {
  const objects = changes.flatMap(({ action, apiVersion, kind, namespace, name, fields, liveVersion }) => {
    const lost = fields.flatMap(({ path, before }) => (before === undefined ? [] : [[path, before]]));
    if (action !== 'pruned' && lost.length === 0) return [];
    return [digest([action, apiVersion, kind, namespace, name, lost, liveVersion]).slice(0, 10)];
  });
  return [`revision-${revision}`, ...objects.sort()];
}
