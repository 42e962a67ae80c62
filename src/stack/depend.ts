// What a release takes from the cluster, and so may take from a release that it needs.
import type { Kube, Query } from '../kube/kube.js';
import { groupOf, type KubeObject, type LiveObject, type ObjectRef } from '../kube/objects.js';
import { withOverrides } from '../kube/override.js';
import { definitionsIn, groupBy, groupKind } from '../release/identity.js';
import { resourceIfUp } from '../release/plan/live-objects.js';
import type { Draft } from '../release/revision/draft.js';
import type { Render } from '../release/revision/revision.js';
import { type Source, textOf } from '../release/source/source.js';

/** What the releases that one needs, directly or not, will write before its turn. */
export interface Earlier {
  /** Only those that change. */
  names: string[];
  objects: KubeObject[];
  /** One of them cannot be rendered yet, so `objects` lacks its. */
  isPartial: boolean;
}

export interface Lookup {
  kind: string;
  /** Absent for a list. */
  name?: string;
  found: boolean;
}

/** False if the chart renders the same whatever is in the cluster. Values count, because `tpl` runs them. */
export function readsCluster({ kind, files, values }: Source): boolean {
  const texts = (): string[] => [...files.map(textOf), ...values.files.map(({ text }) => text)];
  return kind === 'chart' && texts().some((text) => /\blookup\b|\bCapabilities\b/.test(text));
}

/** The same client, which also records what a render reads through it. */
export function recordingLookups(kube: Kube): { kube: Kube; lookups: Lookup[] } {
  const lookups: Lookup[] = [];
  const overrides: Partial<Kube> = {
    async get<T extends LiveObject>(ref: ObjectRef, options?: { metadataOnly?: boolean }) {
      const object = await kube.get<T>(ref, options);
      lookups.push({ kind: ref.kind, name: ref.name, found: !!object });
      return object;
    },
    async list<T extends LiveObject>(query: Query) {
      const items = await kube.list<T>(query);
      lookups.push({ kind: query.kind, found: items.length > 0 });
      return items;
    },
  };
  return { kube: withOverrides(kube, overrides), lookups };
}

/**
 * Whether a lookup may have another answer once the earlier releases are applied. Their operators and Jobs create
 * objects too, so any missing object may appear, except one that the chart itself creates, such as its password.
 */
export function looksAtEarlier(lookups: Lookup[], draft: Draft | undefined, earlier: Earlier): boolean {
  if (earlier.names.length === 0) return false;
  const isIn = (objects: KubeObject[], { kind, name }: Lookup): boolean =>
    objects.some((object) => object.kind === kind && (name ?? object.metadata.name) === object.metadata.name);
  const own = draft ? [...draft.render.objects, ...draft.render.hooks] : [];
  return lookups.some(
    (lookup) => isIn(earlier.objects, lookup) || !(lookup.found || (lookup.name && isIn(own, lookup))),
  );
}

/** Sets aside the objects whose kind the cluster lacks, and an earlier release or its operator may define. */
export async function splitUnserved(
  kube: Kube,
  render: Render,
  earlier: Earlier,
): Promise<{ render: Render; unserved: KubeObject[] }> {
  if (earlier.names.length === 0) return { render, unserved: [] };
  const all = [...render.objects, ...render.hooks];
  const [own, provided] = [definitionsIn([...render.crds, ...all]), definitionsIn(earlier.objects)];
  const unserved = new Set<KubeObject>();
  for (const objects of groupBy(all, ({ apiVersion, kind }) => `${apiVersion} ${kind}`)) {
    const sample = objects[0]!;
    // A CRD's group must have a dot, so `apps/v1 Deploymnet` is a mistake whatever comes first.
    const mayBeDefined = provided.has(groupKind(sample)) || /^(?!.*\.k8s\.io$).*\./.test(groupOf(sample.apiVersion));
    if (!mayBeDefined || own.has(groupKind(sample)) || (await resourceIfUp(kube, sample))) continue;
    for (const object of objects) unserved.add(object);
  }
  const served = (objects: KubeObject[]): KubeObject[] => objects.filter((object) => !unserved.has(object));
  return {
    render: { ...render, objects: served(render.objects), hooks: served(render.hooks) },
    unserved: [...unserved],
  };
}
