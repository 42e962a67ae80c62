import { controllerLag, webhookDenial } from '../../kube/api/server-error.js';
import { applyOrReplace, withValidationHint } from '../../kube/apply/apply-or-replace.js';
import { hasStatus, KubeError } from '../../kube/errors.js';
import type { Kube } from '../../kube/kube.js';
import { describeRef, type LiveObject, refOf, withMetadata } from '../../kube/objects.js';
import { isPermanent, PawlError } from '../../spec/errors.js';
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

/** Whether one of these is valid depends on its namespace: on a LimitRange, or on a label that allows admin access. */
const kindsBoundToNamespace = ['Pod', 'ResourceClaim', 'ResourceClaimTemplate'];
const notValidated = /missing permission|this worker may act only|failed calling webhook/;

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

/** For an object that is being deleted. Until it has gone, it holds its name, its addresses and its share of a quota. */
export async function dryRunSuccessor(context: DryRunContext, desired: DesiredObject): Promise<void> {
  try {
    await dryRunCreate(context, desired);
  } catch (error) {
    if (error instanceof KubeError && error.message.includes('already allocated')) return;
    if (context.isExpectedError(desired.object, error)) return;
    if (isInvalid(error) || isWorthRetrying(error)) throw withValidationHint(error);
  }
}

/** Admission, quotas and permissions differ from one namespace to another, so only validation counts. */
async function dryRunInStandIn(context: DryRunContext, desired: DesiredObject): Promise<void> {
  const { standInNamespace: namespace, onWarning, isExpectedError } = context;
  const { object, ref } = desired;
  if (!namespace || kindsBoundToNamespace.includes(object.kind)) return;
  try {
    await dryRunCreate(context, { ...desired, object: withMetadata(object, { namespace }) });
  } catch (error) {
    if (!(error instanceof PawlError)) throw error;
    if (notValidated.test(error.message))
      return onWarning?.(`objects in ${ref.namespace} may get no dry run before that namespace exists`);
    if (webhookDenial.test(error.message) || controllerLag.test(error.message) || isExpectedError(object, error))
      return;
    if (!isInvalid(error) && !isWorthRetrying(error)) return;
    const message = error.message.replace(describeRef({ ...refOf(object), namespace }), () => describeRef(ref));
    const where = `this was tried in the namespace ${namespace}, since ${ref.namespace} does not exist yet`;
    const status = error instanceof KubeError ? error.status : undefined;
    throw withValidationHint(new KubeError(error.kind, `${message}\n  ${where}`, status));
  }
}

function isInvalid(error: unknown): boolean {
  return hasStatus(error, 400, 413, 422);
}

/** A conflict comes only after validation. */
function isWorthRetrying(error: unknown): boolean {
  return !isPermanent(error) && !hasStatus(error, 409);
}

async function dryRunCreate({ kube, onWarning }: DryRunContext, desired: DesiredObject): Promise<void> {
  const { object, ref, served, ignoreUnknownFields } = desired;
  if (!served) return;
  const warn = (warning: string): void => onWarning?.(`${describeRef(ref)}: ${warning}`);
  const options = { manager: releaseManager, dryRun: true, metadataOnly: true, ignoreUnknownFields };
  await kube.create(object, { ...options, onWarning: ignoreUnknownFields ? warn : undefined });
}
