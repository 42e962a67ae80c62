import { applyOrReplace, withValidationHint } from '../../kube/apply/apply-or-replace.js';
import { alreadyExists, hasObstacle, hasStatus, KubeError } from '../../kube/errors.js';
import type { Kube } from '../../kube/kube.js';
import { describeRef, type LiveObject, refOf, withMetadata } from '../../kube/objects.js';
import { hasKind, isPermanent, PawlError } from '../../spec/errors.js';
import { releaseManager } from '../../spec/names.js';
import type { DesiredObject } from './desired-objects.js';
import { type DryRunErrorTest, lacksNamespace } from './expected-errors.js';
import { allocatedPort, withStandInPorts } from './stand-in-ports.js';

export interface DryRunContext {
  kube: Kube;
  isExpectedError: DryRunErrorTest;
  /** Where to validate an object whose own namespace does not exist yet. Default: nowhere. */
  standInNamespace?: string;
  onWarning?: (warning: string) => void;
}

/** Whether one of these is valid depends on its namespace: on a LimitRange, or on a label that allows admin access. */
const kindsBoundToNamespace = ['Pod', 'ResourceClaim', 'ResourceClaimTemplate'];

const maxTakenStandIns = 200;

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

/**
 * For an object that is deleted and created again, such as a hook. The live one holds its name and its node ports, so a
 * Service that keeps one is tried on its neighbours. An admission policy's range of ports includes the kept port for
 * certain if it includes `both`, and probably if it includes `either`.
 */
export async function dryRunSuccessor(
  context: DryRunContext,
  desired: DesiredObject,
  neighbours: 'both' | 'either' = 'either',
): Promise<void> {
  if (!(await tryCreate(context, desired))) return;
  // The server allocates before it validates, so it has not yet looked at the rest of this Service.
  const predecessor = await context.kube.get(desired.ref);
  const denials: KubeError[] = [];
  for (const direction of [1, -1] as const) {
    await dryRunOnStandInPorts(context, desired, predecessor, direction).catch((error: unknown) => {
      if (!hasObstacle(error, 'denial')) throw error;
      denials.push(error as KubeError);
    });
  }
  const [denial] = denials;
  if (!denial || (neighbours === 'either' && denials.length === 1)) return;
  denial.message +=
    '\n  this was tried on free node ports next to those that the old Service holds' +
    (denials.length === 1
      ? '; give it other node ports in the apply that recreates it, and set these in the next'
      : '');
  throw denial;
}

async function dryRunOnStandInPorts(
  context: DryRunContext,
  desired: DesiredObject,
  predecessor: LiveObject | undefined,
  direction: 1 | -1,
): Promise<void> {
  const taken: number[] = [];
  for (;;) {
    const { object, standIns } = withStandInPorts(desired.object, predecessor, direction, taken);
    const error = await tryCreate(context, { ...desired, object });
    if (!error) return;
    const port = allocatedPort(object, error.message);
    // For the port of a health check the status is 500, though waiting cannot help.
    if (!port || !standIns.includes(port) || taken.length === maxTakenStandIns)
      throw new KubeError('failed', error.message, 422, 'Invalid');
    taken.push(port);
  }
}

/** Returns the error if a node port is taken, and throws any other that counts. */
async function tryCreate(context: DryRunContext, desired: DesiredObject): Promise<KubeError | undefined> {
  try {
    await dryRunCreate(context, desired);
  } catch (error) {
    if (hasObstacle(error, 'addressTaken')) return error as KubeError;
    // The server checks the name last, so a taken name means that the object passed validation and admission.
    const passed = alreadyExists(error) && !hasObstacle(error, 'denial');
    if (!passed && !context.isExpectedError(desired.object, error)) throw withValidationHint(error);
    if (lacksNamespace(error)) await dryRunInStandIn(context, desired);
  }
  return undefined;
}

/**
 * For the successor of an object that goes anyway, because it is being deleted or is an earlier hook. That object also
 * holds its share of a quota, and may be going with its namespace or its CRD.
 */
export async function dryRunAfterDeletion(
  context: DryRunContext,
  desired: DesiredObject,
  live: LiveObject,
): Promise<void> {
  try {
    await dryRunSuccessor(context, desired);
  } catch (error) {
    const isGoing = !!live.metadata.deletionTimestamp && hasObstacle(error, 'terminating');
    if (!isGoing && !hasObstacle(error, 'quota')) throw error;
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
    if (hasKind(error, 'refused') || hasObstacle(error, 'permission', 'webhookDown'))
      return onWarning?.(`objects in ${ref.namespace} may get no dry run before that namespace exists`);
    if (hasObstacle(error, 'denial', 'controllerLag') || isExpectedError(object, error)) return;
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
