import { hasStatus } from '../../kube/errors.js';
import type { Kube, Resource } from '../../kube/kube.js';
import { groupOf, type Kind, type LiveObject, type ObjectRef, type ReleaseRef } from '../../kube/objects.js';
import { concurrently } from '../../runtime/concurrently.js';
import { releaseLabels } from '../../spec/names.js';
import { groupBy, groupKind, keyOf } from '../identity.js';

export interface LiveObjects {
  /** The metadata of the objects that exist, by key. */
  live: Map<string, LiveObject>;
  /** The keys of the objects whose API did not answer. They may or may not exist. */
  unreachable: Set<string>;
}

/** Up to this many objects of a kind are cheaper to get by name than to list. */
export const maxGetsByName = 4;

export function selectorOf({ namespace, release }: ReleaseRef): string {
  return `${releaseLabels.name}=${release},${releaseLabels.namespace}=${namespace}`;
}

export function groupByList(refs: ObjectRef[]): ObjectRef[][] {
  return groupBy(refs, ({ apiVersion, kind, namespace }) => `${apiVersion} ${kind} ${namespace}`);
}

/** Reads the metadata of many objects with a list or two for each kind, not a request for each object. */
export async function readLiveObjects(kube: Kube, release: ReleaseRef, refs: ObjectRef[]): Promise<LiveObjects> {
  const live = new Map<string, LiveObject>();
  const unreachable = new Set<string>();
  let discovery: ReturnType<Kube['discover']> | undefined;
  await concurrently(groupByList(refs), async (group) => {
    const kind = group[0]!;
    const exact = await resourceIfUp(kube, kind);
    if (exact) return readGroup(kube, release, exact, group, live);
    const { resources, unavailable } = await (discovery ??= kube.discover());
    const otherVersion = resources.find((resource) => groupKind(resource) === groupKind(kind));
    if (otherVersion) return readGroup(kube, release, otherVersion, group, live);
    const isDown = unavailable.some((version) => groupOf(version) === groupOf(kind.apiVersion));
    if (isDown) for (const ref of group) unreachable.add(keyOf(ref));
  });
  return { live, unreachable };
}

/** Also returns undefined when the kind's API is down. `discover` tells the two cases apart. */
export function resourceIfUp(kube: Kube, kind: Kind): Promise<Resource | undefined> {
  return kube.resource(kind).catch((error: unknown) => {
    if (hasStatus(error, 503)) return undefined;
    throw error;
  });
}

async function readGroup(
  kube: Kube,
  release: ReleaseRef,
  { apiVersion, kind }: Kind,
  refs: ObjectRef[],
  found: Map<string, LiveObject>,
): Promise<void> {
  const { namespace } = refs[0]!;
  const missing = new Map(refs.map((ref) => [ref.name, keyOf(ref)]));
  const record = (object: LiveObject | undefined): void => {
    const key = object && missing.get(object.metadata.name);
    if (!key) return;
    found.set(key, { apiVersion, kind, metadata: object.metadata });
    missing.delete(object.metadata.name);
  };
  // The release's label keeps the usual list short. Only a list without it proves that an object is absent.
  for (const labelSelector of [selectorOf(release), undefined]) {
    if (missing.size <= maxGetsByName) break;
    try {
      (await kube.list({ apiVersion, kind, namespace, labelSelector, metadataOnly: true })).forEach(record);
      if (!labelSelector) return;
    } catch (error) {
      // A role may allow get and not list, and an aggregated API may have no list at all.
      if (!hasStatus(error, 403, 405)) throw error;
      break;
    }
  }
  await concurrently([...missing.keys()], async (name) =>
    record(await kube.get({ apiVersion, kind, namespace, name }, { metadataOnly: true })),
  );
}
