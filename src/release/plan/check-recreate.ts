import { hasObstacle, type KubeError } from '../../kube/errors.js';
import { type KubeObject, type LiveObject, refOf } from '../../kube/objects.js';
import { PawlError } from '../../spec/errors.js';
import { stageOf } from '../apply/order.js';
import { groupKind } from '../identity.js';
import { hasKeepPolicy, whyKindIsKept } from '../prune/keep.js';
import { type AddressContext, checkNewAddresses } from './check-new-addresses.js';
import { checkServedWebhooks } from './check-served-webhooks.js';
import type { DesiredObject } from './desired-objects.js';
import { type DryRunContext, dryRunSuccessor } from './dry-run.js';
import type { DryRunErrorTest } from './expected-errors.js';

const stopsPods = 'all its pods stop together, before the new ones start';
const oldContent = 'running pods keep the old content until they restart, and one that starts meanwhile waits';
const losesRights = 'its subjects lose these rights for a moment';

const costsByKind: Partial<Record<string, string>> = {
  'Deployment.apps': stopsPods,
  'DaemonSet.apps': stopsPods,
  'ReplicaSet.apps': stopsPods,
  ReplicationController: stopsPods,
  Pod: 'it stops, and loses what is not on a claim',
  'Job.batch': 'it runs again, and is stopped first if it still runs',
  Service: 'it loses its cluster IP, node ports and load balancer, so connections through it break',
  ConfigMap: oldContent,
  Secret: oldContent,
  'RoleBinding.rbac.authorization.k8s.io': losesRights,
  'ClusterRoleBinding.rbac.authorization.k8s.io': losesRights,
  'StorageClass.storage.k8s.io': 'existing volumes stay as they are',
};

/** Undefined if `--allow-recreate` may delete the object. */
export function whyNotRecreated(live: KubeObject): string | undefined {
  if (hasKeepPolicy(live)) return 'helm.sh/resource-policy says keep';
  if (groupKind(live) === 'PersistentVolume') return 'it holds data';
  // An operator may delete a database's claims together with its custom resource.
  const isCustom = stageOf(live) === 'resources' && groupKind(live) !== 'Ingress.networking.k8s.io';
  return whyKindIsKept(live) ?? (isCustom ? 'its controller may delete data with it' : undefined);
}

export function costOfRecreating({ object, scalable }: Pick<DesiredObject, 'object' | 'scalable'>): string {
  const cost = costsByKind[groupKind(object)] ?? 'it is missing for a moment';
  const isUnscaled = scalable && (object.spec as { replicas?: number } | undefined)?.replicas == null;
  return isUnscaled ? `${cost}; it has one replica until something scales it` : cost;
}

/**
 * For an object whose dry run was refused as immutable: returns what deleting and creating it costs. Writes nothing,
 * and throws unless that is allowed and the server would accept the new object.
 */
export async function checkRecreate(
  context: DryRunContext & AddressContext & { allowRecreate?: boolean },
  desired: DesiredObject,
  live: LiveObject,
  refusal: KubeError,
): Promise<string> {
  const [never, cost] = [whyNotRecreated(live), costOfRecreating(desired)];
  if (never || !context.allowRecreate) {
    const fix = never
      ? `pawl never deletes it to change that, because ${never}; put the old value back, or give it a new name`
      : `to delete it and make it again, pass --allow-recreate: ${cost}`;
    throw new PawlError('refused', `${refusal.message}\n  ${fix}`);
  }
  await context.kube.delete(refOf(live), { uid: live.metadata.uid, dryRun: true });
  await checkSuccessor(context, desired);
  return cost;
}

/** Throws unless the object could be created once its live self is deleted. Writes nothing. */
export async function checkSuccessor(context: DryRunContext & AddressContext, desired: DesiredObject): Promise<void> {
  const isService = groupKind(desired.object) === 'Service';
  if (isService) await checkServedWebhooks(context.kube, desired.object);
  // This apply may also raise the quota or mend the webhook, but a working object is not deleted on that hope.
  const isExpectedError: DryRunErrorTest = (object, error) =>
    !hasObstacle(error, 'quota', 'webhookDown') && context.isExpectedError(object, error);
  await dryRunSuccessor({ ...context, isExpectedError }, desired, 'both');
  if (isService) await checkNewAddresses(context, desired);
}
