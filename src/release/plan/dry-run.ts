import { webhookDenial } from '../../kube/api/server-error.js';
import { applyOrReplace, withValidationHint } from '../../kube/apply/apply-or-replace.js';
import { hasStatus, KubeError } from '../../kube/errors.js';
import type { Kube } from '../../kube/kube.js';
import { describeRef, type LiveObject, refOf, withMetadata } from '../../kube/objects.js';
import { isPermanent } from '../../spec/errors.js';
import { releaseManager } from '../../spec/names.js';
import type { DesiredObject } from './desired-objects.js';
import { type DryRunErrorTest, lacksNamespace } from './expected-errors.js';

export interface DryRunContext {
  kube: Kube;
  isExpectedError: DryRunErrorTest;
  /** Where to validate an object whose own namespace does not exist yet. Default: nowhere. */
  standInNamespace?: string;
  onWarning?: (warning: string) => void;
}

const missingPermission = /missing permission|this worker may act only/;

/** Returns undefined if the dry run needs other objects of the release to exist first. */
export async function dryRunApply(
  context: DryRunContext,
  desired: DesiredObject,
  whole = false,
): Promise<LiveObject | undefined> {
  const { kube, onWarning, isExpectedError } = context;
  const { object, served, ignoreUnknownFields } = desired;
  if (!served) return undefined;
  try {
    const options = { manager: releaseManager, dryRun: true, metadataOnly: !whole, ignoreUnknownFields, onWarning };
    return await applyOrReplace(kube, object, options);
  } catch (error) {
    if (!isExpectedError(object, error)) throw error;
    if (lacksNamespace(error)) await dryRunInStandIn(context, desired);
    return undefined;
  }
}

/** Each run recreates a hook, so this dry-runs a create. A 409 means that the manifest passed validation. */
export async function dryRunHook(context: DryRunContext, hook: DesiredObject): Promise<void> {
  try {
    await dryRunCreate(context, hook);
  } catch (error) {
    if (!hasStatus(error, 409) && !context.isExpectedError(hook.object, error)) throw withValidationHint(error);
    if (lacksNamespace(error)) await dryRunInStandIn(context, hook);
  }
}

/** For an object that is being deleted. Its name, its addresses and its share of a quota will be free once it has gone. */
export async function dryRunSuccessor(context: DryRunContext, desired: DesiredObject): Promise<void> {
  try {
    await dryRunCreate(context, desired);
  } catch (error) {
    if (!isPermanent(error) && !hasStatus(error, 409)) throw error;
    if (hasStatus(error, 409) || /already allocated|exceeded quota|being terminated/.test(error.message)) return;
    if (!context.isExpectedError(desired.object, error)) throw withValidationHint(error);
  }
}

/** Validation is the same in every namespace. Admission, quotas and permissions are not, so only validation counts. */
async function dryRunInStandIn(context: DryRunContext, desired: DesiredObject): Promise<void> {
  const { standInNamespace: namespace, onWarning, isExpectedError } = context;
  const { object, ref } = desired;
  // A namespace's LimitRange changes a Pod before it is validated.
  if (!namespace || object.kind === 'Pod') return;
  try {
    await dryRunCreate(context, { ...desired, object: withMetadata(object, { namespace }) });
  } catch (error) {
    if (hasStatus(error, 409)) return;
    if (!isPermanent(error)) throw error;
    if (missingPermission.test(error.message))
      onWarning?.(`objects in ${ref.namespace} get no dry run before that namespace exists`);
    if (!hasStatus(error, 400, 413, 422) || webhookDenial.test(error.message) || isExpectedError(object, error)) return;
    const message = error.message.replace(describeRef({ ...refOf(object), namespace }), () => describeRef(ref));
    const where = `this was tried in the namespace ${namespace}, since ${ref.namespace} does not exist yet`;
    throw withValidationHint(new KubeError(error.kind, `${message}\n  ${where}`, error.status, error.reason));
  }
}

async function dryRunCreate({ kube, onWarning }: DryRunContext, desired: DesiredObject): Promise<void> {
  const { object, ref, served, ignoreUnknownFields } = desired;
  if (!served) return;
  const warn = (warning: string): void => onWarning?.(`${describeRef(ref)}: ${warning}`);
  const options = { manager: releaseManager, dryRun: true, metadataOnly: true, ignoreUnknownFields };
  await kube.create(object, { ...options, onWarning: ignoreUnknownFields ? warn : undefined });
}
