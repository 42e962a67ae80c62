import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { mergeManifest } from '../../kube/apply/merge.js';
import { hasStatus, isImmutableError, type KubeError } from '../../kube/errors.js';
import { stringifyJson } from '../../kube/json.js';
import {
  describeRef,
  type KubeObject,
  type LiveObject,
  refOf,
  type ReleaseRef,
  type StatefulSet,
  withMetadata,
} from '../../kube/objects.js';
import { lockOf } from '../../rollout/lock-record.js';
import {
  type PodChanges,
  previewManifest,
  previewNewManifest,
  type ReleaseContext,
} from '../../rollout/plan/preflight.js';
import { releaseManager } from '../../spec/names.js';
import { isStatefulSet } from '../identity.js';
import { appliedFields, needsAdoption } from '../ownership/belongs-to.js';
import { dropsReplicas, pendingOwnerReferences } from '../ownership/managed-fields.js';
import { generationLabel } from '../ownership/owner.js';
import type { InventoryEntry } from '../revision/revision.js';
import type { SizeChanges } from '../volumes/check-sizes.js';
import { checkRecreate } from './check-recreate.js';
import { checkRemake } from './check-remake.js';
import type { DesiredObject } from './desired-objects.js';
import { contentOf } from './diff.js';
import { dryRunAfterDeletion, dryRunApply, type DryRunContext } from './dry-run.js';

export function shortDigest(value: unknown): string {
  return hash('sha256', stringifyJson(value), 'base64url').slice(0, 12);
}

const manifestDigests = new WeakMap<KubeObject, string>();

function manifestDigest(manifest: KubeObject): string {
  if (!manifestDigests.has(manifest)) manifestDigests.set(manifest, shortDigest(manifest));
  return manifestDigests.get(manifest)!;
}

/**
 * A digest of pawl's `managedFields` entry. Changing or removing a field that pawl applied takes the field out of that
 * entry, so the digest changes with the chart's fields, and not with the status or other fields.
 */
export function fingerprint(live: LiveObject): string | undefined {
  const entry = appliedFields(live);
  return entry && shortDigest([live.metadata.uid, entry.time, entry.fieldsV1]);
}

/** The inventory entry of an object that is known to match this manifest. */
export function appliedEntry(manifest: KubeObject, live: LiveObject): InventoryEntry {
  const { apiVersion, kind, namespace, name } = refOf(manifest);
  return {
    apiVersion,
    kind,
    namespace,
    name,
    uid: live.metadata.uid,
    applied: manifestDigest(manifest),
    seen: fingerprint(live),
  };
}

/**
 * Compares a live object with the revision by metadata alone, which a list or a watch event provides.
 *
 * - `missing`: it must be created.
 * - `current`: it matches, or is install-only.
 * - `outdated`: it was applied from another manifest.
 * - `unknown`: someone has written to it, or pawl has no record. Only the dry run in `compareObject` can tell.
 */
export function compareMetadata(
  { object, installOnly, shared }: DesiredObject,
  entry: InventoryEntry | undefined,
  live: LiveObject | undefined,
): 'missing' | 'current' | 'outdated' | 'unknown' {
  if (!live || live.metadata.deletionTimestamp) return 'missing';
  const sameGeneration = live.metadata.labels?.[generationLabel] === object.metadata.labels?.[generationLabel];
  if (installOnly === 'ever' || (installOnly === 'generation' && sameGeneration)) return 'current';
  if (!entry?.applied) return 'unknown';
  if (entry.applied !== manifestDigest(object)) return 'outdated';
  // Another release may have applied a newer CRD since, and this one would strip fields from its resources.
  if (shared) return 'current';
  return entry.seen && entry.seen === fingerprint(live) ? 'current' : 'unknown';
}

export interface ObjectComparison {
  desired: DesiredObject;
  action: 'created' | 'configured' | 'unchanged';
  /** Metadata only. Absent if the object does not exist. */
  live?: LiveObject;
  /** The object exists without the release's labels, so another tool still owns its fields. */
  adopting?: boolean;
  /** The chart no longer sets `replicas`, and the live value must stay. */
  handOverReplicas?: boolean;
  /** Only its owner references change. */
  changesOwner?: boolean;
  /** A dry run has just shown that the object matches, and that pawl owns every field that the chart sets. */
  confirmed?: boolean;
  /** The whole object before and after the apply. Set only with `detail`. */
  before?: KubeObject;
  after?: KubeObject;
  rollout?: PodChanges & { live?: StatefulSet };
  /** An immutable field of this StatefulSet changes. */
  remake?: SizeChanges;
  /** An immutable field of another kind changes. This says what deleting and creating the object costs. */
  recreate?: string;
}

export interface CompareContext extends ReleaseRef, ReleaseContext, DryRunContext {
  detail?: boolean;
  allowRecreate?: boolean;
  rollback?: boolean;
  /** Whether a shared dry run has answered for this object. */
  hasPassed?: (desired: DesiredObject, live: LiveObject | undefined) => boolean;
}

/**
 * Writes nothing, and throws if the server would refuse the object. One that is untouched since it was applied costs
 * no request. `live` needs only metadata.
 */
