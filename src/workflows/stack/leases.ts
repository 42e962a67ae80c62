// A stack has one Lease in each cluster, and takes it only when a stage reaches that cluster.
import { workflowInfo } from '@temporalio/workflow';
import type { SealedPlace } from '../../activities/stack.js';
import type { LeaseNamespace } from '../../spec/lease.js';
import { runActivity, runLocallyFirst } from '../frame/activities.js';
import { failureOf } from '../frame/failures.js';
import { noteTaken } from '../frame/lease-sync.js';
import { planIdStart, type StackRun, type Stage } from './state.js';

/** In the order in which the stages reach them. The namespace is for a worker that may not use `default`. */
function placesOf(stages: Stage[]): LeaseNamespace[] {
  const applies = stages.flatMap(({ releases }) => releases.map(({ apply }) => apply));
  return [...new Set(applies.map(({ cluster }) => cluster))].map((cluster) => {
    const here = applies.filter((apply) => apply.cluster === cluster);
    return { context: here[0]!.context, cluster, namespace: here.map(({ namespace }) => namespace).sort()[0] };
  });
}

const countUpTo = (stages: Stage[], index: number): number => placesOf(stages.slice(0, index + 1)).length;

export function useStackLeases({ run, stages }: StackRun): void {
  const places = placesOf(stages);
  const first = countUpTo(stages, 0);
  run.useLeases(places.slice(0, first));
  run.ownLeases()!.later = places.slice(first);
}

/** A stage with nothing to write takes no Lease (guarantee "no change, no write"). */
export async function reachStage(stack: StackRun, stage: Stage): Promise<void> {
  const { run, stages } = stack;
  const own = run.ownLeases()!;
  own.places.push(...own.later!.splice(0, countUpTo(stages, stages.indexOf(stage)) - own.places.length));
  if (!stage.unchanged) await takeLeases(stack);
}

/** Takes the Lease in every cluster so far, and inherits a pause that an interrupted run has left in any of them. */
export async function takeLeases({ run, stages }: StackRun): Promise<void> {
  const own = run.ownLeases()!;
  if (own.taken?.length !== own.places.length) {
    const clusters = await run.pausable(() => runActivity("Take the stack's Leases", 'takeStackLeases', undefined));
    const indexes = clusters.map((cluster) => own.places.findIndex((place) => place.cluster === cluster));
    noteTaken(own, indexes);
  }
  const names = new Set(stages[0]!.releases.map(({ apply }) => apply.release));
  run.begin({ detail: `${names.size === 1 ? 'release' : 'releases'} ${[...names].join(', ')}` });
}

/** Deletes this run's charts, values and plans from the clusters, and those that an interrupted run has left. */
export async function deleteSealed({ run, input, stages }: StackRun, hasSucceeded: boolean): Promise<void> {
  const own = run.ownLeases()!;
  const held = (own.taken ?? []).map((index) => own.places[index]!.cluster);
  const places = new Map<string, SealedPlace>();
  const planned = stages.filter(({ isPlanned }) => isPlanned).flatMap(({ releases }) => releases);
  for (const entry of stages.flatMap(({ releases }) => releases)) {
    const { apply } = entry;
    const { context, cluster, sealed } = apply;
    const olderThan = held.includes(cluster) ? workflowInfo().startTime.getTime() : undefined;
    const placeAt = (namespace: string): SealedPlace => {
      const key = `${cluster}/${namespace}`;
      if (!places.has(key)) places.set(key, { context, cluster, namespace, ids: [], olderThan });
      return places.get(key)!;
    };
    if (sealed) placeAt(sealed.namespace).ids.push(sealed.id);
    if (planned.includes(entry)) placeAt((sealed ?? apply).namespace).ids.push(planIdStart());
    // The earlier run may have found the release's namespace missing, and used the context's.
    if (olderThan) for (const namespace of [apply.namespace, 'default']) placeAt(namespace);
  }
  if (places.size === 0) return;
  const request = { stack: input.name, places: [...places.values()] };
  const start = hasSucceeded ? runLocallyFirst : runActivity;
  const warnings = await run
    .finally(() => start('Delete the sealed charts and values', 'deleteSealed', request))
    .catch((error: unknown) => [`the stack's Secrets were not deleted: ${failureOf(error)?.message}`]);
  run.warnings.push(...warnings);
}
