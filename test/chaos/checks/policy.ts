// "Never silently unprotected": the hooks, the hand-over, the approval and the order that were asked for.
import { isDeepStrictEqual } from 'node:util';
import type { Change } from '../evidence.js';
import {
  appOf,
  type Case,
  type Check,
  decidedAt,
  envOf,
  healthOf,
  isMember,
  isReady,
  isStop,
  notesBefore,
  podsOf,
  raceMs,
} from './world.js';

const guarantee = 'never silently unprotected';
/** A command that is being killed may overlap with the next. */
const maxHanging = 2;

export function checkPolicy(it: Case): Check {
  const { operation, notes, report } = it;
  return {
    onChange(change, before) {
      if (isStop(it, change, before) && isReady(before)) checkPreparedFor(it, change);
      if (operation.needs?.workload === change.object.metadata.name) checkNeeds(it, change, before);
    },
    atEnd() {
      if (operation.drains) checkDrains(it);
      if (operation.approveAfter) checkApproval(it);
      const piled = notes.findLast(({ event, detail }) => event === 'hang' && Number(detail) > maxHanging);
      if (piled) report('unknown is unhealthy', `${piled.detail} commands of a gate were left hanging in ${piled.pod}`);
    },
  };
}

function checkPreparedFor(it: Case, change: Change) {
  const { evidence, operation, world, report } = it;
  const { name, uid } = change.object.metadata;
  const said = notesBefore(evidence, change);
  const lastHook = said.findLast((note) => note.uid === uid && ['drain', 'drained', 'undrain'].includes(note.event));
  if (operation.drains && healthOf(said, change.object) && lastHook?.event !== 'drained')
    report(guarantee, `${name} stopped without a finished beforePod`);
  if (!operation.leads) return;

  const lastRead = decidedAt(it, change) - raceMs;
  const justMoved = said.some(
    ({ time, event, detail }) => time > lastRead && (event === 'elected' || detail === 'leader'),
  );
  const led = evidence.journal.some((note) => note.uid === uid && note.event === 'stop' && note.detail === 'leader');
  if (led && !justMoved) report(guarantee, `${name} stopped as the leader, with no hand-over`);
  // A leader that the application itself has moved since is a follower like any other.
  const lastMove = said.findLast(
    ({ event, detail }) => ['hand-over', 'elected'].includes(event) || detail === 'leader',
  );
  const stamp = operation.wanted[appOf(change.object)]?.stamp;
  const behind = podsOf(world, appOf(change.object)).find(
    (pod) => pod.metadata.name !== name && envOf(pod, 'STAMP') !== stamp,
  );
  if (lastMove?.event === 'hand-over' && lastMove.uid === uid && behind)
    report(guarantee, `the leader ${name} stopped before its follower ${behind.metadata.name}`);
}

function checkDrains({ operation, notes, world, report }: Case) {
  const drains = notes.filter(({ event }) => event === 'drain');
  for (const name of new Set(drains.map(({ pod }) => pod))) {
    const last = notes.findLast(({ pod, event }) => pod === name && ['drain', 'undrain'].includes(event))!;
    const pod = world.get(`Pod/${name}`);
    if (last.event === 'drain' && pod && !pod.metadata.deletionTimestamp)
      report('a crash loses nothing', `${name} was drained, and never got afterPod`);
    // A hook runs at least once, so any fault may repeat it.
    const runs = drains.filter((note) => note.pod === name).length;
    if (runs > 1 + operation.faults.length) report('a crash loses nothing', `beforePod ran ${runs} times on ${name}`);
  }
}

function checkApproval({ operation, changes, report }: Case) {
  const { approveAfter, approvedAt = Infinity, wanted, plan } = operation;
  const { statefulSet, pods } = approveAfter!;
  const isNew = ({ type, object }: Change) =>
    type === 'ADDED' &&
    isMember(object) &&
    appOf(object) === statefulSet &&
    envOf(object, 'STAMP') === wanted[statefulSet]!.stamp;
  const namesOf = (some: Change[]) => new Set(some.map(({ object }) => object.metadata.name as string));
  const early = namesOf(changes.filter((change) => isNew(change) && change.seenAt < approvedAt)).size;
  // Terminating a release halts its rollout, and after a halt the count starts again.
  const counts = 1 + operation.faults.filter((name) => name === 'workflow terminated').length;
  if (early < pods || early > pods * counts)
    report(guarantee, `${early} pods of ${statefulSet} were updated before the approval, not ${pods}`);
  for (const name of plan ? namesOf(changes.filter(isNew)) : [])
    if (!plan!.includes(name)) report(guarantee, `${name} started on the new revision, and the plan did not name it`);
}

function checkNeeds({ operation: { needs, wanted }, evidence, world, report }: Case, change: Change, before: any) {
  if (!['Deployment', 'StatefulSet'].includes(change.object.kind)) return;
  if (isDeepStrictEqual(before?.spec.template, change.object.spec.template)) return;
  const said = evidence.journal.filter(({ time }) => time <= change.seenAt);
  const pods = podsOf(world, needs!.first).filter((pod) => !pod.metadata.deletionTimestamp);
  const isDone = (pod: any) => envOf(pod, 'STAMP') === wanted[needs!.first]!.stamp && healthOf(said, pod);
  if (pods.length === 0 || !pods.every(isDone))
    report(guarantee, `${needs!.workload} was written before ${needs!.first}, which it needs, had finished`);
}
