import { unlessForbidden } from '../../kube/errors.js';
import type { Kube } from '../../kube/kube.js';
import { describeRef, type KubeObject, refOf } from '../../kube/objects.js';
import { PawlError } from '../../spec/errors.js';
import type { DesiredObject } from './desired-objects.js';
import { nodePortsOf, serviceSpec } from './stand-in-ports.js';

/** The default of `--service-node-port-range`. The API does not tell a cluster's own. */
const nodePortRange = { first: 30_000, last: 32_767 };

/**
 * For a Service that is about to be deleted and created again. A dry run checks neither that a cluster IP is free nor
 * that a node port is in range, and the create would fail once the old Service is gone.
 */
export async function checkNewAddresses(kube: Kube, { object, ref }: DesiredObject): Promise<void> {
  const predecessor = await kube.get(ref);
  const subject = describeRef(ref);

  const { first, last } = nodePortRange;
  const heldPorts = nodePortsOf(predecessor);
  const port = nodePortsOf(object).find((one) => !heldPorts.includes(one) && (one < first || one > last));
  if (port) {
    throw new PawlError(
      'refused',
      `${subject}: node port ${port} is outside ${first}-${last}, and no dry run shows whether this cluster allows it\n` +
        '  leave it out of the apply that recreates the Service, and set it in the next',
    );
  }

  const heldIps = clusterIpsOf(predecessor);
  const newIps = clusterIpsOf(object).filter((ip) => !heldIps.includes(ip));
  if (newIps.length === 0) return;
  const services = await kube.list({ apiVersion: 'v1', kind: 'Service' }).catch(unlessForbidden);
  if (!services) {
    throw new PawlError(
      'refused',
      `${subject}: pawl may not list the Services of all namespaces, to see that the new spec.clusterIP is free\n` +
        '  get that permission, or delete the Service yourself and apply again',
    );
  }
  const holder = services.find((service) => clusterIpsOf(service).some((ip) => newIps.includes(ip)));
  if (!holder) return;
  const other = describeRef(refOf({ ...holder, apiVersion: 'v1', kind: 'Service' }));
  throw new PawlError('input', `${subject}: spec.clusterIP is already allocated to ${other}; choose a free address`);
}

function clusterIpsOf(service: KubeObject | undefined): string[] {
  const { clusterIP, clusterIPs } = serviceSpec(service);
  return [clusterIP, ...(clusterIPs ?? [])].filter((ip): ip is string => !!ip && ip !== 'None');
}
