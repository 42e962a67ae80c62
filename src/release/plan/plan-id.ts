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

/**
 * A digest of what a plan overwrites or deletes. Unlike `planId`, it stays the same between a stage's plan and the
 * release's turn, whatever the releases that it needs have created by then.
 */
export function planBasis({ revision, changes }: Plan): string {
  // Several releases may bring the same CRD, and only the first creates it.
  const own = changes.filter(({ action, kind }) => action !== 'created' || kind !== 'CustomResourceDefinition');
  const touched = own.map(({ action, apiVersion, kind, namespace, name, fields }) => [
    [action, apiVersion, kind, namespace, name],
    fields.flatMap(({ path, before }) => (before === undefined ? [] : [[path, before]])),
  ]);
  return digest([revision, touched.map((one) => digest(one)).sort()]).slice(0, 12);
}
