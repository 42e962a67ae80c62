/** Temporal runs one workflow per ID (guarantee "one writer"). `cluster` is the UID of `kube-system`. */
export const workflowIds = {
  release: (cluster: string, namespace: string, name: string): string => `release/${cluster}/${namespace}/${name}`,
  releaseRollout: (releaseId: string): string => `${releaseId}/rollout`,
  /** A separate ID, so that the release's ID still leads to its last apply. Both take the release's lock. */
  repair: (cluster: string, namespace: string, name: string): string => `repair/${cluster}/${namespace}/${name}`,
  statefulSet: (cluster: string, namespace: string, name: string): string =>
    `statefulset/${cluster}/${namespace}/${name}`,
  /** A rollout file may span clusters, so its name alone identifies it. */
  rollout: (name: string): string => `rollout/${name}`,
  fleet: (cluster: string, name: string): string => `fleet/${cluster}/${name}`,
  stack: (name: string): string => `stack/${name}`,
};

export function isRepair(workflow: { workflowId: string } | undefined): boolean {
  return !!workflow?.workflowId.startsWith('repair/');
}

export const defaultTaskQueue = 'pawl';

export const defaultHistoryMax = 10;

/** The server-side apply manager of a release's objects. */
export const releaseManager = 'pawl';

/** The field manager of the Secrets in which revisions are stored. */
export const storeManager = 'pawl-store';

/** On every object of a release, so that it can be listed and watched. A label proves no ownership. */
export const releaseLabels = {
  name: 'pawl.dev/release',
  namespace: 'pawl.dev/release-namespace',
};

export const helmAnnotations = { name: 'meta.helm.sh/release-name', namespace: 'meta.helm.sh/release-namespace' };

export const presetNames = [
  'etcd',
  'cockroachdb',
  'redis',
  'valkey',
  'postgres',
  'vault',
  'openbao',
  'patroni',
  'rabbitmq',
  'mongodb',
  'opensearch',
  'elasticsearch',
] as const;

/** What tells a preset file from a misspelt name: a folder or an extension. */
export const presetPathPattern = /[/\\]|\.([Yy][Aa]?[Mm][Ll]|json|JSON)$/;
