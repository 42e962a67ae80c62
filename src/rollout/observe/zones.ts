import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { unlessForbidden } from '../../kube/errors.js';
import type { Kube } from '../../kube/kube.js';
import type { Pod } from '../../kube/objects.js';

type Labels = Record<string, string>;

const maxConcurrentNodes = 16;
/** Zones are read at every poll, and a node hardly ever changes its own. */
const nodeLabels = new LRUCache<string, Labels>({ max: 5000, ttl: 30_000 });

export function forgetNodeLabels(): void {
  nodeLabels.clear();
}

/** Each pod's zone: its own label, or else its node's. Undefined if neither has it, or the node may not be read. */
export function zonesOf(kube: Kube, pods: Pod[], label: string): Promise<(string | undefined)[]> {
  return findZones(pods, label, async (node) => {
    const cached = nodeLabels.get(cacheKey(kube, node));
    if (cached) return cached;
    const labels = (await readNodeLabels(kube, node).catch(unlessForbidden)) ?? {};
    nodeLabels.set(cacheKey(kube, node), labels);
    return labels;
  });
}

/** Like `zonesOf`, but reads each node now, and throws if that is forbidden. */
export function readZones(kube: Kube, pods: Pod[], label: string): Promise<(string | undefined)[]> {
  return findZones(pods, label, (node) => readNodeLabels(kube, node));
}

async function findZones(
  pods: Pod[],
  label: string,
  labelsOfNode: (node: string) => Promise<Labels>,
): Promise<(string | undefined)[]> {
  const valueIn = (labels: Labels = {}): string | undefined =>
    Object.hasOwn(labels, label) && labels[label] !== '' ? labels[label] : undefined;
  const nodes = new Set(pods.flatMap(({ metadata, spec }) => (valueIn(metadata.labels) ? [] : (spec.nodeName ?? []))));
  const read = async (node: string): Promise<[string, Labels]> => [node, await labelsOfNode(node)];
  const byNode = new Map(await pLimit(maxConcurrentNodes).map(nodes, read));
  return pods.map(({ metadata, spec }) => valueIn(metadata.labels) ?? valueIn(byNode.get(spec.nodeName ?? '')));
}

async function readNodeLabels(kube: Kube, name: string): Promise<Labels> {
  const node = await kube.get({ apiVersion: 'v1', kind: 'Node', name }, { metadataOnly: true });
  const labels = node?.metadata.labels ?? {};
  nodeLabels.set(cacheKey(kube, name), labels);
  return labels;
}

function cacheKey({ server, context }: Kube, node: string): string {
  return `${server} ${context} ${node}`;
}
