import type { V1ResourceRule, V1RuleWithOperations, V1SubjectRulesReviewStatus } from '@kubernetes/client-node';
import type { Call } from '../connection/transport.js';
import { hasStatus, KubeError } from '../errors.js';
import { stringifyJson } from '../json.js';
import type { Raw } from '../objects.js';

export type AdmissionRule = Raw<V1RuleWithOperations>;
export type AccessRule = Raw<V1ResourceRule>;

type Send = <T>(call: Call) => Promise<T>;

interface Configuration {
  webhooks?: { rules?: AdmissionRule[] }[];
  spec?: { matchConstraints?: { resourceRules?: AdmissionRule[] } };
}

const group = '/apis/admissionregistration.k8s.io';
const subject = 'cluster: read its admission rules';

/** From 1.36 a server can also load webhooks and policies from its own files, and no API lists those. */
export function listsAllAdmission(gitVersion: string): boolean {
  return Number(/^v1\.(\d+)\./.exec(gitVersion)?.[1]) < 36;
}

/** The rules of every admission webhook and policy, bound or not. Undefined if they cannot all be known. */
export function readAdmissionRules(send: Send): Promise<AdmissionRule[] | undefined> {
  const list = async (path: string): Promise<Configuration[]> =>
    (await send<{ items?: Configuration[] }>({ subject, path: `${group}/${path}` })).items ?? [];
  const listIfServed = (path: string): Promise<Configuration[]> =>
    list(path).catch((error: unknown) => {
      if (hasStatus(error, 404)) return [];
      throw error;
    });
  // Not from cached discovery, which may be older than the server's last restart.
  async function listPreviews(): Promise<Configuration[]> {
    const { versions } = await send<{ versions: { version: string }[] }>({ subject, path: group });
    const paths = versions.flatMap(({ version }) =>
      version === 'v1' ? [] : [`${version}/validatingadmissionpolicies`, `${version}/mutatingadmissionpolicies`],
    );
    return (await Promise.all(paths.map(listIfServed))).flat();
  }
  return Promise.all([
    send<{ gitVersion: string }>({ subject, path: '/version' }),
    list('v1/validatingwebhookconfigurations'),
    list('v1/mutatingwebhookconfigurations'),
    listIfServed('v1/validatingadmissionpolicies'),
    listPreviews(),
  ]).then(
    ([{ gitVersion }, ...lists]) => (listsAllAdmission(gitVersion) ? lists.flat().flatMap(rulesOf) : undefined),
    unknownIfRefused,
  );
}

/** For a list in an admission or access rule, where `*` stands for everything. */
export function namesAny(list: string[] | undefined, ...items: string[]): boolean {
  return !!list?.some((one) => one === '*' || items.includes(one));
}

/** Whatever the resource's version and scope. The server counts the resource itself among `plural/*`. */
export function matchesRule(rule: AdmissionRule, operation: string, apiGroup: string, plural: string): boolean {
  return (
    namesAny(rule.operations, operation) &&
    namesAny(rule.apiGroups, apiGroup) &&
    namesAny(rule.resources, plural, `${plural}/*`, '*/*')
  );
}

function rulesOf({ webhooks = [], spec }: Configuration): AdmissionRule[] {
  return [...webhooks.flatMap(({ rules = [] }) => rules), ...(spec?.matchConstraints?.resourceRules ?? [])];
}

/** What these credentials may do in a namespace. Undefined if an authorizer, such as a webhook, cannot list its rules. */
export function readAccessRules(send: Send, namespace: string): Promise<AccessRule[] | undefined> {
  return send<{ status?: V1SubjectRulesReviewStatus }>({
    subject: `namespace ${namespace}: read the user's permissions`,
    path: '/apis/authorization.k8s.io/v1/selfsubjectrulesreviews',
    method: 'POST',
    body: stringifyJson({ apiVersion: 'authorization.k8s.io/v1', kind: 'SelfSubjectRulesReview', spec: { namespace } }),
    retry: 'always',
  }).then(({ status }) => (status?.incomplete === false ? status.resourceRules : undefined), unknownIfRefused);
}

function unknownIfRefused(error: unknown): undefined {
  if (error instanceof KubeError) return undefined;
  throw error;
}