export async function compareObject(
  context: CompareContext,
  desired: DesiredObject,
  entry: InventoryEntry | undefined,
  live: LiveObject | undefined,
): Promise<ObjectComparison> {
  try {
    return await compareInPlace(context, desired, entry, live);
  } catch (error) {
    // A claim that has grown must not block the way back from the revision that grew it.
    if (
      live &&
      context.rollback &&
      hasStatus(error, 422) &&
      /storage: Forbidden: field can not be less/.test(error.message)
    ) {
      context.onWarning?.(`${describeRef(desired.ref)} cannot shrink, so it stays as it is`);
      return { desired, live, action: 'unchanged' };
    }
    if (!live || isStatefulSet(live) || !isImmutableError(error)) throw error;
    const recreate = await checkRecreate(context, desired, live, error as KubeError);
    const before = context.detail ? await context.kube.get(refOf(live)) : undefined;
    const after = before && mergeManifest(before, desired.object, releaseManager).merged;
    return { desired, live, action: 'configured', adopting: needsAdoption(live, context), recreate, before, after };
  }
}

async function compareInPlace(
  context: CompareContext,
  desired: DesiredObject,
  entry: InventoryEntry | undefined,
  live: LiveObject | undefined,
  readsLeft = 3,
): Promise<ObjectComparison> {
  const { kube } = context;
  const state = compareMetadata(desired, entry, live);
  const { object } = desired;
  if (state === 'missing' || !live) {
    if (live) await dryRunAfterDeletion(context, desired, live);
    else if (!context.hasPassed?.(desired, live)) await dryRunApply(context, desired);
    const rollout = isStatefulSet(object) ? await previewNewManifest(kube, object, context) : undefined;
    const after = context.detail ? object : undefined;
    return { desired, action: 'created', live, after, rollout };
  }
  const adopting = !desired.shared && needsAdoption(live, context);
  const common = { desired, live, adopting };
  if (state === 'current') {
    const changesOwner = !!desired.installOnly && !!pendingOwnerReferences(desired, live);
    return { ...common, changesOwner, action: adopting || changesOwner ? 'configured' : 'unchanged' };
  }

  const handOverReplicas = desired.scalable && dropsReplicas(object, live, adopting);
  if (state === 'outdated' && !context.detail && !handOverReplicas && !adopting && !isStatefulSet(object)) {
    if (!context.hasPassed?.(desired, live)) await dryRunApply(context, desired);
    return { ...common, action: 'configured' };
  }
  const before = await kube.get(desired.served ? desired.ref : refOf(live));
  if (!before) return compareInPlace(context, desired, entry, undefined);
  const { replicas } = (before.spec ?? {}) as { replicas?: number };
  const manifest = handOverReplicas ? { ...object, spec: { ...(object.spec as object), replicas } } : object;
  const { after, rollout, needsRollout } = await preview(context, { ...desired, object: manifest }, before, adopting);
  const same = !!after && !needsRollout && !handOverReplicas && isDeepStrictEqual(contentOf(before), contentOf(after));
  // A write between the two reads, such as an autoscaler's, may be the only difference.
  if (!same && after && after.metadata.resourceVersion !== before.metadata.resourceVersion && readsLeft > 1) {
    return compareInPlace(context, desired, entry, live, readsLeft - 1);
  }
  const remake = rollout?.live && (await checkRemake(kube, rollout.live, after as StatefulSet, context));
  for (const warning of remake?.warnings ?? []) context.onWarning?.(warning);
  const unchanged = same && state !== 'outdated';
  // Whoever changed a field and changed it back now owns it, so the fingerprint would miss their next change.
  const confirmed = unchanged && isDeepStrictEqual(appliedFields(before)?.fieldsV1, appliedFields(after)?.fieldsV1);
  return {
    ...common,
    live: { ...live, metadata: before.metadata },
    handOverReplicas,
    rollout,
    remake,
    ...(unchanged ? { action: 'unchanged', confirmed } : { action: 'configured' }),
    ...(context.detail && !unchanged && { before, after: after ?? manifest }),
  };
}

async function preview(
  context: CompareContext,
  desired: DesiredObject,
  before: LiveObject,
  adopting: boolean,
): Promise<{ after?: LiveObject; rollout?: ObjectComparison['rollout']; needsRollout?: boolean }> {
  const { object, ignoreUnknownFields } = desired;
  if (isStatefulSet(object)) {
    const live = before as StatefulSet;
    const check = { ignoreUnknownFields, onWarning: context.onWarning };
    const { after, ...pods } = await previewManifest(context.kube, live, object, { ...context, check });
    return { after, rollout: { ...pods, live }, needsRollout: pods.restarts.length > 0 || !!lockOf(live) };
  }
  try {
    return { after: await dryRunApply(context, desired, true) };
  } catch (error) {
    if (!adopting || !hasStatus(error, 422)) throw error;
    // Until pawl owns the fields, an apply keeps what the chart dropped, such as a probe's old handler.
    const whole = withMetadata(object, { resourceVersion: before.metadata.resourceVersion });
    return { after: await context.kube.replace(whole, { manager: releaseManager, dryRun: true, ignoreUnknownFields }) };
  }
}
