import { isDeepStrictEqual } from 'node:util';
import type { Kube } from '../../kube/kube.js';
import type { KubeObject, StatefulSet } from '../../kube/objects.js';
import { inRollOrder } from '../../rollout/plan/order-targets.js';
import { type Plan, summarize } from '../../spec/changes.js';
import { phasesOf } from '../apply/select-hooks.js';
import { keyOf, renderedKeyOf } from '../identity.js';
import { helmInventory, readHelmRelease } from '../ownership/helm-release.js';
import { readOwner } from '../ownership/owner.js';
import { findConfigChanges } from '../pod-config/config-changes.js';
import { podConfigBefore } from '../pod-config/rejected-pods.js';
import { configStampsOf } from '../pod-config/stamps.js';
import { findPodsUsing, servesPods } from '../prune/find-in-use.js';
import { objectsToDelete } from '../prune/select.js';
import type { Draft } from '../revision/draft.js';
import { wasDeployed } from '../revision/history.js';
import { keptHolds, loadSinceDeployed } from '../revision/kept-holds.js';
import { listRevisions, loadListedRevision, loadRender } from '../store/index.js';
import type { ObjectComparison } from './compare-object.js';
import { changesAnything, compareRelease } from './compare-release.js';
import { foldStringData } from './desired-objects.js';
import { diffFields, secretHider, withoutDropped } from './diff.js';
import { describeHolds } from './holds.js';
import { withOrder } from './plan-order.js';
import { postHookWarnings } from './post-hooks.js';
import type { SharedDryRuns } from './shared-dry-runs.js';

/** Makes the same comparison as an apply, and writes nothing. */
export async function planRelease(
  kube: Kube,
  draft: Draft,
  options: {
    adopt?: boolean;
    hooks?: boolean;
    allowRecreate?: boolean;
    wait?: boolean;
    atomic?: boolean;
    earlier?: KubeObject[];
    adoptHelm?: boolean;
    rollbackTo?: number;
    /** Leaves out the changed fields, which take a read of each object. */
    brief?: boolean;
    dryRuns?: SharedDryRuns;
  },
): Promise<Plan> {
  const { namespace, release, revision, render } = draft;
  // A revision that waits for approval is stored already.
  const heads = (draft.heads ?? (await listRevisions(kube, draft))).filter(
    (head) => draft.unchanged || head.revision < revision,
  );
  const head = heads.at(-1);
  const latest = head && (await loadListedRevision(kube, head));
  const helm = !latest && (options.adopt || options.adoptHelm) ? await readHelmRelease(kube, draft) : undefined;
  const inventory = latest?.inventory ?? (helm ? await helmInventory(kube, draft, helm) : []);
  const owner = draft.options.owner && (await readOwner(kube, namespace, draft.options.owner));
  const { rollbackTo } = options;
  const rollback = rollbackTo !== undefined || (draft.unchanged && !!latest?.marks.rollback);
  const operation = rollbackTo !== undefined ? 'rollback' : draft.upgrade ? 'upgrade' : 'install';
  const phases = phasesOf(!draft.unchanged, { ...options, operation });
  const isUndoing = heads.some((one) => one.revision === rollbackTo && wasDeployed(one));
  const past = draft.unchanged || isUndoing ? [] : await loadSinceDeployed(kube, heads, latest);
  const holds = keptHolds(past, draft.options.rollout, render);
  const config = draft.unchanged
    ? undefined
    : await findConfigChanges(kube, { ...draft, rollback }, heads, helm?.render);
  const configStamps = config?.stamps ?? (latest && configStampsOf(latest));
  const found = await compareRelease(kube, { ...draft, owner, rollback, configStamps }, inventory, {
    phases,
    rejected: draft.unchanged ? [] : (await podConfigBefore(kube, { ...draft, heads }, rollbackTo)).rejected,
    adopt: options.adopt,
    allowRecreate: options.allowRecreate,
    earlier: options.earlier,
    deployed: draft.unchanged,
    detail: !options.brief,
    dryRuns: options.dryRuns,
  });

  const earlier = latest ? await loadRender(kube, latest) : helm?.render;
  const liveObjects = found.comparisons.flatMap(({ before }) => before ?? []);
  const hide = secretHider([...render.objects, ...render.hooks, ...(earlier?.objects ?? []), ...liveObjects]);
  const earlierByKey = new Map(earlier?.objects.map((one) => [renderedKeyOf(one, namespace), foldStringData(one)]));
  const predicted = new Map<string, ObjectComparison>();
  for (const one of found.comparisons) {
    predicted.set(one.desired.key, afterAdoption(one, earlierByKey.get(renderedKeyOf(one.desired.object, namespace))));
  }
  const recreated = found.comparisons.flatMap(({ recreate, live }) => (recreate ? [live!] : []));
  const stops = await findPodsUsing(kube, [...objectsToDelete(found.pruneCandidates), ...recreated].filter(servesPods));
  const plan: Plan = {
    namespace,
    release,
    revision,
    chart: render.chart,
    changed: !draft.unchanged || changesAnything(found),
    counts: summarize(found.changes).counts,
    changes: found.changes
      .filter(({ action }) => action !== 'unchanged')
      .map((change) => {
        const key = keyOf(change);
        const { before, after, remake, recreate } = predicted.get(key) ?? {};
        const costs = [...(remake?.costs ?? []), recreate, config?.restarts.get(key)].filter(
          (cost) => cost !== undefined,
        );
        const fields = after ? diffFields(before, after, hide) : [];
        const liveVersion = change.kind === 'Secret' && fields.length > 0 && before?.metadata.resourceVersion;
        return {
          ...change,
          fields,
          stops: stops.get(key),
          ...(costs.length > 0 && { costs }),
          ...(liveVersion && { liveVersion }),
        };
      }),
    hooks: found.hooks.map(({ phase, hook: { ref } }) => ({ phase, kind: ref.kind, name: ref.name })),
    rollouts: inPlanOrder([...predicted.values()], rollback).flatMap(({ desired, rollout, action }) => {
      if (!rollout || action === 'unchanged') return [];
      const { namespace, name } = desired.ref;
      const { restarts, starts, gates, extras } = rollout;
      return [
        { statefulSet: `${namespace}/${name}`, restarts, gates, ...(starts.length > 0 && { starts }), ...extras },
      ];
    }),
    waitsFor: describeHolds(draft.options.rollout, isUndoing, holds),
    warnings: [...draft.warnings, ...found.warnings, ...(config?.warnings ?? []), ...postHookWarnings(found, options)],
  };
  return withOrder(kube, plan, [...predicted.values()], { policy: draft.options.rollout, isRollback: rollback });
}

