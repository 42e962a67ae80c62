// What the application and other people do to the pods. Each waits for a pod that is catching up, so pawl has to read
// the cluster again before it stops another, and cannot plead that it could not have known.
import { renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { writeFile } from '../../support/scratch.js';
import { healthOf } from '../checks/world.js';
import { pathOf } from '../cluster.js';
import type { Note } from '../evidence.js';
import type { Place } from '../script.js';
import { asAPodStarts, type Fault, type Scene } from './scene.js';

function onAHealthyPod(strike: (scene: Scene, pod: any) => Promise<boolean>): Fault['strike'] {
  return async (scene) => {
    if (!(await asAPodStarts(scene))) return false;
    const notes = scene.journal.notes();
    const isUp = (pod: any) =>
      healthOf(notes, pod)?.event === 'healthy' &&
      !notes.some(({ uid, event }) => uid === pod.metadata.uid && event === 'stop');
    const pods = scene.cluster.objects('Pod').filter((pod) => scene.command.rolls!.includes(pod.metadata.labels.app));
    const healthy = pods.filter(isUp);
    return healthy.length > 0 && strike(scene, healthy[scene.random(healthy.length)]);
  };
}

const whoIs = ({ metadata }: any) => ({ pod: metadata.name, uid: metadata.uid });

export async function fallBehind({ dir, journal }: Place, who: Pick<Note, 'pod' | 'uid'>, ms: number) {
  const mark = writeFile(dir, `lag-${who.uid}`, '');
  journal.add(who, 'sick');
  await sleep(ms);
  journal.add(who, 'healthy');
  rmSync(mark, { force: true });
}

const rolls = ({ command }: Scene) => command.rolls;

export const podFaults: Record<string, Fault> = {
  eviction: {
    suits: rolls,
    strike: onAHealthyPod(async ({ cluster, evicted }, pod) => {
      const { uid } = pod.metadata;
      evicted.push(uid);
      const answer = await cluster.send('DELETE', pathOf(pod), { preconditions: { uid } }).catch(() => undefined);
      if (answer && answer.status !== 200) evicted.splice(evicted.indexOf(uid), 1);
      return answer?.status === 200;
    }),
  },
  'pod fell behind': {
    suits: rolls,
    strike: onAHealthyPod((scene, pod) => fallBehind(scene, whoIs(pod), 4000).then(() => true)),
  },
  'leader moved': {
    suits: ({ command }) => command.rolls && command.leads,
    strike: onAHealthyPod(async ({ dir, journal, leader }, pod) => {
      if (leader() === pod.metadata.name) return false;
      renameSync(writeFile(dir, 'vote', `${pod.metadata.name}\n`), join(dir, 'leader'));
      journal.add(whoIs(pod), 'elected');
      return true;
    }),
  },
  scaling: {
    suits: ({ command, operation }) => command.rolls && command.scalable && !operation.faults.includes('scaling'),
    strike: onAHealthyPod(async ({ cluster }, pod) => {
      const set = cluster.objects('StatefulSet').find(({ metadata }) => metadata.name === pod.metadata.labels.app);
      const more = { spec: { replicas: set.spec.replicas + 1 } };
      return (await cluster.send('PATCH', `${pathOf(set)}/scale`, more).catch(() => undefined))?.status === 200;
    }),
  },
};
