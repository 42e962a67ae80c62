import { unlessForbidden } from '../../kube/errors.js';
import type { Kube } from '../../kube/kube.js';
import { describeRef, type KubeObject, type ObjectRef, refOf } from '../../kube/objects.js';
import { PawlError } from '../../spec/errors.js';
import { groupKind } from '../identity.js';
import type { DesiredObject } from './desired-objects.js';
import { nodePortsOf, serviceSpec } from './stand-in-ports.js';

/** The default of `--service-node-port-range`. The API does not tell a cluster's own. */
const nodePortRange = { first: 30_000, last: 32_767 };

export interface AddressContext {
  kube: Kube;
  /** All of the release. */
  objects?: KubeObject[];
  rollback?: boolean;
}

/**
 * For a Service that is about to be deleted and created again. A dry run reserves nothing, and checks neither that a
 * cluster IP is free nor that a node port is in range. The create would fail once the old Service is gone.
 */
export async function checkNewAddresses(context: AddressContext, { object, ref }: DesiredObject): Promise<void> {
  const subject = describeRef(ref);
  assertNamedOnce(object, context.objects ?? []);
  const predecessor = await context.kube.get(ref);

  const { first, last } = nodePortRange;
  const heldPorts = nodePortsOf(predecessor);
  const port = nodePortsOf(object).find((one) => !heldPorts.includes(one) && (one < first || one > last));
  // A rollback asks for what the Service has had before.
  if (port && !context.rollback) {
    throw new PawlError(
      'refused',
      `${subject}: node port ${port} is outside ${first}-${last}, and no dry run shows whether this cluster allows it\n` +
        '  leave it out of the apply that recreates the Service, and set it in the next',
    );
  }

  const heldIps = clusterIpsOf(predecessor);
  for (const ip of clusterIpsOf(object).filter((one) => !heldIps.includes(one))) {
    const holder = await holderOf(context, ref, ip);
    if (holder)
      throw new PawlError(
        'input',
        `${subject}: spec.clusterIP is already allocated to ${holder}; choose a free address`,
      );
  }
}

function assertNamedOnce(service: KubeObject, objects: KubeObject[]): void {
  const addressesOf = (one: KubeObject): (string | number)[] => [...clusterIpsOf(one), ...nodePortsOf(one)];
  const addresses = addressesOf(service);
  const subject = describeRef(refOf(service));
  const rival = objects
    .filter((other) => groupKind(other) === 'Service' && addressesOf(other).some((one) => addresses.includes(one)))
    .map((other) => describeRef(refOf(other)))
    .find((other) => other !== subject);
  if (rival)
    throw new PawlError('input', `${subject} and ${rival} name the same cluster IP or node port; give each its own`);
}

async function holderOf({ kube, rollback }: AddressContext, ref: ObjectRef, ip: string): Promise<string | undefined> {
  const kind = { apiVersion: 'v1', kind: 'Service' };
  let services = await kube.list(kind).catch(unlessForbidden);
  // A rollback is the way out of a broken release, so it makes do with what can be read.
  if (rollback) services ??= (await kube.list({ ...kind, namespace: ref.namespace }).catch(unlessForbidden)) ?? [];
  if (!services) {
    throw new PawlError(
      'refused',
      `${describeRef(ref)}: pawl may not list the Services of all namespaces, to see that the new spec.clusterIP is free\n` +
        '  get that permission, or delete the Service yourself and apply again',
    );
  }
  const service = services.find((one) => clusterIpsOf(one).includes(ip));
  if (service) return describeRef(refOf({ ...service, ...kind }));
  // From Kubernetes 1.33, something other than a Service may reserve an address.
  const address = { apiVersion: 'networking.k8s.io/v1', kind: 'IPAddress', name: ip };
  return (await kube.get(address).catch(unlessForbidden)) && 'an IPAddress object';
}

function clusterIpsOf(service: KubeObject | undefined): string[] {
  const { clusterIP, clusterIPs } = serviceSpec(service);
  return [clusterIP, ...(Array.isArray(clusterIPs) ? clusterIPs : [])].filter(
    (ip): ip is string => !!ip && ip !== 'None',
  );
}
