import { compareRelease } from '../../../src/release/plan/compare-release.js';
import { transient } from '../../../src/spec/errors.js';
import {
  getObject,
  kubectl,
  listObjects,
  pawl,
  pawlOk,
  uniqueName,
  writeChart,
  writeFile,
} from '../../support/index.js';
import { connectKube } from '../direct.js';
import { hook, object, test } from '../fixtures.js';

const service = (port: number, metadata = {}) => ({
  ...object('v1', 'Service', 'app', { spec: { ports: [{ port }] } }),
  metadata: { name: 'app', ...metadata },
});
const setFinalizers = (namespace: string, finalizers: string[]) =>
  kubectl(['patch', 'service/app', '--type=merge', '-p', JSON.stringify({ metadata: { finalizers } })], { namespace });
const templates = {
  'templates/map.yaml': 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}\ndata: {port: "{{ .Values.port }}"}\n',
  'templates/service.yaml':
    'apiVersion: v1\nkind: Service\nmetadata: {name: app}\nspec: {ports: [{port: {{ .Values.port }}}]}\n',
};

test.concurrent(
  'a stack writes nothing if a release for a new namespace is invalid',
  async ({ namespace, scratch, expect }) => {
    const [chart, fresh] = [writeChart(scratch, templates), uniqueName('test')];
    const releases = [
      { name: 'one', chart, namespace, values: { port: 80 } },
      { name: 'two', chart, namespace: fresh, createNamespace: true, needs: ['one'], values: { port: 99_999 } },
    ];

    const { code, stderr } = await pawl(['run', '-f', writeFile(scratch, 'stack.yaml', { name: namespace, releases })]);

    expect(stderr).toMatch(new RegExp(`Service ${fresh}/app: .*between 1 and 65535[^]*tried in the namespace default`));
    expect(code).toBe(2);
    expect(await listObjects('services,secrets', { namespace })).toEqual([]);
    expect(await kubectl(['get', 'namespace', fresh, '--ignore-not-found'])).toBe('');
  },
);

test.concurrent('for a new namespace, only validation counts, and nothing is written', async ({ proxy, expect }) => {
  const [kube, namespace] = [await connectKube(proxy.kubeconfig), uniqueName('test')];
  const check = (objects: any[], hooks: any[] = []) => {
    const render = { chart: { name: 'test', version: '1' }, crds: [], hooks, objects };
    const release = { namespace, release: 'app', options: {}, render };
    return compareRelease(kube, release, [], { phases: ['pre-install'], deployed: false });
  };
  const badHook = hook(service(0), 'pre-install');
  const unknownField = object('v1', 'ConfigMap', 'app', { date: {} });

  // The namespace `default` has a Service of this name.
  expect((await check([service(80), service(80, { name: 'kubernetes' })])).warnings).toEqual([]);
  const requests = [{ name: 'gpu', exactly: { deviceClassName: 'gpu', adminAccess: true } }];
  await check([object('resource.k8s.io/v1', 'ResourceClaim', 'app', { spec: { devices: { requests } } })]);
  await expect(check([], [badHook])).rejects.toThrow('spec.ports[0].port');
  await expect(check([unknownField])).rejects.toThrow('--disable-openapi-validation');
  expect(proxy.requests.filter(({ write }) => write)).toEqual([]);

  const refuse = (status: number, message: string) =>
    proxy.inject({ path: '/namespaces/default/', fault: { status, message } });
  const warning = `objects in ${namespace} may get no dry run before that namespace exists`;
  for (const [status, message, warnings] of [
    [400, 'admission webhook "only-here" denied the request', []],
    [403, 'exceeded quota: only-here', []],
    [403, 'status unknown for quota: only-here', []],
    [403, 'User "alice" cannot create resource "services"', [warning]],
    [500, 'Internal error occurred: failed calling webhook "only-here"', [warning]],
  ] as const) {
    const rule = refuse(status, message);
    expect([(await check([service(80)])).warnings, rule.hits() > 0], message).toEqual([warnings, true]);
    rule.remove();
  }
  refuse(500, 'etcdserver: leader changed');
  await expect(check([service(80)])).rejects.toMatchObject({ kind: transient });
});

