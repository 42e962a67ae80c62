import { podsQuery } from '../../kube/api/selector.js';
import { unlessForbidden } from '../../kube/errors.js';
import type { Kube } from '../../kube/kube.js';
import { type Pod, refOf } from '../../kube/objects.js';
import { isPodReady, podProblem } from '../../kube/status/pod-state.js';
import { concurrently } from '../../runtime/concurrently.js';
import { hasKind } from '../../spec/errors.js';
import { isStatefulSet } from '../identity.js';
import { amendRevision, loadLockedRevision, type ReleaseLock } from '../lock.js';
import { wasDeployed } from '../revision/history.js';
import type { Render, Revision, RevisionHead, RevisionRef } from '../revision/revision.js';
import { listRevisions, loadListedRevision, loadRender, loadRevision } from '../store/index.js';
import { podConfigMark, podConfigOf, type PodConfigRecord, revisionsByTime, withPods } from './record.js';
import { configIn, configUsedBy, type Workload, workloadsIn } from './references.js';

interface NextRevision extends RevisionRef {
  render: Render;
  /** The revisions before it. */
  heads: RevisionHead[];
}

/**
 * The record for a revision that is being checked. `rollsBackTo` rejects every revision after that one. `own` is what an
 * earlier check of this revision has stored.
 */
export async function podConfigBefore(
  kube: Kube,
  next: NextRevision,
  rollsBackTo = Infinity,
  own?: PodConfigRecord,
): Promise<PodConfigRecord> {
  const { heads, revision } = next;
  const previous = heads.at(-1);
  if (!previous) return { current: [revision], trusted: 0, pods: {}, rejected: [] };
  // A reset may repeat the check after the configuration was written. A pod that has started since has read that, and
  // must not restart twice (guarantee "a crash loses nothing").
  if (own?.current.length === 1 && own.current[0] === revision) return recordPods(kube, next, own, () => own.current);
  const last = podConfigOf(await loadListedRevision(kube, previous));
  const unfinished = wasDeployed(previous) ? Infinity : (last?.trusted ?? Infinity);
  const trusted = Math.min(rollsBackTo, unfinished, heads.findLast(wasDeployed)?.revision ?? 0);
  const record = { current: last?.current ?? [previous.revision], trusted, pods: last?.pods ?? {}, rejected: [] };

  // Most applies change nothing that a pod reads, and need not list pods.
  const seen = last
    ? Object.values(last.pods).flatMap(({ revisions }) => revisions)
    : heads.map((head) => head.revision);
  const relevant = new Set([...record.current, ...seen.filter((each) => each > trusted)]);
  const differs = configComparer(kube, next, { countAdded: true });
  const used = workloadsIn(next.render, next.namespace).flatMap(configOf);
  if (used.length === 0 || !(await someAsync([...relevant], (each) => differs(each, used)))) return record;

  const updated = await recordPods(kube, next, record, (pod) => (last ? record.current : revisionsByTime(heads, pod)));
  return { ...updated, current: [...record.current, revision] };
}

export function withConfigWritten(record: PodConfigRecord, revision: number): PodConfigRecord {
  return record.current.includes(revision) ? { ...record, current: [revision] } : record;
}

/** Call it after the configuration stage. A pod that started during it may have read either content. */
export async function recordConfigWritten(lock: ReleaseLock, revision: Revision): Promise<void> {
  const { kube, ref } = lock;
  const record = podConfigOf(revision);
  if (!record?.current.includes(ref.revision) || record.current.length === 1) return;
  const [render, heads] = await Promise.all([loadRender(kube, revision), listRevisions(kube, ref)]);
  const updated = await recordPods(kube, { ...ref, render, heads }, record, () => record.current);
  await amendRevision(lock, { marks: podConfigMark(withConfigWritten(updated, ref.revision)) });
}

/** Records which revisions each pod may have read, and finds the pods to replace. */
async function recordPods(
  kube: Kube,
  next: NextRevision,
  record: PodConfigRecord,
  revisionsOf: (pod: Pod) => number[],
): Promise<PodConfigRecord> {
  const workloads = workloadsIn(next.render, next.namespace).filter((workload) => configOf(workload).length > 0);
  const pods = (await concurrently(workloads, (workload) => podsOf(kube, workload))).flat();
  const entries = withPods(record.pods, pods, revisionsOf);
  const differs = configComparer(kube, next, { countAdded: false });
  const rejected: string[] = [];
  for (const pod of pods) {
    const { uid, namespace } = pod.metadata;
    // A pod that cannot start loses nothing by being replaced, so any change of its configuration is reason enough.
    const cannotStart = podProblem(pod, [], Date.now())?.cannotStart;
    const suspects = entries[uid]!.revisions.filter(
      (each) => each !== next.revision && (cannotStart || each > record.trusted),
    );
    if (await someAsync(suspects, (each) => differs(each, configUsedBy(pod.spec, namespace)))) rejected.push(uid);
  }
  return { ...record, pods: entries, rejected };
}

