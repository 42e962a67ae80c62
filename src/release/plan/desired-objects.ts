import { isDeepStrictEqual } from 'node:util';
import type { Kube } from '../../kube/kube.js';
import {
  describeRef,
  type KubeObject,
  type Metadata,
  type ObjectRef,
  refOf,
  type ReleaseRef,
} from '../../kube/objects.js';
import { withPodsLeft } from '../../rollout/plan/leave-pods.js';
import { installsLocked } from '../../rollout/plan/plan-hooks.js';
import { rulesFor } from '../../rollout/plan/resolve-policy.js';
import { announceObjects } from '../../runtime/heavy-work.js';
import type { Stage } from '../../spec/changes.js';
import { PawlError } from '../../spec/errors.js';
import { releaseLabels } from '../../spec/names.js';
import { installOnlyFor } from '../apply/install-only.js';
import { stageOf } from '../apply/order.js';
import { definitionsIn, groupBy, groupKind, isStatefulSet, keyOf } from '../identity.js';
import { generationLabel, isCollectable, type OwnerStamp } from '../ownership/owner.js';
import { type ConfigStamps, withConfigStamp } from '../pod-config/stamps.js';
import type { ReleaseOptions, Render } from '../revision/revision.js';
import { resourceIfUp } from './live-objects.js';

export interface DesiredRelease extends ReleaseRef {
  render: Render;
  options: ReleaseOptions;
  owner?: OwnerStamp;
  configStamps?: ConfigStamps;
  rollback?: boolean;
}

export interface DesiredObject {
  key: string;
  ref: ObjectRef;
  object: KubeObject;
  stage: Stage;
  /** From `crds/`. Every release of a chart has the same CRDs, so they carry no release label and belong to none. */
  shared: boolean;
  installOnly?: 'ever' | 'generation';
  /** False until the server has the kind, whose CRD or APIService is in this release. */
  served: boolean;
  scalable: boolean;
  ignoreUnknownFields?: boolean;
  /** A StatefulSet whose policy has hooks that run on a first install. */
  installsLocked?: boolean;
}

export const objectOf = ({ object }: DesiredObject): KubeObject => object;

type KindTraits = Record<'namespaced' | 'served' | 'scalable', boolean>;

/** A revision's objects except hooks, deduplicated. */
export async function desiredObjects(kube: Kube, desiredRelease: DesiredRelease): Promise<DesiredObject[]> {
  const { crds, objects } = desiredRelease.render;
  announceObjects(objects.length);
  const own = new Map<string, DesiredObject>();
  for (const desired of await toDesiredObjects(kube, desiredRelease, objects)) {
    const duplicate = own.get(desired.key);
    if (duplicate && !isDeepStrictEqual(duplicate.object, desired.object)) {
      throw new PawlError('input', `${describeRef(desired.ref)} is rendered twice, with different content`);
    }
    own.set(desired.key, desired);
  }
  const shared = new Map<string, DesiredObject>();
  for (const desired of await toDesiredObjects(kube, desiredRelease, crds, true)) {
    if (!own.has(desired.key) && !shared.has(desired.key)) shared.set(desired.key, desired);
  }
  return [...shared.values(), ...own.values()].map((desired) => underPolicy(desired, desiredRelease.options));
}

function underPolicy(desired: DesiredObject, { rollout }: ReleaseOptions): DesiredObject {
  if (!isStatefulSet(desired.object)) return desired;
  const rules = rulesFor(desired.object, rollout);
  return { ...desired, object: withPodsLeft(desired.object, rules), installsLocked: installsLocked(rules) };
}