test.concurrent(
  'the successor of an object that is being deleted is checked before the first write',
  async ({ namespace, scratch, proxy, defer, expect }) => {
    const release = ['app', writeChart(scratch, templates), '-n', namespace, '--set'];
    await pawlOk(['apply', ...release, 'port=80']);
    await setFinalizers(namespace, ['example.com/hold']);
    defer(() => setFinalizers(namespace, []));
    await kubectl(['delete', 'service/app', '--wait=false'], { namespace });

    const { code, stderr } = await pawl(['apply', ...release, 'port=99999', '--timeout', '5s']);

    expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining('spec.ports[0].port') });
    expect((await getObject('configmap/app', { namespace })).data).toEqual({ port: '80' });
    expect((await pawlOk(['plan', ...release, 'port=81'])).stdout).toContain('create Service');
    for (const [status, message, code] of [
      [403, 'create not allowed while custom resource definition is terminating', 0],
      [403, 'exceeded quota: services', 0],
      [409, 'admission webhook "a.b" denied the request: a duplicate', 1],
      [403, 'admission webhook "a.b" denied the request: exceeded quota: its own', 1],
      [403, 'User "alice" cannot create resource "services"', 1],
    ] as const) {
      const rule = proxy.inject({ method: 'POST', path: '/services', fault: { status, message } });
      const plan = await pawl(['plan', ...release, 'port=81', '--kubeconfig', proxy.kubeconfig]);
      expect([plan.code, rule.hits() > 0], message).toEqual([code, true]);
      rule.remove();
    }
  },
);

test.concurrent(
  'of all conflicts, only a name that is taken passes the dry run of a hook',
  async ({ namespace, proxy, expect }) => {
    const kube = await connectKube(proxy.kubeconfig);
    const render = {
      chart: { name: 'test', version: '1' },
      crds: [],
      hooks: [hook(service(80), 'pre-install')],
      objects: [],
    };
    const checkWith = async (reason: string, message: string) => {
      const rule = proxy.inject({ method: 'POST', path: '/services', fault: { status: 409, reason, message } });
      const release = { namespace, release: 'app', options: {}, render };
      const outcome = await compareRelease(kube, release, [], { phases: ['pre-install'], deployed: false }).then(
        () => 'passed',
        (error) => error.kind,
      );
      rule.remove();
      return [outcome, rule.hits() > 0];
    };

    expect(await checkWith('AlreadyExists', 'services "app" already exists')).toEqual(['passed', true]);
    expect(await checkWith('Conflict', 'Operation cannot be fulfilled on resourcequotas')).toEqual([transient, true]);
    expect(await checkWith('AlreadyExists', 'admission webhook "a.b" denied the request')).toEqual(['refused', true]);
  },
);

test.concurrent(
  'a Service that is made again may ask for its own node ports, and for no other',
  async ({ release, namespace, defer, expect }) => {
    const balancer = (name: string, spec: object = {}) =>
      object('v1', 'Service', name, {
        spec: { type: 'LoadBalancer', externalTrafficPolicy: 'Local', ports: [{ port: 80 }], ...spec },
      });
    const plan = (spec: object) =>
      release.client.plan(release.request([balancer('app', spec)], { allowRecreate: true }));
    await release.apply([balancer('app'), balancer('other')], { wait: false });
    const [own, other] = [(await release.live(balancer('app'))).spec, (await release.live(balancer('other'))).spec];
    const on = ({ ports }: any, more = {}) => ({ ports: [{ port: 80, nodePort: ports[0].nodePort }], ...more });
    const [immutable, { healthCheckNodePort }] = [{ loadBalancerClass: 'example.com/new' }, own];

    for (const spec of [on(own, immutable), { ...immutable, healthCheckNodePort }])
      expect((await plan(spec)).changes[0]!.costs).toEqual([expect.stringContaining('cluster IP')]);
    for (const spec of [on(other, immutable), { ...immutable, healthCheckNodePort: other.healthCheckNodePort }])
      await expect(plan(spec)).rejects.toMatchObject({ kind: 'input', message: expect.stringMatching('allocated') });
    await expect(plan(on(own, { ...immutable, sessionAffinity: 'Sticky' }))).rejects.toThrow('sessionAffinity');

    const planHook = (spec: object) =>
      release.client.plan(release.request([hook(balancer('app', spec), 'pre-upgrade')]));
    await planHook(on(own));
    await expect(planHook(on(other))).rejects.toThrow('already allocated');

    await setFinalizers(namespace, ['example.com/hold']);
    defer(() => setFinalizers(namespace, []));
    await kubectl(['delete', 'service/app', '--wait=false'], { namespace });
    const ports = [
      { ...on(own).ports[0], name: 'old' },
      { name: 'new', port: 81, nodePort: 30_008 },
    ];
    expect((await plan({ clusterIP: own.clusterIP, ports })).changes[0]).toMatchObject({
      name: 'app',
      action: 'created',
    });
    await expect(plan(on(other))).rejects.toThrow('already allocated');
  },
);
