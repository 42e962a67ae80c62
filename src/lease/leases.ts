import { unlessForbidden } from '../kube/errors.js';
import type { Kube } from '../kube/kube.js';
import type { ActivityContext, Leases, LockHolder } from '../runtime/activity-context.js';
import { nextWindow } from '../runtime/windows.js';
import { commandFor } from '../spec/commands.js';
import { PawlError, transient } from '../spec/errors.js';
import type { LeaseContext, LeaseControls, LeaseNamespace, LeaseRef, LeaseSet } from '../spec/lease.js';
import { isRepair } from '../spec/names.js';
import { combine, forChild, lost, type ObservedControls, readControls } from './controls.js';
import { guarded } from './guard.js';
import { leaseLocationOf, type LeaseServices, locationKey } from './location.js';
import { changeLease, deleteLease, getLease, isHeldBy, type Lease, leaseName, leaseOfLock } from './record.js';
import { assertExpired, takeLease } from './take.js';

/** Writes that follow each other share one read of the Leases for this long. */
const maxReadAgeMs = 1000;
/** Asking Temporal costs more than reading a Lease. No pod is stopped on an answer that is not fresh. */
const maxParentStateAgeMs = 250;

type Read = { at: number; controls: Promise<ObservedControls> };

interface LeasedActivity extends Pick<ActivityContext, 'signal' | 'report' | 'assertActive'> {
  workflowId: string;
  /** Ends the activity, and passes the controls to its workflow. */
  stop(controls: LeaseControls): never;
}

export class ActivityLeases implements Leases {
  private readonly reads = new Map<string, Read>();
  private freshSince = -Infinity;
  private hasBegun = false;
  private beganInWindow = false;

  /** `services.connect` must return a cluster that is not guarded. */
  constructor(
    private readonly services: LeaseServices,
    private readonly activity: LeasedActivity,
    private readonly context: LeaseContext,
  ) {}

  guard(kube: Kube): Kube {
    return guarded(kube, async (act) => {
      const cluster = await kube.clusterId();
      let read = this.reads.get(cluster);
      if (!read || performance.now() - read.at > maxReadAgeMs) read = this.read(cluster);
      const onlyIfLost = act === 'command' || (this.hasBegun && this.context.stops === 'first');
      this.enforce(await read.controls, onlyIfLost);
      // What was done inside a window is recorded even after it has closed.
      if (!onlyIfLost && act === 'write') this.enforceWindows();
      this.hasBegun = true;
    });
  }

  assertMayWrite(): Promise<void> {
    this.freshSince = performance.now();
    return this.assertNotStopped();
  }

  async assertNotStopped(): Promise<void> {
    const clusters = new Set(await Promise.all(this.context.own.places.map((place) => this.clusterOf(place))));
    this.enforce(combine(await Promise.all([...clusters].map((cluster) => this.read(cluster).controls))));
    this.enforceWindows();
  }

  assertInWindow(): void {
    const next = this.context.windows && nextWindow(this.context.windows, Date.now());
    if (next) this.activity.stop({ nextWindow: next });
    this.beganInWindow = true;
  }

  markBegun(): void {
    this.hasBegun = true;
  }

  async take(): Promise<LeaseRef[]> {
    const { services, activity } = this;
    const { own, parent } = this.context;
    // A stack has a Lease in each of its clusters.
    const fleetPlace = parent?.places.find(({ cluster }) => cluster === own.places[0]?.cluster) ?? parent?.places[0];
    const fleetLocation = parent && (await leaseLocationOf(services, parent, fleetPlace!));
    const fleet = fleetLocation && {
      namespace: fleetLocation.namespace,
      name: fleetLocation.name,
      runId: parent.holder.runId,
    };
    const taken = new Map<number, LeaseRef>();
    for (const [index, place] of own.places.entries()) {
      const location = await leaseLocationOf(services, own, place);
      const outcome = await takeLease(services, activity, own, location, index);
      if (outcome === 'lost') activity.stop(lost(location));
      const { kube, namespace, name } = location;
      services.unavailable[outcome === 'taken' ? 'delete' : 'add'](locationKey(location));
      if (outcome !== 'taken') continue;
      taken.set(index, { cluster: await kube.clusterId(), namespace, name, runId: own.holder.runId, fleet });
    }
    if (taken.size > 0) await services.startRenewing({ ...own, durationMs: services.leaseMs }, [...taken.keys()]);
    await this.assertNotStopped();
    return [...taken.values()];
  }

