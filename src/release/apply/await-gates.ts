import { setTimeout as sleep } from 'node:timers/promises';
import type { Kube } from '../../kube/kube.js';
import { checkQueryGates, readQueryGates } from '../../rollout/gates/prometheus.js';
import { formatDuration, toMs } from '../../spec/duration.js';
import { PawlError } from '../../spec/errors.js';
import type { Policy } from '../../spec/policy.js';
import { type QueryGate, queryGatesOf } from '../../spec/query-gates.js';
import { isStatefulSet } from '../identity.js';
import type { ReleaseLock } from '../lock.js';
import type { Draft } from '../revision/draft.js';
import { describeRelease } from '../store/heads.js';

export interface GateOptions {
  gates: QueryGate[];
  stableFor: string;
  /** Default: the release's timeout. */
  gateTimeout?: string;
}

interface GateCheckOptions {
  wait?: boolean;
  undoing: boolean;
  hasStatefulSets: boolean;
  /** The caller's credentials are not the worker's, and need not reach Prometheus. */
  isPlan?: boolean;
}

const intervalMs = 1000;

/** Refuses a release whose `prometheus` gates could never pass, or would not be read. */
export async function checkReleaseGates(
  kube: Kube,
  policy: Policy | undefined,
  { wait, undoing, hasStatefulSets, isPlan }: GateCheckOptions,
): Promise<void> {
  const layers = [policy, ...Object.values(policy?.statefulSets ?? {})];
  const gates = layers.flatMap((rules) => queryGatesOf(rules, { undoing }));
  if (gates.length > 0 && wait === false && !hasStatefulSets && !undoing) {
    const why = 'with --wait=false they are read only between the pods of a StatefulSet, and there is none';
    throw new PawlError(
      'input',
      `policy: the prometheus gates would apply to nothing: ${why}\n  Leave out --wait=false.`,
    );
  }
  await checkQueryGates(kube, gates, { mayBeForbidden: isPlan });
}

export function checkPlannedGates(kube: Kube, { options, render }: Draft, wait: boolean | undefined): Promise<void> {
  const hasStatefulSets = render.objects.some(isStatefulSet);
  return checkReleaseGates(kube, options.rollout, { wait, undoing: false, hasStatefulSets, isPlan: true });
}

/** Waits until a release's `prometheus` gates have passed for `stableFor`. A retry starts that time again. */
export async function awaitGates({ activity, kube, ref, timeoutMs }: ReleaseLock, options: GateOptions): Promise<void> {
  const stableMs = toMs(options.stableFor);
  const limitMs = options.gateTimeout ? toMs(options.gateTimeout) : timeoutMs;
  for (let passingSince: number | undefined; ; await sleep(intervalMs, undefined, { signal: activity.signal })) {
    const readAt = performance.now();
    const failing = (await readQueryGates(kube, options.gates)).find(({ passed }) => !passed);
    if (failing) {
      passingSince = undefined;
      // Time on the `stable` clock belongs to streaks that broke. Counting it makes a flapping gate time out.
      if (activity.chargeTime('stable') + activity.chargeTime('gate') >= limitMs) {
        const cause = `gate ${failing.gate} did not pass in ${formatDuration(limitMs)}: the query ${failing.saw}`;
        throw new PawlError('failed', `${describeRelease(ref)}: ${cause}`);
      }
      activity.report({ waitingFor: `the query ${failing.saw}, so gate ${failing.gate} fails` });
      continue;
    }
    const passedMs = readAt - (passingSince ??= readAt);
    if (passedMs >= stableMs) return;
    activity.chargeTime('stable');
    const soFar = formatDuration(passedMs - (passedMs % 1000));
    activity.report({ waitingFor: `the gates to hold for ${formatDuration(stableMs)} (${soFar} so far)` });
  }
}
