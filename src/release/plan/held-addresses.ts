import type { V1ServiceSpec } from '@kubernetes/client-node';
import type { KubeObject } from '../../kube/objects.js';

/**
 * The Service without the IP addresses and node ports that its predecessor holds, and frees when it is deleted. One that
 * the Service may not name at all, or names twice, stays for the server to refuse.
 */
export function withoutHeldAddresses(service: KubeObject, predecessor: KubeObject | undefined): KubeObject {
  const spec = structuredClone(service.spec ?? {}) as V1ServiceSpec;
  const old = (predecessor?.spec ?? {}) as V1ServiceSpec;

  const ips = [spec.clusterIP, ...(spec.clusterIPs ?? [])].filter((ip) => !!ip);
  if (ips.every((ip) => ip !== 'None' && old.clusterIPs?.includes(ip!))) {
    delete spec.clusterIP;
    delete spec.clusterIPs;
  }

  const held = [old.healthCheckNodePort, ...(old.ports ?? []).map(({ nodePort }) => nodePort)];
  const isBalancer = spec.type === 'LoadBalancer';
  const ports = isBalancer || spec.type === 'NodePort' ? (spec.ports ?? []).filter(Boolean) : [];
  const isCheckShared = ports.some(({ nodePort }) => nodePort === spec.healthCheckNodePort);
  if (isBalancer && spec.externalTrafficPolicy === 'Local' && !isCheckShared && held.includes(spec.healthCheckNodePort))
    delete spec.healthCheckNodePort;
  const seen = new Set<string>();
  for (const port of ports) {
    const key = `${port.nodePort}/${port.protocol ?? 'TCP'}`;
    if (held.includes(port.nodePort) && !seen.has(key)) delete port.nodePort;
    seen.add(key);
  }
  return { ...service, spec };
}
