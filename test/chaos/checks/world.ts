import type { Change, Evidence, Note, Operation } from '../evidence.js';

/** The cluster at one moment, by kind and name. No two objects of a run have both in common. */
export type World = Map<string, any>;

/** What a check knows of the operation that it judges. */
export interface Case {
  evidence: Evidence;
  operation: Operation;
  /** The operation's changes. */
  changes: Change[];
  /** The journal's lines from that time. */
  notes: Note[];
  /** Up to, and without, the change that is being judged. */
  world: World;
  report(guarantee: string, what: string): void;
}

export interface Check {
  onChange?(change: Change, before: any): void;
  atEnd?(): void;
}

/** What happens this shortly before pawl's write may have come after its last read, which nothing can rule out. */
export const raceMs = 1000;

export const keyOf = (object: any) => `${object.kind}/${object.metadata.name}`;
export const appOf = (pod: any): string => pod.metadata.labels?.app;
export const ordinalOf = (pod: any) => Number(pod.metadata.name.split('-').at(-1));
export const revisionOf = (pod: any) => pod.metadata.labels['controller-revision-hash'];
export const isMember = (object: any) => object.kind === 'Pod' && !!object.metadata.labels?.member;
export const envOf = ({ spec }: any, name: string) =>
  spec.containers[0].env?.find((each: any) => each.name === name)?.value;
export const podsOf = (world: World, app: string) =>
  [...world.values()].filter((it) => it.kind === 'Pod' && appOf(it) === app);
export const isReady = (pod: any) =>
  !pod.metadata.deletionTimestamp &&
  !!pod.status.conditions?.some(({ type, status }: any) => type === 'Ready' && status === 'True');

export function partitionOf({ spec: { updateStrategy } }: any): number {
  return updateStrategy.type === 'OnDelete' ? Infinity : (updateStrategy.rollingUpdate?.partition ?? 0);
}

/** pawl's own Secrets and ConfigMaps, and Helm's. */
export const isRecord = ({ metadata }: any) => /^(pawl[.-]|sh\.helm\.)/.test(metadata.name);

/** A revision's head, in its documented stored form. */
export function headOf(object: any): { state: string; updatedAt: string } | undefined {
  const text = object?.metadata.annotations?.['pawl.dev/head'];
  return text && JSON.parse(text);
}

/** Whether the change stops a pod of a StatefulSet that stays, and the run did not do that itself. */
export function isStop({ evidence, operation }: Case, { type, object }: Change, before: any): boolean {
  if (!isMember(object) || evidence.evicted.includes(object.metadata.uid)) return false;
  const stays = operation.manifests?.some((each) => keyOf(each) === `StatefulSet/${appOf(object)}`) ?? true;
  return stays && (type === 'DELETED' || !!object.metadata.deletionTimestamp) && !before?.metadata.deletionTimestamp;
}

/** The last line in which the pod was healthy or sick. */
export const healthOf = (notes: Note[], pod: any) =>
  notes.findLast(({ uid, event }) => uid === pod.metadata.uid && ['healthy', 'sick'].includes(event));

/** The journal up to a pod's stop. */
export function notesBefore({ journal }: Evidence, { object, seenAt }: Change): Note[] {
  const line = journal.findIndex(({ uid, event }) => uid === object.metadata.uid && event === 'stop');
  return journal.slice(0, line < 0 ? undefined : line).filter(({ time }) => time <= seenAt);
}

/** When pawl made the write that led to a stop. The controller may act on a partition much later. */
export function decidedAt({ changes }: Case, { object: pod, at, seenAt }: Change): number {
  const writes = changes.filter((each) => each.at < at && keyOf(each.object) === `StatefulSet/${appOf(pod)}`);
  const lets = ({ object }: Change) => partitionOf(object) <= ordinalOf(pod) || object.spec.replicas <= ordinalOf(pod);
  return writes[writes.findLastIndex((each) => !lets(each)) + 1]?.seenAt ?? seenAt;
}
