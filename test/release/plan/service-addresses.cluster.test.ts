import { expect } from 'vitest';
import { until } from '../../support/index.js';
import { hook, object, test } from '../fixtures.js';

// The server assigns the node ports up to 30085 last, so each test can name some of its own.
const on = (...nodePorts: number[]) => ({
  ports: nodePorts.map((nodePort, index) => ({ name: `p${index}`, port: 80 + index, nodePort })),
});
const balancer = (name: string, spec: object) =>
  object('v1', 'Service', name, { spec: { type: 'LoadBalancer', ...on(0), ...spec } });
const immutable = { loadBalancerClass: 'example.com/new' };
const recreate = { allowRecreate: true, wait: false };
const recreated = { name: 'app', costs: [expect.stringContaining('cluster IP')] };

test.concurrent(
  'a recreated Service keeps its node ports, among others that are taken',
  async ({ release, expect }) => {
    const local = { externalTrafficPolicy: 'Local' };
    const neighbour = balancer('other', on(30_042, 30_043, 30_046));
    await release.apply(
      [balancer('app', { ...local, ...on(30_041), healthCheckNodePort: 30_045 }), neighbour],
      recreate,
    );
    const next = (spec: object) => [balancer('app', { ...immutable, ...local, ...spec }), neighbour];

    const twice = next({
      ports: on(30_041, 30_041).ports.map((port, i) => ({ ...port, protocol: i ? 'UDP' : 'TCP' })),
    });
    await expect(release.client.plan(release.request(twice, recreate))).rejects.toThrow(/create .*already allocated/);

    const kept = { ...on(30_050, 30_041, 30_051), healthCheckNodePort: 30_045 };
    await release.apply(next(kept), recreate);
    expect((await release.live(balancer('app', {}))).spec).toMatchObject({ ...immutable, ...kept });
  },
);

test.concurrent(
  'a Service is not deleted for an address that its successor cannot get',
  async ({ release, releaseOn, proxy, expect }) => {
    await release.apply([balancer('app', {}), balancer('other', {})], recreate);
    const [own, other] = [await release.live(balancer('app', {})), await release.live(balancer('other', {}))];
    const next = (spec: object) => [balancer('app', { ...immutable, ...spec }), balancer('other', {})];

    await expect(release.apply(next({ clusterIP: other.spec.clusterIP }), recreate)).rejects.toMatchObject({
      kind: 'input',
      message: expect.stringMatching(/already allocated to Service .*\/other/),
    });
    await expect(release.apply(next(on(8080)), recreate)).rejects.toThrow('8080 is outside 30000-32767');
    expect((await release.live(own)).metadata.uid).toBe(own.metadata.uid);

    const confined = releaseOn({ kubeconfig: proxy.kubeconfig });
    const plan = (clusterIP: string) => confined.client.plan(confined.request(next({ clusterIP }), recreate));
    // The server assigns the lowest addresses last, too.
    const free = own.spec.clusterIP.replace(/\d+\.\d+$/, '0.13');
    expect((await plan(free)).changes).toContainEqual(expect.objectContaining(recreated));
    const message = 'User "alice" cannot list resource "services" at the cluster scope';
    proxy.inject({ method: 'GET', path: '/api/v1/services', fault: { status: 403, message } });
    await expect(plan(free)).rejects.toThrow('may not list the Services of all namespaces');
    expect((await plan(own.spec.clusterIP)).changes).toContainEqual(expect.objectContaining(recreated));
  },
);

test.concurrent(
  "a policy on node ports passes a recreated Service that obeys it, even at its range's end",
  async ({ release, namespace, kube, sweep, expect }) => {
    const admission = (kind: string, spec: object) =>
      object('admissionregistration.k8s.io/v1', kind, namespace, { spec });
    const rule = { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['services'] };
    const policy = [
      admission('ValidatingAdmissionPolicy', {
        matchConstraints: { resourceRules: [rule] },
        validations: [
          { expression: 'object.spec.ports.all(p, p.nodePort >= 30060 && p.nodePort <= 30065)', message: 'our range' },
          { expression: "object.spec.sessionAffinity == 'None'", message: 'no affinity' },
        ],
      }),
      admission('ValidatingAdmissionPolicyBinding', {
        policyName: namespace,
        validationActions: ['Deny'],
        matchResources: { namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } } },
      }),
    ];
    sweep(...policy);
    await release.apply([balancer('app', on(30_065))], recreate);
    for (const one of policy) await kube.create(one, { manager: 'test' });
    const outside = { ...balancer('probe', on(30_069)), metadata: { name: 'probe', namespace } };
    await until(() =>
      kube.create(outside, { manager: 'test', dryRun: true }).then(
        () => false,
        (error) => /our range/.test(error.message),
      ),
    );
    const plan = (spec: object) =>
      release.client.plan(release.request([balancer('app', { ...immutable, ...on(30_065), ...spec })], recreate));

    expect((await plan({})).changes).toMatchObject([recreated]);
    await expect(plan({ sessionAffinity: 'ClientIP' })).rejects.toThrow(/no affinity\n.*tried on free node ports/);
  },
);

test.concurrent(
  'a hook may take the place of its earlier self in a full quota',
  async ({ release, namespace, kube, expect }) => {
    const named = (name: string) =>
      hook(object('v1', 'Service', name, { spec: { ports: [{ port: 80 }] } }), 'pre-install,pre-upgrade');
    const map = (value: string) => object('v1', 'ConfigMap', 'app', { data: { value } });
    await release.apply([named('app'), map('1')]);
    const quota = object('v1', 'ResourceQuota', 'full', { metadata: { namespace }, spec: { hard: { services: '1' } } });
    await kube.create(quota, { manager: 'test' });
    await until(async () => (await release.live(quota)).status?.used?.services === '1');

    const plan = (name: string) => release.client.plan(release.request([named(name), map('2')]));
    expect((await plan('app')).changes).toMatchObject([{ kind: 'ConfigMap', action: 'configured' }]);
    await expect(plan('second')).rejects.toThrow('exceeded quota');
  },
);
