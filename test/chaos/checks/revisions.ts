// "Holds still" and "one writer": what a StatefulSet lets its controller do, and on which revision a pod comes back.
import { isDeepStrictEqual } from 'node:util';
import {
  appOf,
  type Case,
  type Check,
  envOf,
  isMember,
  isStop,
  keyOf,
  ordinalOf,
  partitionOf,
  podsOf,
  revisionOf,
} from './world.js';

export function checkRevisions(it: Case): Check {
  const { operation, notes, report } = it;
  const { plan } = operation;
  // The plan holds for the pods and the leader that it saw.
  const isPlanned = plan !== undefined && !operation.faults.includes('scaling');
  const leaderMoved = notes.some(({ event, detail }) => event === 'elected' || detail === 'leader');
  return {
    onChange(change, before) {
      const { type, object } = change;
      if (object.kind === 'StatefulSet' && before && type === 'MODIFIED') {
        checkWrite(it, before, object);
        const turnsOnDelete = partitionOf(object) === Infinity && partitionOf(before) !== Infinity;
        if (isPlanned && turnsOnDelete && !plan.includes('OnDelete') && !leaderMoved)
          report('holds still', `${keyOf(object)} went to OnDelete, and the plan did not say so`);
      }
      if (isMember(object) && type === 'ADDED') checkReturn(it, object, change.at);
      if (isPlanned && plan && isStop(it, change, before) && !plan.includes(object.metadata.name))
        report('holds still', `${object.metadata.name} stopped, and the plan did not name it`);
    },
    atEnd() {
      for (const write of operation.lateWrites) report('one writer', `an engine that had been replaced sent ${write}`);
    },
  };
}

function checkWrite({ world, report }: Case, before: any, after: any) {
  const partition = partitionOf(after);
  const pods = podsOf(world, after.metadata.name).filter((pod) => !pod.metadata.deletionTimestamp);
  const released = pods.filter((pod) => ordinalOf(pod) >= partition && ordinalOf(pod) < after.spec.replicas);
  const isOutdated = (pod: any) => revisionOf(pod) !== before.status.updateRevision;
  if (!isDeepStrictEqual(before.spec.template, after.spec.template)) {
    if (released.length > 0)
      report('holds still', `${keyOf(after)} got a new template with its partition at ${partition}`);
    const byRival = (set: any) => set.spec.template.metadata.annotations?.rival;
    if (byRival(after) !== byRival(before) && pods.some(isOutdated))
      report('one writer', `a rival wrote ${keyOf(after)} mid-rollout`);
  } else if (!isDeepStrictEqual(before.spec.updateStrategy, after.spec.updateStrategy)) {
    if (released.filter(isOutdated).length > 1) report('holds still', `${keyOf(after)} released several pods at once`);
  }
}

function checkReturn({ evidence, world, report }: Case, pod: any, at: number) {
  const { name } = pod.metadata;
  const set = world.get(`StatefulSet/${appOf(pod)}`);
  const previous = evidence.changes.findLast((each) => each.at < at && keyOf(each.object) === keyOf(pod))?.object;
  if (!set || !previous || revisionOf(previous) === revisionOf(pod)) return;
  const isNewest = (each: any) =>
    envOf(each, 'STAMP') === envOf(set.spec.template, 'STAMP') && revisionOf(each) === set.status.updateRevision;
  if (isNewest(previous) && set.status.observedGeneration === set.metadata.generation)
    report('holds still', `${name} was updated, and returned on an older revision`);
  const wasPinned = partitionOf(set) !== Infinity && (ordinalOf(pod) < partitionOf(set) || envOf(pod, 'FAULT'));
  if (evidence.evicted.includes(previous.metadata.uid) && !envOf(previous, 'FAULT') && wasPinned && isNewest(pod))
    report('holds still', `${name} was evicted, and returned on the new revision`);
}
