import { podsQuery } from '../kube/api/selector.js';
import type { Kube } from '../kube/kube.js';
import { describeRef, type LiveObject, type ObjectRef, type Pod, type StatefulSet } from '../kube/objects.js';
import { containerStatusesOf } from '../kube/status/pod-state.js';
import { readiness } from '../kube/status/readiness.js';
import { groupKind, isStatefulSet } from '../release/identity.js';
import { workloadKinds } from '../release/pod-config/references.js';
import type { Revision } from '../release/revision/revision.js';
import { readQueryGates } from '../rollout/gates/prometheus.js';
import { checkGates, type GateCheck } from '../rollout/observe/check-gates.js';
import { rulesFor } from '../rollout/plan/resolve-policy.js';
import type { ActivityContext } from '../runtime/activity-context.js';
import { concurrently } from '../runtime/concurrently.js';
import type { ClusterRef } from '../spec/fields.js';
import type { Policy } from '../spec/policy.js';
import { queryGatesOf } from '../spec/query-gates.js';
import type { Reading } from '../spec/status.js';
import { onFailureOfRelease, type Problem } from './judge-soak.js';

type Seen = Pick<Problem, 'kind' | 'message'>;

/** Reads a deployed revision's gates and workloads once. No problem means that it is healthy. */
export async function readHealth(
  activity: ActivityContext,
  { context, cluster }: ClusterRef,
  { namespace, inventory, options: { rollout: policy } }: Revision,
  since: number,
): Promise<Problem[]> {
  const connect = (where: { namespace?: string }): Promise<Kube> =>
    activity.connect({ context, cluster, namespace: where.namespace });
  const workloads = inventory.filter((entry) => !entry.hook && workloadKinds.includes(groupKind(entry)));
  const queries = await readQueryGates(await connect({ namespace }), queryGatesOf(policy));
  const problems = await concurrently(workloads, async (ref) => readWorkload(await connect(ref), ref, policy, since));
  return [
    ...failedQueries(queries).map((seen) => ({ ...seen, onFailure: onFailureOfRelease(policy) })),
    ...problems.flat(),
  ];
}

async function readWorkload(kube: Kube, ref: ObjectRef, policy: Policy | undefined, since: number): Promise<Problem[]> {
  const live = await kube.get(ref);
  const isSet = live && isStatefulSet(ref);
  const rules = isSet ? rulesFor(live, policy) : { ...policy, onFailure: onFailureOfRelease(policy) };
  const { onFailure = 'halt', podTimeout } = rules;
  const seen: Seen[] = live ? await crashesOf(kube, live, since) : [{ kind: 'pod', message: 'it does not exist' }];
  if (live) seen.push(...(isSet ? await gatesOf(kube, live as StatefulSet, policy) : unreadiness(live)));
  return seen.map(({ kind, message }) => ({ kind, message: `${describeRef(ref)}: ${message}`, onFailure, podTimeout }));
}

function failedQueries(readings: Reading[]): Seen[] {
  return readings
    .filter(({ passed }) => !passed)
    .map(({ gate, saw }) => ({ kind: 'gate', message: `${gate}: ${saw}` }));
}

function unreadiness(workload: LiveObject): Seen[] {
  const { state, reason } = readiness(workload);
  return state === 'ready' ? [] : [{ kind: 'pod', message: reason }];
}

async function gatesOf(kube: Kube, set: StatefulSet, policy: Policy | undefined): Promise<Seen[]> {
  const check = await checkGates(kube, set, policy);
  if (check.passed) return [];
  const queries = failedQueries(check.queries);
  // With a failed query there is a problem either way, and it has the shorter time limit.
  return queries.length > 0 ? queries : podProblemsOf(set, check);
}

function podProblemsOf(set: StatefulSet, { pods, replicas }: GateCheck): Seen[] {
  const down = pods.find(({ ready }) => !ready);
  if (down) return [{ kind: 'pod', message: `${down.name} is not Ready${down.problem ? `: ${down.problem}` : ''}` }];
  const failing = pods.flatMap(({ name, readings }) =>
    readings.filter((reading) => !reading.passed).map(({ gate, saw }) => `${gate}: ${name} ${saw}`),
  );
  const isWhole = (set.status?.readyReplicas ?? 0) >= replicas;
  if (failing[0] && isWhole) return [{ kind: 'gate', message: failing[0] }];
  return [{ kind: 'pod', message: `not all of its ${replicas} pods are available` }];
}

/** A container that crashes and is Ready again within seconds would pass every reading. */
async function crashesOf(kube: Kube, workload: LiveObject, since: number): Promise<Seen[]> {
  const pods = (await kube.list<Pod>(podsQuery(workload))).filter((pod) => belongsTo(pod, workload));
  return pods
    .flatMap((pod) =>
      containerStatusesOf(pod).flatMap(({ name, lastState }): Seen[] => {
        const { finishedAt = '', exitCode, reason = 'Error' } = lastState?.terminated ?? {};
        if (!(Date.parse(finishedAt) >= since)) return [];
        const how = `${reason}, exit code ${exitCode}`;
        return [{ kind: 'crash', message: `container ${name} of ${pod.metadata.name} has restarted (${how})` }];
      }),
    )
    .slice(0, 1);
}

/** A selector may also match the pods of a Job. */
function belongsTo({ metadata }: Pod, { kind, metadata: { name, uid } }: LiveObject): boolean {
  const owner = metadata.ownerReferences?.find(({ controller }) => controller);
  if (metadata.deletionTimestamp || !owner) return false;
  return kind === 'Deployment' ? owner.name === `${name}-${metadata.labels?.['pod-template-hash']}` : owner.uid === uid;
}
