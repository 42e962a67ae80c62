// A soak says something about the next stage only while the pods run what the revision says.
import { isDeepStrictEqual } from 'node:util';
import type { Kube } from '../kube/kube.js';
import { describeRef, type KubeObject } from '../kube/objects.js';
import { changeMarkerOf, compareForDrift, ignoresDrift } from '../release/drift/compare.js';
import { groupKind } from '../release/identity.js';
import type { DesiredObject } from '../release/plan/desired-objects.js';
import { configUsedBy, type Workload, workloadKinds } from '../release/pod-config/references.js';
import { storedObjects } from '../release/revision/load-manifest.js';
import type { Revision } from '../release/revision/revision.js';
import { concurrently } from '../runtime/concurrently.js';

const isWorkload = (object: KubeObject): object is Workload => workloadKinds.includes(groupKind(object));
const replicasOf = ({ spec }: KubeObject): number | undefined => (spec as { replicas?: number } | undefined)?.replicas;

/**
 * Returns a function that names a workload whose pod template, or a ConfigMap or Secret that it uses, is no longer the
 * revision's. Other fields are left to autoscalers and controllers. Only an object that has been written to since the
 * last call costs a dry run.
 */
export async function watchForDrift(kube: Kube, revision: Revision): Promise<() => Promise<string | undefined>> {
  const all = await storedObjects(kube, revision);
  const used = new Set(
    all.flatMap(({ object, ref }) =>
      isWorkload(object) ? configUsedBy(object.spec?.template?.spec, ref.namespace) : [],
    ),
  );
  const watched = all.filter(
    ({ object, ref, installOnly }) =>
      (isWorkload(object) || used.has(`${groupKind(ref)}/${ref.namespace}/${ref.name}`)) &&
      !installOnly &&
      !ignoresDrift(object),
  );
  const matchedAt = new Map<DesiredObject, string>();

  async function driftOf(desired: DesiredObject): Promise<string | undefined> {
    const { object, ref } = desired;
    const live = await kube.get(ref, { metadataOnly: true });
    if (live && matchedAt.get(desired) === changeMarkerOf(live)) return undefined;
    const compared = live && (await compareForDrift(kube, object));
    // A missing workload has no Ready pod, which the soak treats as it does an eviction.
    if (!compared) return isWorkload(object) ? undefined : `${describeRef(ref)} has been deleted`;
    const { before, after = before } = compared;
    if (!isDeepStrictEqual(whatPodsRun(before), whatPodsRun(after)))
      return `${describeRef(ref)} has other ${isWorkload(object) ? 'pods' : 'content'} than that revision`;
    if (replicasOf(before) === 0 && replicasOf(object)) return `${describeRef(ref)} has been scaled to zero`;
    matchedAt.set(desired, changeMarkerOf(before));
    return undefined;
  }
  return async () => (await concurrently(watched, driftOf)).find(Boolean);
}

function whatPodsRun(object: KubeObject): unknown {
  return isWorkload(object) ? object.spec.template : [object.data, object.binaryData];
}
