import { expect } from 'vitest';
import { refOf } from '../../../src/kube/objects.js';
import { until } from '../../support/index.js';
import { hook, object, settings, test } from '../fixtures.js';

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
  async ({ release, releaseOn, proxy, kube, sweep, expect }) => {
    await release.apply([balancer('app', {}), balancer('other', {})], recreate);
    const [own, other] = [await release.live(balancer('app', {})), await release.live(balancer('other', {}))];
    const next = (spec: object) => [balancer('app', { ...immutable, ...spec }), balancer('other', {})];

    await expect(release.apply(next({ clusterIP: other.spec.clusterIP }), recreate)).rejects.toMatchObject({
      kind: 'input',
      message: expect.stringMatching(/already allocated to Service .*\/other/),
    });
    await expect(release.apply(next(on(8080)), recreate)).rejects.toThrow('8080 is outside 30000-32767');
    // The server assigns the lowest addresses last, too.
    const [free, reserved] = ['0.13', '0.14'].map((end) => own.spec.clusterIP.replace(/\d+\.\d+$/, end));
    for (const spec of [{ clusterIP: free }, on(30_055)])
      await expect(release.apply([...next(spec), balancer('new', spec)], recreate)).rejects.toThrow(
        'give each its own',
      );
    await expect(release.apply([...next({}), balancer('new', { ports: {} })], recreate)).rejects.toMatchObject({
      kind: 'input',
    });
    const parentRef = { group: 'example.com', resource: 'gateways', name: 'edge' };
    const address = object('networking.k8s.io/v1', 'IPAddress', reserved, { spec: { parentRef } });
    sweep(address);
    await kube.create(address, { manager: 'test' });
    await expect(release.apply(next({ clusterIP: reserved }), recreate)).rejects.toThrow('an IPAddress object');
    expect((await release.live(own)).metadata.uid).toBe(own.metadata.uid);

    const confined = releaseOn({ kubeconfig: proxy.kubeconfig });
    const plan = (clusterIP: string) => confined.client.plan(confined.request(next({ clusterIP }), recreate));
    expect((await plan(free)).changes).toContainEqual(expect.objectContaining(recreated));
    const message = 'User "alice" cannot list resource "services" at the cluster scope';
    proxy.inject({ method: 'GET', path: '/api/v1/services', fault: { status: 403, message } });
    await expect(plan(free)).rejects.toThrow('may not list the Services of all namespaces');
    expect((await plan(own.spec.clusterIP)).changes).toContainEqual(expect.objectContaining(recreated));
  },
);

test.concurrent(
  'a rollback gives a Service its address back, without a list of all Services',
  async ({ releaseOn, proxy, startWorker, expect }) => {
    const { taskQueue } = await startWorker({ kubeconfig: proxy.kubeconfig });
    const release = releaseOn({ taskQueue });
    const { spec } = await release.live({
      ...balancer('', {}),
      metadata: { name: 'kubernetes', namespace: 'default' },
    });
    const [pinned, headless] = [spec.clusterIP.replace(/\d+$/, '15'), 'None'].map((clusterIP) =>
      object('v1', 'Service', 'app', { spec: { clusterIP, selector: { app: 'app' }, ports: [{ port: 80 }] } }),
    );
    await release.apply([pinned]);
    await release.apply([headless], recreate);
    const rule = proxy.inject({
      method: 'GET',
      path: '/api/v1/services',
      fault: { status: 403, message: 'forbidden' },
    });

    await (await release.client.rollback({ release: 'app', allowRecreate: true })).result();

    expect([(await release.live(pinned)).spec.clusterIP, rule.hits() > 0]).toEqual([pinned.spec.clusterIP, true]);
  },
);

