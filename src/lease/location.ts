import { unlessForbidden } from '../kube/errors.js';
import type { Kube } from '../kube/kube.js';
import type { ActivityContext } from '../runtime/activity-context.js';
import type { SharedAnswers } from '../runtime/shared-answers.js';
import {
  fleetLeaseNamespace,
  type LeaseNamespace,
  type LeaseSet,
  type RenewalInput,
  type WorkflowRef,
} from '../spec/lease.js';
import { getLease, leaseName } from './record.js';

export interface LeaseServices extends Pick<ActivityContext, 'connect' | 'workflowState' | 'limits'> {
  leaseMs: number;
  /** The `locationKey`s where this worker's last attempt to take a Lease failed. */
  unavailable: Set<string>;
  /** When the Lease of a fleet or a stack was last readable in its preferred namespace, by `locationKey`. */
  readableAt: Map<string, number>;
  /** What Temporal has lately said of the workflows whose children this worker runs. */
  parentStates: SharedAnswers;
  /** Starts the workflow that renews the holder's Leases, unless it is running. */
  startRenewing(input: RenewalInput, taken: number[]): Promise<void>;
  /** The indexes of the places where the holder has taken a Lease, as its `renewLeases` workflow records them. */
  takenBy(holder: WorkflowRef): Promise<number[]>;
  notify(holder: WorkflowRef): Promise<void>;
  /** The ID of the holder's current run. Undefined once it has closed. */
  currentRun(holder: WorkflowRef): Promise<string | undefined>;
  /** Cancels `workflowId` and returns true if it is a running child of `parent` (of any run, without `runId`). */
  cancelChild(parent: { workflowId: string; runId?: string }, workflowId: string): Promise<boolean>;
}

export interface LeaseLocation {
  kube: Kube;
  namespace: string;
  name: string;
}

/** Each read of a fleet's Lease would otherwise be two. */
const readableForMs = 10_000;

export function locationKey({ kube, namespace }: Omit<LeaseLocation, 'name'>): string {
  return `${kube.context}/${namespace}`;
}

export async function leaseLocationOf(
  services: Pick<LeaseServices, 'connect' | 'limits' | 'readableAt'>,
  { holder }: LeaseSet,
  { context, cluster, namespace }: LeaseNamespace,
): Promise<LeaseLocation> {
  const kube = await services.connect({ context, cluster });
  const name = leaseName(holder.workflowId);
  if (!/^(fleet|stack)\//.test(holder.workflowId)) return { kube, name, namespace: namespace ?? kube.namespace };
  return { kube, name, namespace: await namespaceOfFleet(services, kube, name, namespace) };
}

/**
 * Every run of a fleet or a stack must choose the same namespace, whatever it selects, and that namespace must outlive the run. So
 * a selected namespace is used only where RBAC forbids the preferred one.
 */
async function namespaceOfFleet(
  { limits: { namespaces: allowed }, readableAt }: Pick<LeaseServices, 'limits' | 'readableAt'>,
  kube: Kube,
  name: string,
  selected?: string,
): Promise<string> {
  const preferred = !allowed || allowed.includes(fleetLeaseNamespace) ? fleetLeaseNamespace : allowed.toSorted()[0]!;
  if (!selected || selected === preferred || allowed?.includes(selected) === false) return preferred;
  const key = locationKey({ kube, namespace: preferred });
  if (performance.now() - (readableAt.get(key) ?? -Infinity) < readableForMs) return preferred;
  if (!(await getLease(kube, preferred, name).then(() => true, unlessForbidden))) return selected;
  readableAt.set(key, performance.now());
  return preferred;
}
