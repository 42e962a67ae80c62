import { loadRevision } from '../../../src/release/store/heads.js';
import { as } from '../../kube/fixtures.js';
import { chart, until } from '../../support/index.js';
import { deployment, hook, listed, object, settings, test } from '../fixtures.js';

const forbidden = { status: 403, message: 'no' };

test.concurrent(
  'an unchanged apply writes nothing, and makes requests by kind, not by object',
  async ({ releaseOn, startWorker, proxy, expect }) => {
    const { taskQueue } = await startWorker({ kubeconfig: proxy.kubeconfig });
    const release = releaseOn({ taskQueue, kubeconfig: proxy.kubeconfig });
    await release.apply(chart('bulk'), { values: { count: 50 } });
    proxy.requests.length = 0;
    const result = await release.apply(chart('bulk'), { values: { count: 50 } });
    expect(result).toMatchObject({ changed: false, revision: 1, counts: { unchanged: 50 } });
    const requests = proxy.requests.filter(({ path }) => !path.endsWith('/selfsubjectreviews'));
    expect(requests.filter(({ method, path }) => method !== 'GET' || path.includes('/item-'))).toEqual([]);

    const store = releaseOn({ taskQueue, kubeconfig: proxy.kubeconfig, release: 'db' });
    await store.apply(chart('store'), { values: { replicas: 1, readinessProbe: false } });
    proxy.requests.length = 0;
    await store.apply(chart('store'), { values: { replicas: 1, readinessProbe: false } });
    expect(proxy.writes().map(({ path }) => path)).toEqual([]);
  },
);

test.concurrent(
  'an upgrade that meets a conflict and dies midway resumes, and nothing is left pending',
  async ({ releaseOn, startWorker, proxy, expect }) => {
    const worker = await startWorker({ kubeconfig: proxy.kubeconfig });
    const release = releaseOn({ taskQueue: worker.taskQueue });
    await release.apply([settings('a'), settings('old'), deployment('web')]);
    // A ResourceQuota can answer a create with a conflict, which does not mean that the revision exists.
    proxy.inject({ method: 'POST', when: ({ body }) => body.includes('pawl.dev/head'), times: 1, fault: 409 });
    const crash = proxy.inject({ write: true, path: '/configmaps/new', times: 1, after: () => worker.kill() });
    const handle = await release.start([
      settings('a', { a: '2' }),
      settings('new'),
      deployment('web', { minReadySeconds: 1 }),
    ]);
    await until(() => crash.hits() > 0 && !worker.process().alive());
    await worker.restart();
    expect((await handle.result()).counts).toMatchObject({ created: 1, configured: 2, pruned: 1 });
    expect((await release.live(deployment('web'))).spec.minReadySeconds).toBe(1);
    expect(await release.live(settings('old'))).toBeUndefined();
    expect(await release.states()).toEqual(['1 superseded', '2 deployed']);
  },
);

test.concurrent(
  "a stage that is tried again is named, and a failed revision's hook does not make a crash look like a lost lock",
  async ({ releaseOn, startWorker, proxy, kube, namespace, expect }) => {
    const worker = await startWorker({ kubeconfig: proxy.kubeconfig });
    const release = releaseOn({ taskQueue: worker.taskQueue });
    const objects = (a: string) => [settings('a', { a }), deployment('web')];

    const outage = proxy.inject({ write: true, path: '/deployments/web', fault: 503 });
    const install = await release.start(objects('1'), { wait: false });
    const { steps } = await until(async () => {
      const status = await install.status();
      return status.waitingFor?.includes('trying again') && status.steps[2]?.state === 'running' && status;
    });
    expect(steps.slice(1, 3)).toMatchObject([{ name: 'configuration', state: 'done' }, { name: 'workloads' }]);
    outage.remove();
    await install.result();

    const refusal = proxy.inject({ write: true, path: '/configmaps/a', fault: 403 });
    expect((await release.attempt([...objects('2'), hook(settings('after'), 'post-upgrade')])).state).toBe('failed');
    refusal.remove();
    const crash = proxy.inject({
      method: 'PUT',
      path: '/secrets/pawl.app.v1',
      times: 1,
      after: () => worker.restart(),
    });
    const { state, error } = await release.attempt(objects('3'), { wait: false });

    const { inventory } = await loadRevision(kube, { namespace, release: 'app', revision: 3 });
    expect(inventory.filter(({ pendingWrite }) => pendingWrite)).toMatchObject([{ name: 'after' }]);
    expect([crash.hits(), state, error]).toEqual([1, 'succeeded', undefined]);
    expect(await release.states()).toEqual(['1 superseded', '2 failed', '3 deployed']);
  },
);