  async isStale(holder: LockHolder, closed: boolean): Promise<boolean> {
    const kube = await this.kubeFor(holder.lease);
    const lease = kube && (await leaseOfLock(kube, holder));
    if (!kube || !lease) return closed;
    if (lease === 'gone') return true;
    if (!closed) await assertExpired(this.activity, kube, lease);
    await this.assertFleetNotPaused(kube, holder);
    // This workflow takes over that same Lease before it writes, and inherits any pause in it.
    if (lease.name === leaseName(this.context.own.holder.workflowId)) return true;
    if (lease.paused && !lease.aborted && !isRepair(lease.holder)) throw leftPaused(lease);
    // If the holder was only frozen, the missing Lease stops its next write.
    if (!closed) await deleteLease(kube, lease);
    return true;
  }

  async abort(holder: LockHolder): Promise<void> {
    const kube = await this.kubeFor(holder.lease);
    const lease = kube && (await leaseOfLock(kube, holder));
    if (!kube || !lease || lease === 'gone' || lease.remainingMs === 0) return;
    const after = await changeLease(kube, lease, (now) =>
      isHeldBy(now, lease.holder) && !now.aborted ? { aborted: true } : undefined,
    );
    if (after)
      throw new PawlError(transient, `the workflow ${holder.workflowId} has been aborted and has not ended yet`);
  }

  /** A fleet's pause is only in the fleet's Lease, and reserves its StatefulSets for the next run of that fleet. */
  private async assertFleetNotPaused(kube: Kube, { lease }: LockHolder): Promise<void> {
    const fleet =
      lease?.fleet && (await getLease(kube, lease.fleet.namespace, lease.fleet.name).catch(unlessForbidden));
    if (!fleet?.paused || fleet.aborted) return;
    if (fleet.holder.workflowId !== this.context.parent?.holder.workflowId) throw leftPaused(fleet);
  }

  private enforce(controls: ObservedControls, onlyIfLost = false): void {
    this.activity.assertActive();
    if (controls.lost || (!onlyIfLost && this.context.stops !== 'none' && (controls.ended ?? controls.paused))) {
      this.activity.stop({ ended: controls.ended, paused: controls.paused });
    }
  }

  private enforceWindows(): void {
    if (!this.context.outlastsWindow || !this.beganInWindow) this.assertInWindow();
  }

  /** Reads only the Leases in one cluster, so that cleaning up there does not depend on reaching the others. */
  private read(cluster: string): Read {
    const { own, parent } = this.context;
    const inherited = parent ? [this.controlsOf(parent, cluster).then(forChild)] : [];
    const controls = Promise.all([this.controlsOf(own, cluster), ...inherited]).then(combine);
    const read = { at: performance.now(), controls };
    this.reads.set(cluster, read);
    controls.catch(() => this.reads.delete(cluster));
    return read;
  }

  private async controlsOf(set: LeaseSet, cluster: string): Promise<ObservedControls> {
    const { services } = this;
    const reads = set.places.map(async (place, index): Promise<ObservedControls> => {
      if ((await this.clusterOf(place)) !== cluster) return {};
      return readControls(services, set, await leaseLocationOf(services, set, place), index);
    });
    return combine(await Promise.all([...reads, this.abortIfOrphaned(set)]));
  }

  /** Once a parent has been reset, its end no longer cancels the children that it had before. */
  private async abortIfOrphaned({ holder }: LeaseSet): Promise<ObservedControls> {
    if (holder.workflowId === this.activity.workflowId || this.context.stops === 'none') return {};
    const { services } = this;
    const notBefore = Math.max(this.freshSince, performance.now() - maxParentStateAgeMs);
    const question = `${holder.workflowId} ${holder.runId}`;
    if ((await services.parentStates.get(question, () => services.workflowState(holder), notBefore)) === 'running')
      return {};
    return { ended: `the workflow ${holder.workflowId}, which started it, has ended` };
  }

  private async clusterOf(place: LeaseNamespace): Promise<string> {
    return place.cluster ?? (await this.services.connect({ context: place.context })).clusterId();
  }

  private async kubeFor(ref: LeaseRef | undefined): Promise<Kube | undefined> {
    for (const place of ref ? this.context.own.places : []) {
      const { context, cluster } = place;
      if ((await this.clusterOf(place)) === ref?.cluster) return this.services.connect({ context, cluster });
    }
    return undefined;
  }
}

function leftPaused({ holder: { workflowId } }: Lease): PawlError {
  return new PawlError(
    'refused',
    `the workflow ${workflowId} was paused and then interrupted, and the pause still holds\n` +
      `  Run its command again, or give it up: ${commandFor('abort', workflowId)}`,
  );
}
