import { describeRef, type Pod, refOf, type StatefulSet } from '../../kube/objects.js';
import { listPods, setRef } from '../../rollout/observe/read-statefulset.js';
import { hasMark, markPod } from '../../rollout/pod-marks.js';
import type { SetClaim } from '../../rollout/remake/claims.js';
import { concurrently } from '../../runtime/concurrently.js';
import { poll } from '../../runtime/poll.js';
import type { Remake } from '../../spec/changes.js';
import { PawlError } from '../../spec/errors.js';
import { loadLockedRevision, type ReleaseLock } from '../lock.js';
import { claimsFromTemplates, describeClaims, requestSize } from './check-sizes.js';
import { type ClaimState, claimState, isBound, needsNewRequest } from './claim-state.js';

/** A kubelet notices a grown volume when it next syncs the pod, which it does every 60 to 90 seconds. */
const onlineResizeMs = 120_000;

type GrowingClaim = SetClaim & ClaimState & { size: string; mountedBy?: Pod };

async function readClaims({ kube }: ReleaseLock, { sizes = {}, ...where }: Remake): Promise<GrowingClaim[]> {
  const set = await kube.get<StatefulSet>(setRef(where));
  if (!set) throw new PawlError('refused', `${describeRef(setRef(where))}: somebody else deleted it`);
  const [claims, pods] = await Promise.all([claimsFromTemplates(kube, set), listPods(kube, set)]);
  return claims
    .filter(({ claim, template }) => Object.hasOwn(sizes, template) && isBound(claim))
    .map((one) => {
      const size = sizes[one.template]!;
      const mountedBy = pods.find(({ metadata, spec }) => metadata.name === one.pod && spec.nodeName);
      return { ...one, ...claimState(one.claim, size), size, mountedBy };
    });
}

function describeWait(waiting: GrowingClaim[], what: string): string | undefined {
  const failed = waiting.find(({ state }) => state === 'failed');
  if (failed) {
    const why = failed.error ?? 'see its events';
    throw new PawlError('failed', `${describeRef(refOf(failed.claim))} cannot grow to ${failed.size}: ${why}`);
  }
  const error = waiting.find((one) => one.error)?.error;
  return waiting[0] && `${what} ${describeClaims(waiting)} to grow to ${waiting[0].size}${error ? `: ${error}` : ''}`;
}

/**
 * Grows a StatefulSet's claims, those of a scale-down included, and marks the pods whose file systems need a restart.
 * It runs before the remake, so the old claim templates show the next run that this is still to do. Returns how many
 * pods have yet to mount a grown volume.
 */
export async function growClaims(lock: ReleaseLock, { remake }: { remake: Remake }): Promise<number> {
  const { activity, kube, timeoutMs } = lock;
  await loadLockedRevision(lock);
  let claims: GrowingClaim[] = [];
  await poll(lock, 'volumes', async () => {
    // A scale-up may add a claim of the old size meanwhile.
    await concurrently(await readClaims(lock, remake), async ({ claim, size }) => {
      activity.assertActive();
      await requestSize(kube, claim, size);
    });
    claims = await readClaims(lock, remake);
    const waiting = claims.filter(({ state }) => state === 'growing' || state === 'failed');
    return describeWait(waiting, 'the volumes of');
  });

  const stuck = (): GrowingClaim[] => claims.filter(({ state, mountedBy }) => state !== 'grown' && mountedBy);
  // A reset may repeat this step after the remake, and so after the marks. A pod with none is then a replacement that is
  // still starting, and must not restart again (guarantee "a crash loses nothing").
  const live = await kube.get(setRef(remake), { metadataOnly: true });
  if (live?.metadata.uid !== remake.uid) return new Set(stuck().map(({ pod }) => pod)).size;

  // Drivers that can grow a mounted file system report the same condition, until the kubelet has done it.
  const graceMs = remake.restartsPods ? 0 : Math.min(onlineResizeMs, timeoutMs / 2);
  await poll(lock, 'file systems', async () => {
    claims = await readClaims(lock, remake);
    const waitedMs = activity.chargeTime('file systems');
    const mayYetGrow = ({ state, since = Infinity, mountedBy }: GrowingClaim): boolean =>
      state === 'failed' || (!hasMark(mountedBy!, 'restart') && Math.max(waitedMs, kube.now() - since) < graceMs);
    return describeWait(stuck().filter(mayYetGrow), 'the file systems of');
  });

  const pods = new Map(stuck().map(({ pod, mountedBy }) => [pod, mountedBy!]));
  await concurrently([...pods.values()], async (pod) => {
    activity.assertActive();
    await markPod(kube, pod, 'restart', 'a file system resize');
  });
  return pods.size;
}

/** Once the StatefulSet is remade, no later run could tell that a claim was left out. */
export async function assertClaimsGrown(lock: ReleaseLock, remake: Remake): Promise<void> {
  const small = (await readClaims(lock, remake)).filter(({ claim, size }) => needsNewRequest(claim, size));
  if (small.length === 0) return;
  const problem = `${describeClaims(small)} got a volume of the old size after the others had grown`;
  throw new PawlError('failed', `${describeRef(setRef(remake))}: ${problem}; run the command again`);
}

/** After the restarts, waits until each claim reports its new size (guarantee "success is observed"). Returns warnings. */
export async function awaitFileSystems(lock: ReleaseLock, { remake }: { remake: Remake }): Promise<string[]> {
  let left: GrowingClaim[] = [];
  await poll(lock, 'file systems', async () => {
    const pending = (await readClaims(lock, remake)).filter(({ state, mountedBy }) => state !== 'grown' && mountedBy);
    // The policy may leave a StatefulSet's pods alone.
    left = pending.filter(({ mountedBy }) => hasMark(mountedBy!, 'restart'));
    const restarted = pending.filter((one) => !left.includes(one));
    return describeWait(restarted, 'the file systems of');
  });
  return left.length > 0 ? [`the file systems of ${describeClaims(left)} grow only when their pods restart`] : [];
}