test.concurrent(
  'a Service is not deleted in the hope that the same apply raises its quota',
  async ({ release, expect }) => {
    const quota = (version: string) =>
      object('v1', 'ResourceQuota', 'none', {
        metadata: { labels: { version } },
        spec: { hard: { 'services.nodeports': '0' } },
      });
    const headless = object('v1', 'Service', 'app', {
      spec: { clusterIP: 'None', selector: { app: 'app' }, ports: [{ port: 80 }] },
    });
    const { spec } = await release.live({ ...headless, metadata: { name: 'kubernetes', namespace: 'default' } });
    await release.apply([quota('1'), headless]);
    const next = {
      ...headless,
      spec: { ...headless.spec, type: 'NodePort', clusterIP: spec.clusterIP.replace(/\d+$/, '16') },
    };

    await expect(release.apply([quota('2'), next], recreate)).rejects.toThrow('exceeded quota');

    expect((await release.live(headless))?.spec.clusterIP).toBe('None');
  },
);

test.concurrent(
  'a Service is deleted only if a policy allows the node ports on both sides of its own, and a hook if on one',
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
    await release.apply([balancer('app', on(30_059, 30_062, 30_065, 30_066))], recreate);
    for (const one of policy) await kube.create(one, { manager: 'test' });
    const outside = { ...balancer('probe', on(30_069)), metadata: { name: 'probe', namespace } };
    await until(() =>
      kube.create(outside, { manager: 'test', dryRun: true }).then(
        () => false,
        (error) => /our range/.test(error.message),
      ),
    );
    const plan = (spec: object) =>
      release.client.plan(release.request([balancer('app', { ...immutable, ...spec })], recreate));

    expect((await plan(on(30_062))).changes).toMatchObject([recreated]);
    for (const port of [30_059, 30_066])
      await expect(plan(on(port))).rejects.toThrow(/our range\n.*set these in the next/);
    await expect(plan({ ...on(30_062), sessionAffinity: 'ClientIP' })).rejects.toThrow(/no affinity\n.*holds$/);
    await release.client.plan(release.request([hook(balancer('app', on(30_065)), 'pre-upgrade')]));
  },
);

test.concurrent(
  'a Service is not deleted if its new node port was taken after the check',
  async ({ release, namespace, kube, expect }) => {
    const frozen = (value: string) => ({ ...settings('frozen', { value }), immutable: true });
    await release.apply([frozen('1'), balancer('app', {})], recreate);
    const [map, before] = [await release.live(frozen('1')), await release.live(balancer('app', {}))];
    // A finalizer holds the apply in an earlier stage.
    const setFinalizers = (finalizers: string[]) =>
      kube.patch(refOf(map), 'merge', { metadata: { finalizers } }, { manager: 'test' });
    await setFinalizers(['example.com/hold']);
    const upgrade = release.attempt([frozen('2'), balancer('app', { ...immutable, ...on(30_072) })], recreate);
    await until(async () => (await release.live(map)).metadata.deletionTimestamp);

    await kube.create(
      { ...balancer('rival', on(30_072)), metadata: { name: 'rival', namespace } },
      { manager: 'test' },
    );
    await setFinalizers([]);

    expect((await upgrade).error?.message).toContain('already allocated');
    expect((await release.live(before))?.metadata.uid).toBe(before.metadata.uid);
  },
);

test.concurrent(
  'a Service is not deleted if it serves a webhook that has to admit it again',
  async ({ release, namespace, kube, sweep, expect }) => {
    await release.apply([balancer('app', {})], recreate);
    const webhook = {
      ...{ name: 'services.example.com', sideEffects: 'None', admissionReviewVersions: ['v1'] },
      clientConfig: { service: { namespace, name: 'app' } },
      rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['services'] }],
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
    };
    const configuration = object('admissionregistration.k8s.io/v1', 'MutatingWebhookConfiguration', namespace, {
      webhooks: [webhook],
    });
    sweep(configuration);
    await kube.create(configuration, { manager: 'test' });

    await expect(release.client.plan(release.request([balancer('app', immutable)], recreate))).rejects.toMatchObject({
      kind: 'refused',
      message: expect.stringContaining('serves the webhook services.example.com'),
    });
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
