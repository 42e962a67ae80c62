import type { V1ValidatingWebhook } from '@kubernetes/client-node';
import { matchesRule } from '../../kube/api/admission.js';
import { matchesSelector } from '../../kube/api/selector.js';
import { unlessForbidden } from '../../kube/errors.js';
import type { Kube } from '../../kube/kube.js';
import { describeRef, type KubeObject, type Raw, refOf } from '../../kube/objects.js';
import { PawlError } from '../../spec/errors.js';

/** As the server stores it, with its defaults. A mutating one has the same fields. */
type Webhook = Raw<V1ValidatingWebhook>;

const configurationKinds = ['ValidatingWebhookConfiguration', 'MutatingWebhookConfiguration'];

/** For a Service that is about to be deleted. A webhook behind it answers the dry run, and then cannot admit the create. */
export async function checkServedWebhooks(kube: Kube, service: KubeObject): Promise<void> {
  const [namespace, ...lists] = await Promise.all([
    kube
      .get({ apiVersion: 'v1', kind: 'Namespace', name: service.metadata.namespace! }, { metadataOnly: true })
      .catch(unlessForbidden),
    ...configurationKinds.map((kind) =>
      kube.list({ apiVersion: 'admissionregistration.k8s.io/v1', kind }).catch(unlessForbidden),
    ),
  ]);
  const webhook = lists
    .flatMap((configurations = []) => configurations.flatMap(({ webhooks = [] }) => webhooks as Webhook[]))
    .find((one) => blocksOwnService(one, service, namespace?.metadata.labels));
  if (!webhook) return;
  throw new PawlError(
    'refused',
    `${describeRef(refOf(service))} serves the webhook ${webhook.name}, which could not admit it again once it is deleted\n` +
      "  give the new Service another name, or first exempt it with the webhook's objectSelector or namespaceSelector",
  );
}

/** `matchConditions`, and a namespace whose labels are unknown, count as a match. */
export function blocksOwnService(
  { clientConfig, failurePolicy, rules = [], objectSelector = {}, namespaceSelector = {} }: Webhook,
  { metadata }: KubeObject,
  namespaceLabels?: Record<string, string>,
): boolean {
  return (
    clientConfig.service?.name === metadata.name &&
    clientConfig.service.namespace === metadata.namespace &&
    failurePolicy !== 'Ignore' &&
    matchesSelector(objectSelector, metadata.labels) &&
    (!namespaceLabels || matchesSelector(namespaceSelector, namespaceLabels)) &&
    rules.some((rule) => matchesRule(rule, 'CREATE', '', 'services') && rule.scope !== 'Cluster')
  );
}