/** Adds the namespace, pawl's labels and the owner reference. */
export async function toDesiredObjects(
  kube: Kube,
  desiredRelease: DesiredRelease,
  rendered: KubeObject[],
  shared = false,
): Promise<DesiredObject[]> {
  const nameOf = ({ apiVersion, kind }: KubeObject): string => `${apiVersion} ${kind}`;
  const samples = groupBy(rendered, nameOf).map((group) => group[0]!);
  const traits = new Map<string, KindTraits>();
  const { ignoreUnknownFields } = desiredRelease.options;
  await Promise.all(samples.map(async (one) => traits.set(nameOf(one), await traitsOf(kube, desiredRelease, one))));
  return rendered.map((source) => {
    const { namespaced, served, scalable } = traits.get(nameOf(source))!;
    const { namespace, ...rest } = source.metadata;
    const metadata = namespaced ? { ...rest, namespace: namespace || desiredRelease.namespace } : rest;
    const labelled = { ...source, metadata: shared ? metadata : stamp(desiredRelease, source, metadata) };
    const object = withConfigStamp(foldStringData(labelled), desiredRelease.configStamps);
    // An older CRD would strip newer fields from its resources, so a rollback leaves CRDs alone.
    const installOnly = shared && desiredRelease.rollback ? 'ever' : installOnlyFor(source, desiredRelease.options);
    const stage = shared ? 'crds' : stageOf(source);
    const ref = refOf(object);
    return { key: keyOf(ref), ref, object, stage, shared, installOnly, served, scalable, ignoreUnknownFields };
  });
}

async function traitsOf(kube: Kube, { render }: DesiredRelease, object: KubeObject): Promise<KindTraits> {
  const resource = await resourceIfUp(kube, object);
  if (resource) {
    return { namespaced: resource.namespaced, served: true, scalable: resource.subresources.includes('scale') };
  }
  const [group, version] = object.apiVersion.split('/');
  const crd = definitionsIn([...render.hooks, ...render.crds, ...render.objects]).get(groupKind(object));
  if (Array.isArray(crd?.versions) && crd.versions.some((served) => served?.name === version)) {
    return { namespaced: crd.scope !== 'Cluster', served: false, scalable: false };
  }
  // An APIService does not say which of its kinds are namespaced, so the manifest has to.
  if (render.objects.some(({ kind, metadata }) => kind === 'APIService' && metadata.name === `${version}.${group}`)) {
    return { namespaced: !!object.metadata.namespace, served: false, scalable: false };
  }
  const { resources, unavailable } = await kube.discover();
  const subject = describeRef(refOf(object));
  if (unavailable.includes(object.apiVersion)) {
    throw new PawlError('refused', `${subject}: the API ${object.apiVersion} is registered but does not answer`);
  }
  const others = resources.filter(({ kind }) => kind === object.kind).map(({ apiVersion }) => apiVersion);
  const fix = others.length > 0 ? `it has that kind in ${others.join(', ')}` : 'install its CRD first';
  throw new PawlError('input', `${subject}: the cluster has no kind ${object.kind} in ${object.apiVersion}; ${fix}`);
}

function stamp({ namespace, release, owner }: DesiredRelease, source: KubeObject, metadata: Metadata): Metadata {
  // Nothing here may vary by revision, or every apply would rewrite every object (guarantee "no change, no write").
  const labels = { ...metadata.labels, [releaseLabels.name]: release, [releaseLabels.namespace]: namespace };
  if (!owner) return { ...metadata, labels };
  const stamped = { ...metadata, labels: { ...labels, [generationLabel]: String(owner.generation) } };
  if (!isCollectable({ ...source, metadata }, owner)) return stamped;
  const others = (metadata.ownerReferences ?? []).filter(({ uid }) => uid !== owner.uid);
  const { apiVersion, kind, name, uid } = owner;
  const controller = !others.some((other) => other.controller);
  return { ...stamped, ownerReferences: [...others, { apiVersion, kind, name, uid, controller }] };
}

/**
 * Moves a Secret's `stringData` into `data`. The server does that too, but only after it has recorded field ownership,
 * so a key that the chart dropped would never be removed, and a key that someone changed would go unnoticed.
 */
export function foldStringData(object: KubeObject): KubeObject {
  if (groupKind(object) !== 'Secret' || !object.stringData || typeof object.stringData !== 'object') return object;
  const { stringData, ...rest } = object;
  const entries = Object.entries(stringData as Record<string, unknown>).map(([key, text]) => [key, text ?? '']);
  // A value that is not a string is sent as written, so that the server's error names it.
  if (!entries.every((entry): entry is [string, string] => typeof entry[1] === 'string')) return object;
  const encoded = Object.fromEntries(entries.map(([key, text]) => [key, Buffer.from(text).toString('base64')]));
  return { ...rest, data: { ...(object.data as object | undefined), ...encoded } };
}
