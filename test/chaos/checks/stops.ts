// May this pod stop now? The API server says who was Ready, and the pods themselves say who had caught up.
import type { Change } from '../evidence.js';
import {
  appOf,
  type Case,
  type Check,
  decidedAt,
  envOf,
  healthOf,
  isReady,
  isStop,
  notesBefore,
  raceMs,
  revisionOf,
} from './world.js';

/** The deletes of one batch are sent together. No pod returns and catches up in this time. */
const batchMs = 2000;
/** A fault, such as a frozen worker, may hold one of them back. */
const delayedBatchMs = 10_000;

export function checkStops(it: Case): Check {
  const { operation, report } = it;
  const stops: Change[] = [];
  let batch: Change[] = [];
  return {
    onChange(change, before) {
      if (!isStop(it, change, before)) return;
      const { name, labels } = change.object.metadata;
      const joins = (first: Change) =>
        batch.length < (operation.batch ?? 1) &&
        wereSentTogether(it, first, change) &&
        first.object.metadata.labels.zone === labels.zone;
      if (!batch[0] || !joins(batch[0])) batch = [];
      checkOthers(it, change, before, new Set([...batch, change].map(({ object }) => object.metadata.name)));
      batch.push(change);

      stops.push(change);
      // A rollback stops a pod again, and so does each new attempt at a revision that was rolled back.
      const allowed = operation.goesBack ? 2 * operation.attempts : 1;
      if (stops.filter(({ object }) => object.metadata.name === name).length > allowed)
        report('a crash loses nothing', `${name} was stopped twice`);
      const decided = decidedAt(it, change);
      if (operation.halts.some(({ from, to }) => from + raceMs < decided && decided < to))
        report('holds still', `${name} stopped after a pause or an abort had exited 0`);
    },
  };
}

function wereSentTogether({ evidence, operation }: Case, first: Change, next: Change): boolean {
  const { name, uid } = first.object.metadata;
  const gapMs = next.seenAt - first.seenAt;
  const last = notesBefore(evidence, next).findLast(({ pod, event }) => pod === name && event === 'healthy');
  return gapMs < batchMs || (operation.faults.length > 0 && gapMs < delayedBatchMs && last?.uid === uid);
}

function checkOthers(it: Case, change: Change, pod: any, batch: Set<string>) {
  const { evidence, operation, world, report } = it;
  // A pod that is itself down may always be replaced.
  if (!isReady(pod)) return;
  const said = notesBefore(evidence, change);
  const lastRead = decidedAt(it, change) - raceMs;
  const isSuperseded = revisionOf(pod) !== world.get(`StatefulSet/${appOf(pod)}`)?.status.updateRevision;
  // One that a bad revision made sick waits only for the others to be Ready.
  const isBroken = !!envOf(pod, 'FAULT') && isSuperseded && !healthOf(said, pod);
  const wasJustEvicted = (name: string) =>
    it.changes.some(
      ({ object: { metadata }, seenAt }) =>
        metadata.name === name &&
        evidence.evicted.includes(metadata.uid) &&
        seenAt <= change.seenAt &&
        firstSeenStopping(it, metadata.uid) > lastRead,
    );

  for (const app of operation.together?.includes(appOf(pod)) ? operation.together : [appOf(pod)]) {
    for (let ordinal = 0; ordinal < (world.get(`StatefulSet/${app}`)?.spec.replicas ?? 0); ordinal++) {
      const name = `${app}-${ordinal}`;
      const other = world.get(`Pod/${name}`);
      const health = other && healthOf(said, other);
      const caughtUp = health?.event === 'healthy' || health?.time > lastRead;
      if (batch.has(name) || (other && isReady(other) && (caughtUp || isBroken)) || wasJustEvicted(name)) continue;
      const state = !other ? 'missing' : isReady(other) ? 'not caught up' : 'not Ready';
      const guarantee =
        state !== 'not caught up'
          ? 'one at a time'
          : operation.inherits
            ? 'never silently unprotected'
            : envOf(other, 'FAULT') === 'mute'
              ? 'unknown is unhealthy'
              : 'one at a time';
      report(guarantee, `${pod.metadata.name} stopped while ${name} was ${state}`);
    }
  }
}

function firstSeenStopping({ changes }: Case, uid: string): number {
  return changes.find(({ object: { metadata } }) => metadata.uid === uid && metadata.deletionTimestamp)?.seenAt ?? 0;
}
