import type { V1ServiceSpec } from '@kubernetes/client-node';
import type { KubeObject } from '../../kube/objects.js';

export function serviceSpec(service: KubeObject | undefined): V1ServiceSpec {
  return service?.spec ?? {};
}

export function nodePortsOf(service: KubeObject | undefined): number[] {
  const { ports, healthCheckNodePort } = serviceSpec(service);
  // The server may not have validated this manifest yet.
  const listed = Array.isArray(ports) ? ports.map((port) => port?.nodePort) : [];
  return [...listed, healthCheckNodePort].filter((port): port is number => !!port);
}

/**
 * The Service with a stand-in for each node port that its predecessor holds, and frees when it is deleted. A stand-in is
 * the nearest port in `direction` that neither Service names and that is not known to be `taken`.
 */
export function withStandInPorts(
  service: KubeObject,
  predecessor: KubeObject | undefined,
  direction: 1 | -1,
  taken: number[],
): { object: KubeObject; standIns: number[] } {
  const spec = structuredClone(serviceSpec(service));
  const held = nodePortsOf(predecessor);
  const unavailable = new Set([...held, ...nodePortsOf(service), ...taken]);
  const firstUses = new Map<number, { use: number | 'health check'; standIn: number }>();

  const replace = (nodePort: number, use: number | 'health check'): number => {
    if (!held.includes(nodePort)) return nodePort;
    const first = firstUses.get(nodePort);
    // Only the protocols of one port may share a node port. Any other use stays, for the server to refuse.
    if (first) return first.use === use ? first.standIn : nodePort;
    let standIn = nodePort;
    while (unavailable.has(standIn)) standIn += direction;
    unavailable.add(standIn);
    firstUses.set(nodePort, { use, standIn });
    return standIn;
  };
  for (const port of spec.ports ?? []) if (port?.nodePort) port.nodePort = replace(port.nodePort, port.port);
  if (spec.healthCheckNodePort) spec.healthCheckNodePort = replace(spec.healthCheckNodePort, 'health check');
  return { object: { ...service, spec }, standIns: [...firstUses.values()].map(({ standIn }) => standIn) };
}

/** The node port that the server's "already allocated" is about. The message has lost its value, and names its field. */
export function allocatedPort(service: KubeObject, message: string): number | undefined {
  const { ports, healthCheckNodePort } = serviceSpec(service);
  const index = /spec\.ports\[(\d+)\]\.nodePort/.exec(message)?.[1];
  if (index) return ports?.[Number(index)]?.nodePort;
  return message.includes('HealthCheck NodePort') ? healthCheckNodePort : undefined;
}