function inPlanOrder(comparisons: ObjectComparison[], isRollback: boolean): ObjectComparison[] {
  const sets = comparisons.flatMap((one) => (one.rollout ? [{ ...one.desired.ref, ...one.rollout.extras, one }] : []));
  return inRollOrder(sets, isRollback).map(({ set }) => set.one);
}

/** A dry run cannot transfer field ownership, so this computes the fields that an adoption removes. */
function afterAdoption(comparison: ObjectComparison, earlier: KubeObject | undefined): ObjectComparison {
  const { adopting, before, rollout, desired, handOverReplicas } = comparison;
  if (!adopting || !before || !comparison.after) return comparison;
  const later = handOverReplicas
    ? { ...desired.object, spec: { ...(desired.object.spec as object), replicas: 1 } }
    : desired.object;
  const after = withoutDropped(comparison.after, earlier ?? lastApplied(before), later);
  if (!rollout?.live || isDeepStrictEqual((after as StatefulSet).spec.template, rollout.live.spec.template))
    return { ...comparison, after };
  const { replicas = 1, ordinals } = rollout.live.spec;
  const start = ordinals?.start ?? 0;
  const restarts = Array.from({ length: replicas }, (_, index) => `${before.metadata.name}-${start + index}`);
  if (rollout.leavesPods)
    return { ...comparison, after, rollout: { ...rollout, extras: { ...rollout.extras, leaves: restarts } } };
  return { ...comparison, after, rollout: { ...rollout, restarts: restarts.reverse() } };
}

function lastApplied({ metadata }: KubeObject): unknown {
  try {
    return JSON.parse(metadata.annotations?.['kubectl.kubernetes.io/last-applied-configuration'] ?? '');
  } catch {
    return undefined;
  }
}
