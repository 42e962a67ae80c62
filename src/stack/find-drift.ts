// A soak says something about the next stage only while the pods run what the revision says.
import { isDeepStrictEqual } from 'node:util';
import type { Kube } from '../kube/kube.js';
import { describeRef, type KubeObject, type LiveObject, refOf } from '../kube/objects.js';
import { changeMarkerOf, compareForDrift, ignoresDrift } from '../release/drift/compare.js';
import { groupKind } from '../release/identity.js';
import { configUsedBy, type Workload, workloadKinds } from '../release/pod-config/references.js';
import { storedObjects } from '../release/revision/load-manifest.js';
import type { Revision } from '../release/revision/revision.js';
import { concurrently } from '../runtime/concurrently.js';
import { isPermanent } from '../spec/errors.js';

const howToExempt = 'If a controller is meant to do that, annotate the object with pawl.dev/drift: ignore.';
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
  const checks = watched.map(({ object }) => watchObject(kube, object));
  return async () => (await concurrently(checks, (check) => check())).find(Boolean);
}

function watchObject(kube: Kube, manifest: KubeObject): () => Promise<string | undefined> {
  const ref = refOf(manifest);
  const name = describeRef(ref);
  let first: LiveObject | undefined;
  let matchedAt: string | undefined;
  return async () => {
    const metadata = await kube.get(ref, { metadataOnly: true });
    if (metadata && (ignoresDrift(metadata) || matchedAt === changeMarkerOf(metadata))) return undefined;
    const compared = metadata && (await compare(kube, manifest));
    // A missing workload has no Ready pod, which the soak treats as it does an eviction.
    if (!compared) return isWorkload(manifest) ? undefined : `${name} has been deleted`;
    const { before: live, after = live } = compared;
    first ??= live;
    // A dry run keeps a field that the chart does not set, such as one that `kubectl rollout undo` has brought back.
    const isAdded =
      isWorkload(live) && !isDeepStrictEqual(live.spec.template.spec, (first as Workload).spec.template.spec);
    if (isAdded || !isDeepStrictEqual(whatPodsRun(live, manifest), whatPodsRun(after, manifest)))
      return `${name} has other ${isWorkload(manifest) ? 'pods' : 'content'} than that revision\n  ${howToExempt}`;
    if (replicasOf(live) === 0 && (replicasOf(manifest) ?? replicasOf(first)))
      return `${name} has been scaled to zero\n  ${howToExempt}`;
    matchedAt = changeMarkerOf(live);
    return undefined;
  };
}

/** The server refuses to put back the content of an immutable object. Any other refusal says nothing about drift. */
async function compare(
  kube: Kube,
  manifest: KubeObject,
): Promise<{ before: LiveObject; after?: KubeObject } | undefined> {
  try {
    return await compareForDrift(kube, manifest);
  } catch (error) {
    if (!isPermanent(error)) throw error;
    const before = await kube.get(refOf(manifest));
    return before && { before, after: before.immutable ? manifest : undefined };
  }
}

/** A key that the chart leaves empty is for a hook or a controller to fill. */
function whatPodsRun(object: KubeObject, manifest: KubeObject): unknown {
  if (isWorkload(object)) return object.spec.template;
  const entries = ({ data, binaryData }: KubeObject): Record<string, unknown> => ({
    ...(data as object),
    ...(binaryData as object),
  });
  const values = entries(object);
  return Object.entries(entries(manifest)).map(([key, text]) => text && values[key]);
}
