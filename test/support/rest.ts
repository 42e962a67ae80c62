// The API server's paths and lists, for the tests that talk to it without starting kubectl.

const resourcesByGroup = {
  '/api/v1': ['configmaps', 'events', 'persistentvolumeclaims', 'pods', 'secrets', 'services'],
  '/apis/apps/v1': ['daemonsets', 'deployments', 'statefulsets'],
  '/apis/batch/v1': ['cronjobs', 'jobs'],
  '/apis/coordination.k8s.io/v1': ['leases'],
  '/apis/networking.k8s.io/v1': ['networkpolicies'],
  '/apis/policy/v1': ['poddisruptionbudgets'],
};

/** Undefined where it takes kubectl's discovery to tell. */
export function collectionPath(resource: string, namespace: string | undefined): string | undefined {
  const group = Object.entries(resourcesByGroup).find(([, resources]) => resources.includes(resource))?.[0];
  return group && namespace && `${group}/namespaces/${namespace}/${resource}`;
}

/** As kubectl prints them: each with its kind, and without managed fields. */
export function itemsOf({ apiVersion, kind, items }: any): any[] {
  return items.map(({ metadata: { managedFields, ...metadata }, ...rest }: any) => ({
    apiVersion,
    kind: kind.replace(/List$/, ''),
    metadata,
    ...rest,
  }));
}
