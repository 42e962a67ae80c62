import type { Kube } from '../../../src/kube/kube.js';
import { withMetadata } from '../../../src/kube/objects.js';
import { appliedEntry } from '../../../src/release/plan/compare-object.js';
import { compareRelease } from '../../../src/release/plan/compare-release.js';
import { desiredObjects } from '../../../src/release/plan/desired-objects.js';
import { as } from '../../kube/fixtures.js';
import { until } from '../../support/index.js';
import { connectKube } from '../direct.js';
import { object, test } from '../fixtures.js';

// Webhooks and policies count for the whole cluster, so each test keeps to a kind that no other test's rules name.
const names = ['a', 'b', 'c', 'd', 'e'];
const versioned = (objects: any[], version: string) => objects.map((one) => withMetadata(one, { labels: { version } }));
const releaseOf = (namespace: string, objects: any[]) => ({
  ...{ namespace, release: 'app', options: {} },
  render: { chart: { name: 'test', version: '1' }, crds: [], hooks: [], objects },
});

/** Applies the objects as a release would, and returns the check of a later revision. */
async function installed(kube: Kube, namespace: string, objects: any[]) {
  const desired = await desiredObjects(kube, releaseOf(namespace, versioned(objects, '1')));
  const inventory = await Promise.all(
    desired.map(async ({ object }) => appliedEntry(object, await kube.apply(object, { manager: 'pawl' }))),
  );
  return (user: Kube, next: any[], detail = false) =>
    compareRelease(user, releaseOf(namespace, versioned(next, '2')), inventory, {
      phases: [],
      deployed: false,
      detail,
    });
}

test.concurrent(
  'like objects share a dry run, and a bad one among them is refused',
  async ({ kube, namespace, proxy, expect }) => {
    const user = await connectKube(proxy.kubeconfig);
    const dryRuns = () => proxy.requests.splice(0).filter(({ dryRun }) => dryRun).length;
    const service = (name: string, clusterIP = 'None') =>
      object('v1', 'Service', name, { spec: { clusterIP, ports: [{ port: 80 }] } });
    const old = names.map((name) => service(name));
    const all = [...old, ...names.map((name) => service(`new-${name}`))];
    const check = await installed(kube, namespace, old);

    const { changes } = await check(user, all);
    expect(changes.map(({ action }) => action)).toEqual([
      ...names.map(() => 'configured'),
      ...names.map(() => 'created'),
    ]);
    expect(dryRuns()).toBe(2);
    await check(user, all, true);
    expect(dryRuns()).toBeGreaterThanOrEqual(10);

    await expect(check(user, [...all, service('new.f')])).rejects.toThrow(/Service \S+\/new\.f: .*metadata\.name/);
    await expect(check(user, all.with(4, service('e', '10.96.7.7')))).rejects.toThrow(/Service \S+\/e: .* is invalid/);

    dryRuns();
    proxy.inject({ path: '/mutatingwebhookconfigurations', fault: 403 });
    await check(user, all);
    expect(dryRuns()).toBe(10);
  },
);

const rules = (group: string, resource: string) => [
  { apiGroups: [group], apiVersions: ['v1'], operations: ['UPDATE'], resources: [resource] },
];
const admission = (kind: string, name: string, rest: object) =>
  object('admissionregistration.k8s.io/v1', kind, name, rest);
const within = (namespace: string) => ({ matchLabels: { 'kubernetes.io/metadata.name': namespace } });

const webhook = (kind: string, group: string, resource: string) => (namespace: string) => [
  admission(kind, namespace, {
    webhooks: [
      {
        ...{ name: 'only-e.pawl.test', sideEffects: 'None', admissionReviewVersions: ['v1'] },
        ...{ rules: rules(group, resource), namespaceSelector: within(namespace) },
        matchConditions: [{ name: 'e', expression: 'object.metadata.name == "e"' }],
        clientConfig: { service: { namespace, name: 'absent' } },
      },
    ],
  }),
];
const policy = (namespace: string) => [
  admission('ValidatingAdmissionPolicy', namespace, {
    spec: {
      matchConstraints: { resourceRules: rules('', 'serviceaccounts'), namespaceSelector: within(namespace) },
      validations: [{ expression: 'object.metadata.name != "e"', message: 'only-e' }],
    },
  }),
  admission('ValidatingAdmissionPolicyBinding', namespace, {
    spec: { policyName: namespace, validationActions: ['Deny'] },
  }),
];

test.concurrent.for([
  ['policy', 'v1', 'ServiceAccount', policy],
  [
    'validating webhook',
    'policy/v1',
    'PodDisruptionBudget',
    webhook('ValidatingWebhookConfiguration', 'policy', 'poddisruptionbudgets'),
  ],
  [
    'mutating webhook',
    'networking.k8s.io/v1',
    'NetworkPolicy',
    webhook('MutatingWebhookConfiguration', 'networking.k8s.io', 'networkpolicies'),
  ],
] as const)(
  'a new %s that refuses one of several like objects is heard',
  async ([, apiVersion, kind, guard], { kube, namespace, sweep, expect }) => {
    const objects = names.map((name) => object(apiVersion, kind, name));
    const check = await installed(kube, namespace, objects);
    await check(kube, objects);

    sweep(...guard(namespace));
    for (const one of guard(namespace)) await kube.apply(one, as);
    const probe = withMetadata(objects[4], { namespace, labels: { probe: 'yes' } });
    const isRefused = () =>
      kube.apply(probe, { ...as, dryRun: true }).then(
        () => false,
        (error) => /only-e/.test(error.message),
      );
    await until(isRefused);
    await expect(check(kube, objects)).rejects.toThrow(/\/e: .*only-e/);
  },
);

test.concurrent(
  'a user who may patch only some names is refused the others',
  async ({ kube, namespace, proxy, sweep, expect }) => {
    const rbac = 'rbac.authorization.k8s.io';
    const objects = names.map((name) => object(`${rbac}/v1`, 'Role', name));
    const check = await installed(kube, namespace, objects);
    const may = (verbs: string[], resourceNames?: string[]) => ({
      apiGroups: [rbac],
      resources: ['roles'],
      verbs,
      resourceNames,
    });
    const reads = { apiGroups: ['admissionregistration.k8s.io'], resources: ['*'], verbs: ['list'] };
    const grants = [
      object(`${rbac}/v1`, 'ClusterRole', namespace, {
        rules: [reads, may(['get', 'list', 'create', 'update']), may(['patch'], names.slice(0, 4))],
      }),
      object(`${rbac}/v1`, 'ClusterRoleBinding', namespace, {
        roleRef: { apiGroup: rbac, kind: 'ClusterRole', name: namespace },
        subjects: [{ apiGroup: rbac, kind: 'User', name: namespace }],
      }),
    ];
    sweep(...grants);
    for (const one of grants) await kube.apply(one, as);
    proxy.inject({ before: ({ headers }) => (headers['impersonate-user'] = namespace) });
    const user = await connectKube(proxy.kubeconfig);
    await until(() => user.admissionRules());

    await expect(check(user, objects)).rejects.toThrow(/Role \S+\/e: .*may not patch/);
  },
);
