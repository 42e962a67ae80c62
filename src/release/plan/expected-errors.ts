import { KubeError } from '../../kube/errors.js';
import type { KubeObject } from '../../kube/objects.js';
import { definitionsIn, groupKind } from '../identity.js';

export type DryRunErrorTest = (object: KubeObject, error: unknown) => boolean;

const missingNamespace = /namespaces "([^"]+)" not found/;

export function lacksNamespace(error: unknown): boolean {
  return error instanceof KubeError && missingNamespace.test(error.message);
}

/** The server's messages for a missing dependency, each with the dependency's kind. */
const dependencyErrors: [RegExp, string][] = [
  [missingNamespace, 'Namespace'],
  [/serviceaccount "([^"]+)" not found/, 'ServiceAccount'],
  [/\broles\.rbac\.authorization\.k8s\.io "([^"]+)" not found/, 'Role'],
  [/clusterroles\.rbac\.authorization\.k8s\.io "([^"]+)" not found/, 'ClusterRole'],
  [/no PriorityClass with name (\S+) was found/, 'PriorityClass'],
  [/RuntimeClass "([^"]+)" not found/, 'RuntimeClass'],
  [/exceeded quota: ([^,\s]+)/, 'ResourceQuota'],
];

/**
 * Dry-run errors to ignore, because this apply creates or fixes what is missing. `toWrite` is what may be written
 * before the object, and `all` is the whole release.
 */
export function expectedDryRunErrors(toWrite: KubeObject[], all: KubeObject[]): DryRunErrorTest {
  const names = new Set(toWrite.map(({ kind, metadata }) => `${kind}/${metadata.name}`));
  const redefined = definitionsIn(toWrite);
  const isOwnWebhookDown = ownWebhookErrors(all);
  return (object, error) => {
    if (!(error instanceof KubeError)) return false;
    const { status, message } = error;
    if (message.includes('does not support dry run')) return true;
    // The release's own webhook may be down, and this apply may be the fix.
    if (isOwnWebhookDown(error)) return true;
    // The CRD schema that refused the object is about to be replaced.
    if (redefined.has(groupKind(object)) && [400, 422, 500].includes(status)) return true;
    return dependencyErrors.some(([pattern, kind]) => names.has(`${kind}/${pattern.exec(message)?.[1]}`));
  };
}

/** Tests for an error that says that a webhook of these objects is unreachable. */
export function ownWebhookErrors(objects: KubeObject[]): (error: unknown) => boolean {
  const names = objects
    .filter(({ kind, webhooks }) => kind.endsWith('WebhookConfiguration') && Array.isArray(webhooks))
    .flatMap((configuration) => (configuration.webhooks as ({ name?: string } | null)[]).map((hook) => hook?.name));
  return (error) =>
    error instanceof KubeError && names.some((name) => error.message.includes(`failed calling webhook "${name}"`));
}
