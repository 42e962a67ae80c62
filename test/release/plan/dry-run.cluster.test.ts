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
import { object, test } from '../fixtures.js';

const service = (port: number, metadata = {}) => ({
  ...object('v1', 'Service', 'app', { spec: { ports: [{ port }] } }),
  metadata: { name: 'app', ...metadata },
});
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
  const hook = service(0, { annotations: { 'helm.sh/hook': 'pre-install' } });
  const unknownField = object('v1', 'ConfigMap', 'app', { date: {} });

  // The namespace `default` has a Service of this name.
  expect((await check([service(80), service(80, { name: 'kubernetes' })])).warnings).toEqual([]);
  const requests = [{ name: 'gpu', exactly: { deviceClassName: 'gpu', adminAccess: true } }];
  await check([object('resource.k8s.io/v1', 'ResourceClaim', 'app', { spec: { devices: { requests } } })]);
  await expect(check([], [hook])).rejects.toThrow('spec.ports[0].port');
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
    const setFinalizers = (finalizers: string[]) =>
      kubectl(['patch', 'service/app', '--type=merge', '-p', JSON.stringify({ metadata: { finalizers } })], {
        namespace,
      });
    await pawlOk(['apply', ...release, 'port=80']);
    await setFinalizers(['example.com/hold']);
    defer(() => setFinalizers([]));
    await kubectl(['delete', 'service/app', '--wait=false'], { namespace });

    const { code, stderr } = await pawl(['apply', ...release, 'port=99999', '--timeout', '5s']);

    expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining('spec.ports[0].port') });
    expect((await getObject('configmap/app', { namespace })).data).toEqual({ port: '80' });
    expect((await pawlOk(['plan', ...release, 'port=81'])).stdout).toContain('create Service');
    for (const fault of [
      { status: 403, message: 'create not allowed while custom resource definition is terminating' },
      { status: 500, message: 'failed to allocate requested HealthCheck NodePort: provided port is already allocated' },
    ]) {
      const rule = proxy.inject({ method: 'POST', path: '/services', fault });
      await pawlOk(['plan', ...release, 'port=81', '--kubeconfig', proxy.kubeconfig]);
      expect(rule.hits()).toBeGreaterThan(0);
      rule.remove();
    }
  },
);
