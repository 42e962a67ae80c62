import type { Workload } from '../../spec/audit.js';
import type { Change } from '../../spec/changes.js';
import type { ClusterRef } from '../../spec/fields.js';

const workloadKinds = ['Deployment', 'StatefulSet', 'DaemonSet', 'CronJob'];
export const maxWorkloads = 20;

/** Those that get Events. */
export function changedWorkloads({ context, cluster }: ClusterRef, changes: Change[] = []): Workload[] {
  return changes
    .filter(({ action, kind }) => (action === 'created' || action === 'configured') && workloadKinds.includes(kind))
    .slice(0, maxWorkloads)
    .map(({ action, apiVersion, kind, namespace = '', name }) => {
      return { context, cluster, apiVersion, kind, namespace, name, isNew: action === 'created' || undefined };
    });
}
