import { digest } from '../../kube/json.js';
import type { Kube } from '../../kube/kube.js';
import { describeRef, type KubeObject, refOf } from '../../kube/objects.js';
import { rulesFor } from '../../rollout/plan/resolve-policy.js';
import { hasKind } from '../../spec/errors.js';
import { installOnlyFor } from '../apply/install-only.js';
import { isStatefulSet, keyOf } from '../identity.js';
import { foldStringData } from '../plan/desired-objects.js';
import { wasDeployed } from '../revision/history.js';
import type { ReleaseOptions, Render, RevisionHead, RevisionRef } from '../revision/revision.js';
import { loadListedRevision, loadRender } from '../store/index.js';
import { configIn, configUsedBy, type Workload, workloadsIn } from './references.js';
import { type ConfigStamps, configStampsOf } from './stamps.js';

interface NextRevision extends Omit<RevisionRef, 'release'> {
  render: Render;
  options: ReleaseOptions;
  rollback?: boolean;
}

export interface EarlierRevision {
  /** Undefined if it cannot be read. */
  render?: Render;
  stamps: ConfigStamps;
}

export interface ConfigChanges {
  stamps: ConfigStamps;
  /** By workload key: why its pods restart. */
  restarts: Map<string, string>;
  warnings: string[];
}

const maxWarnings = 10;

/** `heads` are the revisions before the next. `adopted` stands in for a Helm release that has not been imported yet. */
export async function findConfigChanges(
  kube: Kube,
  next: NextRevision,
  heads: RevisionHead[],
  adopted?: Render,
): Promise<ConfigChanges> {
  const hasWorkloads = workloadsIn(next.render, next.namespace).length > 0;
  return configChanges(next, hasWorkloads ? await revisionsSinceDeployed(kube, heads, adopted) : []);
}

/** The deployed revision, and then the unfinished ones since, newest first. */
async function revisionsSinceDeployed(kube: Kube, heads: RevisionHead[], adopted?: Render): Promise<EarlierRevision[]> {
  const deployed = heads.findLastIndex(wasDeployed);
  if (deployed < 0) return adopted ? [{ render: adopted, stamps: {} }] : [];
  const earlier: EarlierRevision[] = [];
  for (const head of [heads[deployed]!, ...heads.slice(deployed + 1).reverse()]) {
    const stamps = configStampsOf(await loadListedRevision(kube, head));
    if (earlier.length > 0 && Object.keys(stamps).length === 0) continue;
    // An unreadable revision must not block the apply that replaces it.
    const render = await loadRender(kube, head).catch((error: unknown) => {
      if (!hasKind(error, 'failed')) throw error;
    });
    earlier.push({ render: render ?? undefined, stamps });
  }
  return earlier;
}

/**
 * Decides each workload's stamp. It keeps the deployed one while its configuration is the deployed one, so turning
 * `restartOnConfigChange` on or off restarts nothing, and a rollback leaves the pods that were not reached. It keeps
 * an unfinished revision's stamp for the same configuration, so running a command again restarts no pod twice.
 */
export function configChanges(next: NextRevision, [deployed, ...unfinished]: EarlierRevision[]): ConfigChanges {
  const { namespace, revision, options } = next;
  const changes: ConfigChanges = { stamps: {}, restarts: new Map(), warnings: [] };
  if (!deployed) return changes;

  // An install-only object is not written, whatever the chart renders.
  const written = next.render.objects.filter((object) => !installOnlyFor(object, options));
  const workloads = workloadsIn(next.render, namespace);
  const inUse = new Set(
    workloads.flatMap(({ spec, metadata }) => configUsedBy(spec.template.spec, metadata.namespace)),
  );
  const now = contentIn({ ...next.render, objects: written }, namespace, inUse);
  const contents = new Map(
    [deployed, ...unfinished].map((one) => [one, one.render && contentIn(one.render, namespace, inUse)]),
  );
  const changedSince = (earlier: EarlierRevision, used: string[]): string[] =>
    used.filter((key) => contents.get(earlier)?.get(key) !== now.get(key));
  const before = new Map(
    deployed.render && workloadsIn(deployed.render, namespace).map((one) => [keyOf(refOf(one)), one]),
  );

  for (const workload of workloads) {
    const key = keyOf(refOf(workload));
    const used = [...new Set(configUsedBy(workload.spec.template.spec, workload.metadata.namespace))];
    const own = used.filter((one) => now.has(one));
    const changed = before.has(key) && !installOnlyFor(workload, options) ? changedSince(deployed, own) : [];
    const names = changed.map((one) => one.replace(/\/.*\//, ' ')).join(' and ');
    let stamp = deployed.stamps[key];
    if (changed.length > 0) {
      const begun = unfinished.find(
        (one) => (one.stamps[key] ?? stamp) !== stamp && changedSince(one, own).length === 0,
      );
      const restarts = !!begun || restartsOnChange(workload, options);
      if (restarts) stamp = begun?.stamps[key] ?? revision;
      if (restarts) changes.restarts.set(key, `its pods restart, for the new content of ${names}`);
      else if (!next.rollback && keepsPods(workload, before.get(key)!)) {
        changes.warnings.push(
          `${describeRef(refOf(workload))} does not restart, so its pods may keep the old content of ${names}; ` +
            'with restartOnConfigChange: true in the policy, such a change restarts them',
        );
      }
    }
    if (stamp !== undefined) changes.stamps[key] = stamp;
  }
  const more = changes.warnings.splice(maxWarnings).length;
  if (more > 0) changes.warnings.push(`${more} more workloads may keep old configuration too`);
  return changes;
}

/** Moving a value between a Secret's `stringData` and its `data` is no change. */
function contentIn(render: Render, namespace: string, inUse: Set<string>): Map<string, string> {
  const isInUse = ({ kind, metadata }: KubeObject): boolean =>
    inUse.has(`${kind}/${metadata.namespace || namespace}/${metadata.name}`);
  const [objects, hooks] = [
    render.objects.filter(isInUse).map(foldStringData),
    render.hooks.filter(isInUse).map(foldStringData),
  ];
  return configIn({ ...render, objects, hooks }, namespace);
}

function restartsOnChange(workload: Workload, { rollout }: ReleaseOptions): boolean {
  return (isStatefulSet(workload) ? rulesFor(workload, rollout) : rollout)?.restartOnConfigChange ?? false;
}

function keepsPods(workload: Workload, before: Workload): boolean {
  const hasPods = [workload, before].every(({ spec }) => (spec as { replicas?: number }).replicas !== 0);
  return hasPods && digest(workload.spec.template) === digest(before.spec.template);
}