async function podsOf(kube: Kube, workload: Workload): Promise<Pod[]> {
  // A worker for charts with no StatefulSet needs no permission to list pods.
  const pods = await kube.list<Pod>(podsQuery(workload)).catch(unlessForbidden);
  return pods?.filter((pod) => !pod.metadata.deletionTimestamp) ?? [];
}

function configOf({ metadata, spec }: Workload): string[] {
  return configUsedBy(spec.template.spec, metadata.namespace);
}

/**
 * Returns a test for whether an earlier revision gave any of these objects other content or, with `countAdded`, lacked
 * one. A revision that is no longer stored counts as different.
 */
function configComparer(
  kube: Kube,
  { namespace, render, heads }: NextRevision,
  { countAdded }: { countAdded: boolean },
): (revision: number, objects: string[]) => Promise<boolean> {
  let desired: Map<string, string> | undefined;
  const earlier = new Map<number, Map<string, string> | undefined>();
  return async (revision, objects) => {
    const now = (desired ??= configIn(render, namespace));
    if (!earlier.has(revision)) {
      const head = heads.find((each) => each.revision === revision);
      earlier.set(revision, head && (await storedConfig(kube, head)));
    }
    const then = earlier.get(revision);
    return objects.some((key) =>
      then ? (countAdded || then.has(key)) && then.get(key) !== now.get(key) : now.has(key),
    );
  };
}

/** An unreadable revision must not block the apply that replaces it. */
async function storedConfig(kube: Kube, head: RevisionHead): Promise<Map<string, string> | undefined> {
  const render = await loadRender(kube, head).catch((error: unknown) => {
    if (!hasKind(error, 'failed')) throw error;
  });
  return render ? configIn(render, head.namespace) : undefined;
}

async function someAsync<Item>(items: Item[], test: (item: Item) => Promise<boolean>): Promise<boolean> {
  for (const item of items) if (await test(item)) return true;
  return false;
}

/**
 * Runs `awaitReady`, and replaces the pods of Deployments and DaemonSets that started with rejected configuration. The
 * rollout replaces those of a StatefulSet.
 */
export async function replacingRejectedPods<T>(lock: ReleaseLock, awaitReady: () => Promise<T>): Promise<T> {
  const { activity, kube, ref } = lock;
  const revision = await loadRevision(kube, ref);
  if (!podConfigOf(revision)?.rejected.length || revision.state !== 'pending') return awaitReady();

  // Pods that are not Ready go first: they serve nothing, and would keep their workload from becoming ready.
  const down = (await withRejectedPods(lock, revision)).flatMap(({ pods }) => pods.filter((pod) => !isPodReady(pod)));
  await concurrently(down, async (pod) => {
    activity.assertActive();
    await kube.delete(refOf(pod), { uid: pod.metadata.uid }).catch(unlessForbidden);
  });
  const result = await awaitReady();

  // As `kubectl rollout restart` does, but with the revision's time, so that a retry changes nothing.
  const annotations = { 'kubectl.kubernetes.io/restartedAt': revision.createdAt };
  const patch = { spec: { template: { metadata: { annotations } } } };
  const toRestart = await withRejectedPods(lock, revision);
  await concurrently(toRestart, async ({ workload }) => {
    activity.assertActive();
    await kube.patch(refOf(workload), 'merge', patch, { manager: 'pawl-restart', metadataOnly: true });
  });
  return toRestart.length > 0 ? awaitReady() : result;
}

async function withRejectedPods(lock: ReleaseLock, revision: Revision): Promise<{ workload: Workload; pods: Pod[] }[]> {
  const { kube, ref } = lock;
  await loadLockedRevision(lock);
  const rejected = new Set(podConfigOf(revision)?.rejected);
  const workloads = workloadsIn(await loadRender(kube, revision), ref.namespace).filter((one) => !isStatefulSet(one));
  const all = await concurrently(workloads, async (workload) => ({
    workload,
    pods: (await podsOf(kube, workload)).filter(({ metadata }) => rejected.has(metadata.uid)),
  }));
  return all.filter(({ pods }) => pods.length > 0);
}
