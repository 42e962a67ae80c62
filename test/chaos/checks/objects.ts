// What was written and deleted, other than pods.
import { isDeepStrictEqual } from 'node:util';
import type { Change } from '../evidence.js';
import { type Case, type Check, headOf, isMember, isRecord, keyOf } from './world.js';

export function checkObjects(it: Case): Check {
  const { operation, report } = it;
  /** Each revision runs its hook once. One that has failed is followed by another. */
  let mayRunHook = true;
  return {
    onChange(change, before) {
      const { type, object } = change;
      const [was, is] = [headOf(before), headOf(object)];
      if (is && was?.state !== is.state && ['failed', 'aborted'].includes(is.state)) mayRunHook = true;
      if (was?.state === 'deployed' && is?.state === 'superseded' && was.updatedAt !== is.updatedAt)
        report('success is observed', `${keyOf(object)} lost the time at which it was deployed`);
      const isHook = object.kind === 'Job' && object.metadata.annotations?.['helm.sh/hook'];
      // The next attempt runs a failed hook again, even if a crash has kept the revision from being marked as failed.
      if (isHook && type === 'MODIFIED' && object.status?.failed && operation.attempts > 1) mayRunHook = true;
      if (isHook && type === 'ADDED') {
        if (!mayRunHook) report('a crash loses nothing', `the hook ${object.metadata.name} ran again`);
        mayRunHook = false;
      }
      if (type === 'DELETED') checkDeletion(it, change);
      if (!operation.idle || !isWrite(before, change) || object.kind === 'Pod') return;
      // Staging is how a request reaches a worker. An unchanged one needs none, so there pawl's own Secrets count too.
      if (operation.idle === 'repeat') report('no change, no write', `${keyOf(object)} was ${type.toLowerCase()}`);
      else if (!isRecord(object))
        report('never silently unprotected', `${keyOf(object)} was written by a command that had to be refused`);
    },
  };
}

/** "Prune only our own". Pods, Jobs and records come and go by other rules. */
function checkDeletion({ operation, evidence, changes, report }: Case, { object, at }: Change) {
  if (['Pod', 'Job'].includes(object.kind) || isRecord(object) || evidence.evicted.includes(object.metadata.uid))
    return;
  const key = keyOf(object);
  const pruned = (what: string) => report('prune only our own', `${key} was ${what}`);
  if (object.kind === 'PersistentVolumeClaim' || !object.metadata.labels?.chart) return pruned('deleted');
  if (object.kind === 'StatefulSet' && operation.remakes) return;
  if (operation.expectedCode !== 0 && !operation.goesBack) pruned('pruned by an apply that failed');
  if (operation.manifests?.some((each) => keyOf(each) === key) ?? true) pruned('pruned, and the chart still has it');
  // Each release of a stack prunes at its own end, and each attempt that is rolled back at its own.
  const isOwnPod = ({ object: pod }: Change) =>
    isMember(pod) && (!operation.needs || pod.metadata.labels.app === object.metadata.labels.chart);
  const stillRolling = changes.some((each) => each.at > at && each.type === 'ADDED' && isOwnPod(each));
  if (stillRolling && !(operation.goesBack && operation.attempts > 1)) pruned('pruned before the pods had rolled');
}

function isWrite(before: any, { type, object }: Change): boolean {
  const written = ({ status, metadata: { resourceVersion, ...metadata }, ...rest }: any) => ({ metadata, ...rest });
  return type !== 'MODIFIED' || !before || !isDeepStrictEqual(written(before), written(object));
}
