// How the command ended, and whether the cluster then was as it said.
import { isDeepStrictEqual } from 'node:util';
import { type Case, type Check, envOf, healthOf, isReady, keyOf, partitionOf, podsOf } from './world.js';

export function checkOutcome(it: Case): Check {
  const { operation, report } = it;
  const { code, expectedCode } = operation;
  return {
    atEnd() {
      if (code === null) report('a crash loses nothing', 'it did not end');
      else if (code !== expectedCode) {
        const unearned = operation.idle === 'refused' ? 'never silently unprotected' : 'success is observed';
        report(code === 0 ? unearned : 'a crash loses nothing', `it ended with ${code}, not ${expectedCode}`);
      }
      for (const { verb, state, truth } of operation.looks) {
        if (!truth.includes(state))
          report('success is observed', `on another machine ${verb} said ${state}, not ${truth.join(' or ')}`);
      }
      if (code !== 0 && !(operation.goesBack && code === expectedCode)) return;
      checkPods(it);
      checkManifests(it);
    },
  };
}

function checkPods({ evidence, operation, world, report }: Case) {
  const said = evidence.journal.filter(({ time }) => time <= operation.endedAt);
  const unmet = (what: string) => report('success is observed', what);
  for (const [app, { stamp, image, config, storage }] of Object.entries(operation.wanted)) {
    const set = world.get(`StatefulSet/${app}`);
    const pods = podsOf(world, app).filter((pod) => set || !pod.metadata.deletionTimestamp);
    const replicas = (set ?? world.get(`Deployment/${app}`))?.spec.replicas;
    if (pods.length !== replicas) unmet(`${app} has ${pods.length} pods of ${replicas}`);
    if (set && partitionOf(set) !== 0) unmet(`${app} did not get its update strategy back`);
    for (const pod of pods) {
      const { name, uid } = pod.metadata;
      const started = said.findLast((note) => note.uid === uid && note.event === 'start');
      const size = world.get(`PersistentVolumeClaim/data-${name}`)?.status.capacity?.storage;
      if ((stamp && envOf(pod, 'STAMP') !== stamp) || (image && pod.spec.containers[0].image !== image))
        unmet(`${name} is on an old revision`);
      else if (!isReady(pod) || (set && healthOf(said, pod)?.event !== 'healthy')) unmet(`${name} is not healthy`);
      if (config && started?.detail !== config) unmet(`${name} runs on the configuration "${started?.detail}"`);
      if (storage && size !== storage) unmet(`the volume of ${name} has ${size}, not ${storage}`);
    }
  }
}

function checkManifests({ operation: { manifests, faults }, world, report }: Case) {
  if (!manifests) return;
  for (const manifest of manifests) {
    const { stringData, ...written } = structuredClone(manifest);
    const live = world.get(keyOf(manifest));
    if (stringData) written.data = mapValues(stringData, (text) => Buffer.from(text).toString('base64'));
    if (faults.includes('scaling')) delete written.spec?.replicas;
    if (!isWithin(written, live) || !isDeepStrictEqual(written.data, live.data))
      report('what you wrote is applied', `${keyOf(manifest)} is not as the chart wrote it`);
  }
  for (const [key, { kind, metadata }] of world) {
    const isDropped = metadata.labels?.chart && !manifests.some((each) => keyOf(each) === key);
    if (isDropped && !['PersistentVolumeClaim', 'Job'].includes(kind) && !metadata.deletionTimestamp)
      report('prune only our own', `${key} was left behind`);
  }
}

function mapValues(map: Record<string, string>, change: (value: string) => string) {
  return Object.fromEntries(Object.entries(map).map(([key, value]) => [key, change(value)]));
}

function isWithin(part: any, whole: any): boolean {
  if (typeof part !== 'object') return part === whole;
  return whole != null && Object.entries(part).every(([key, value]) => isWithin(value, whole[key]));
}