test.concurrent(
  'an object whose creation was never answered is pruned later, also after a terminated workflow',
  async ({ releaseOn, startWorker, proxy, temporal, expect }) => {
    const worker = await startWorker({ kubeconfig: proxy.kubeconfig });
    const [faulty, release] = [releaseOn({ taskQueue: worker.taskQueue }), releaseOn({})];
    await release.apply([settings('a')]);
    proxy.inject({ write: true, path: '/configmaps/lost', times: 1, fault: 'lose-reply' });
    proxy.inject({ write: true, path: '/configmaps/lost', skip: 1, fault: forbidden });
    expect((await faulty.attempt([settings('a'), settings('lost')])).state).toBe('failed');

    proxy.inject({ write: true, path: '/configmaps/orphan', times: 1, after: () => worker.kill() });
    const handle = await faulty.start([settings('a'), settings('orphan')]);
    await until(() => !worker.process().alive());
    await temporal.workflow.getHandle(handle.workflowId).terminate();
    expect(await release.states()).toEqual(['1 deployed', '2 failed', '3 interrupted']);

    expect(listed(await release.apply([settings('a')])).sort()).toEqual([
      'pruned ConfigMap lost',
      'pruned ConfigMap orphan',
    ]);
    expect([await release.live(settings('lost')), await release.live(settings('orphan'))]).toEqual([
      undefined,
      undefined,
    ]);
    expect(await release.states()).toEqual(['1 superseded', '2 failed', '3 failed', '4 deployed']);
  },
);

test.concurrent(
  'writes that a frozen worker had under way cannot undo a newer revision',
  async ({ releaseOn, startWorker, proxy, kube, namespace, expect }) => {
    const frozen = await startWorker({ kubeconfig: proxy.kubeconfig });
    const release = releaseOn({ taskQueue: frozen.taskQueue });
    await release.apply([settings('a', { v: '1' })]);
    let letThrough = () => {};
    const late = new Promise<void>((resolve) => (letThrough = resolve));
    const held = proxy.inject({ write: true, path: '/configmaps/', before: () => late });
    const second = await release.start([settings('a', { v: '2' }), settings('b', { v: '2' })]);
    await until(() => held.hits() >= 2);
    frozen.freeze();

    await startWorker({ taskQueue: frozen.taskQueue });
    await second.result();
    await release.apply([settings('a', { v: '3' }), settings('b', { v: '3' })]);
    const before = await kube.list({ apiVersion: 'v1', kind: 'Secret', namespace });
    letThrough();
    frozen.thaw();
    await until(() => proxy.writes().every(({ status }) => status));
    await frozen.kill('SIGTERM');
    expect([(await release.live(settings('a'))).data, (await release.live(settings('b'))).data]).toEqual([
      { v: '3' },
      { v: '3' },
    ]);
    expect(await kube.list({ apiVersion: 'v1', kind: 'Secret', namespace })).toEqual(before);
  },
);

test.concurrent(
  'an object that someone makes between the check and the write is not taken from them',
  async ({ releaseOn, startWorker, proxy, kube, namespace, expect }) => {
    const { taskQueue } = await startWorker({ kubeconfig: proxy.kubeconfig });
    const release = releaseOn({ taskQueue });
    const theirs = object('v1', 'ConfigMap', 'contested', { metadata: { namespace }, data: { theirs: 'yes' } });
    proxy.inject({ write: true, path: '/configmaps/contested', times: 1, before: () => kube.create(theirs, as) });
    const handle = await release.start([settings('contested')]);
    expect((await handle.finished()).error?.message).toMatch(/contested exists and belongs to no release/);
    await release.remove();
    expect((await release.live(settings('contested'))).data).toEqual({ theirs: 'yes' });
  },
);

test.concurrent(
  "a worker's list of namespaces holds for every object and hook",
  async ({ releaseOn, startWorker, namespace, newNamespace, expect }) => {
    const { taskQueue } = await startWorker({ args: ['--allow-namespace', namespace] });
    const release = releaseOn({ taskQueue });
    const outside = object('v1', 'ConfigMap', 'outside', { metadata: { namespace: await newNamespace() } });
    const global = object('rbac.authorization.k8s.io/v1', 'ClusterRole', namespace, { metadata: { namespace } });
    for (const one of [outside, hook(outside, 'post-install'), global]) {
      const { error } = await release.attempt([settings('a'), one]);
      expect(error).toMatchObject({
        kind: 'refused',
        message: expect.stringContaining('may write only to the namespaces'),
      });
      expect([await release.live(one), await release.live(settings('a'))]).toEqual([undefined, undefined]);
    }
    await release.apply([settings('a')]);
  },
);
