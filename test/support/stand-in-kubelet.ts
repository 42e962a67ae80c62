// Hundreds of real containers do not fit a test machine. These pods belong to no scheduler, and are marked Ready from
// here. The API server and the StatefulSet controller are real.
import { openClusters } from '../../src/kube/connection/connect.js';
import { type Pod, refOf } from '../../src/kube/objects.js';

export function unscheduledStatefulSet(name: string, replicas: number) {
  const labels = { app: name };
  const spec = {
    schedulerName: 'none',
    automountServiceAccountToken: false,
    containers: [{ name: 'db', image: 'db:1' }],
  };
  return {
    ...{ apiVersion: 'apps/v1', kind: 'StatefulSet', metadata: { name } },
    spec: {
      replicas,
      podManagementPolicy: 'Parallel',
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec },
    },
  };
}

interface PodOptions {
  /** A new pod turns Ready once this resolves. */
  untilStarted?: () => Promise<unknown>;
  /** Gives each pod the label `zone`. */
  zoneOf?: (pod: string) => string;
}

export async function startStandInKubelet(
  namespace: string,
  kubeconfig?: string,
  { untilStarted, zoneOf }: PodOptions = {},
) {
  const clusters = openClusters({ kubeconfig });
  const kube = await clusters.connect({});
  /** The names of the pods that were made, in order. */
  const made: string[] = [];
  /** For each pod that was deleted, the pods that were then down. */
  const outages: string[][] = [];
  const down = new Set<string>();
  const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
  async function start(pod: Pod) {
    const { name } = pod.metadata;
    const manager = 'stand-in';
    const starting = untilStarted?.();
    if (zoneOf) await kube.patch(refOf(pod), 'merge', { metadata: { labels: { zone: zoneOf(name) } } }, { manager });
    await starting;
    down.delete(name);
    await kube.patch(refOf(pod), 'merge', { status }, { manager, subresource: 'status' });
  }
  const watch = await kube.watch<Pod>({ apiVersion: 'v1', kind: 'Pod', namespace }, ({ type, object }) => {
    if (type === 'deleted') outages.push([...down.add(object.metadata.name)]);
    if (type !== 'added') return;
    made.push(object.metadata.name);
    // It fails only once the namespace is going.
    start(object).catch(() => {});
  });
  return { made, outages, close: () => (watch.close(), clusters.close()) };
}
