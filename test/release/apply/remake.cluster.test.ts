import { startEngine } from '../../lease/rig.js';
import { deletePods, helm3Path, images, kubectl, output, spawnPawl, until } from '../../support/index.js';
import { reset } from '../../support/reset.js';
import { startResizer } from '../../support/resizer.js';
import { claim, object, statefulSet, test } from '../fixtures.js';
import { podsIn } from '../pods.js';

const [oldImage, newImage] = [images.busybox1, images.busybox2];

const claimSpec = (storage: string, storageClassName?: string) => ({
  ...claim('').spec,
  storageClassName,
  resources: { requests: { storage } },
});

function db(storage: string, storageClassName: string | undefined, spec: object = {}, image = oldImage, name = 'db') {
  const template = {
    metadata: { name: 'data' },
    spec: claimSpec(storage, storageClassName),
  };
  const container = { image, volumeMounts: [{ name: 'data', mountPath: '/data' }] };
  // Under this policy the StatefulSet owns its claims, so a careless delete would take them along.
  const persistentVolumeClaimRetentionPolicy = { whenDeleted: 'Delete' };
  return statefulSet(
    name,
    { volumeClaimTemplates: [template], persistentVolumeClaimRetentionPolicy, ...spec },
    container,
  );
}

const claimsIn = (kube: any, namespace: string) => async (of: (claim: any) => unknown) => {
  const claims = await kube.list({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', namespace });
  return Object.fromEntries(claims.map((one: any) => [one.metadata.name, of(one)]));
};
const uid = ({ metadata }: any) => metadata.uid;
const sizes = ({ spec, status }: any) => `${status.capacity.storage} of ${spec.resources.requests.storage}`;
const untilAsked = (handle: { status(): Promise<any> }) =>
  until(async () => (await handle.status()).state !== 'running').then(() => handle.status());

test.concurrent(
  'claims grow under their running pods, and only a file system that needs it restarts one',
  async ({ release, kube, namespace, sandbox, defer, expect }) => {
    await startResizer({ sandbox, namespace, defer });
    const [pods, claims] = [podsIn(namespace), claimsIn(kube, namespace)];
    const chart = (size: string, fixed = '1Mi') => [
      db(size, 'expandable'),
      db(size, 'expandable-on-restart', { replicas: 2 }, oldImage, 'slow'),
      object('v1', 'PersistentVolumeClaim', 'own', { spec: claimSpec(size, 'expandable') }),
      db(fixed, undefined, { replicas: 0 }, oldImage, 'fixed'),
    ];
    // These are what a scale-down leaves.
    for (const [name, storageClassName] of [['data-db-1', 'expandable'], ['data-fixed-0']]) {
      const left = { ...claim(''), metadata: { namespace, name }, spec: claimSpec('1Mi', storageClassName) };
      await kube.create(left, { manager: 'test' });
    }
    await release.apply(chart('1Mi'));
    await until(async () => Object.values(await claims(({ status }) => status.phase)).every((one) => one === 'Bound'));
    const [podUids, claimUids] = [await pods.uids(), await claims(uid)];

    const refused = await release.attempt(chart('2Mi', '2Mi'));
    expect(refused.error).toMatchObject({
      kind: 'refused',
      message: expect.stringMatching(/data-fixed-0 cannot grow/),
    });
    expect(new Set(Object.values(await claims(sizes)))).toEqual(new Set(['1Mi of 1Mi']));
    const plan = await release.client.plan(release.request(chart('2Mi')));
    expect(plan.changes.find(({ name }) => name === 'db')?.costs).toContainEqual(
      expect.stringMatching(/grows data-db-0, data-db-1 from 1Mi to 2Mi/),
    );

    // A gate that fails holds the restarts, although every pod runs the current template.
    const gates = [{ exec: { command: ['test', '-e', '/data/healthy'] } }];
    const upgrade = await release.start(chart('2Mi'), { rollout: { statefulSets: { slow: { gates } } } });
    await until(async () => /gate .*healthy/.test((await upgrade.status()).waitingFor ?? ''));
    expect(await pods.uids()).toEqual(podUids);
    for (const pod of ['slow-0', 'slow-1']) await kubectl(['exec', pod, '--', 'touch', '/data/healthy'], { namespace });

    expect((await upgrade.result()).replaced).toBe(2);
    expect((await pods.uids())['db-0']).toBe(podUids['db-0']);
    expect(await claims(sizes)).toEqual({
      ...{ 'data-db-0': '2Mi of 2Mi', 'data-slow-0': '2Mi of 2Mi', 'data-slow-1': '2Mi of 2Mi' },
      ...{ 'data-db-1': '1Mi of 2Mi', 'data-fixed-0': '1Mi of 1Mi', own: '1Mi of 2Mi' },
    });
    expect((await release.apply(chart('2Mi'))).changed).toBe(false);

    expect((await release.attempt(chart('1Mi'))).error?.message).toMatch(/data-db-0 cannot shrink/);
    const back = await (await release.client.rollback({ release: 'app' })).finished();
    expect(back).toMatchObject({ state: 'succeeded', result: { replaced: 0 } });
    expect(back.warnings).toContainEqual(expect.stringContaining('will stay larger than 1Mi'));
    expect(back.warnings).toContainEqual(expect.stringContaining('own cannot shrink'));
    expect(await claims(uid)).toEqual(claimUids);
    expect((await release.remove()).changes.filter(({ action }) => action === 'pruned')).toHaveLength(3);
  },
);

test.concurrent(
  'a remake goes on after its engine is lost, with the old revision pinned, and only a rollback remakes a halted rollout',
  async ({ release, kube, proxy, namespace, startTemporal, startWorker, expect }) => {
    const [pods, claims] = [podsIn(namespace), claimsIn(kube, namespace)];
    const starting = startEngine({ startTemporal, startWorker }, proxy.kubeconfig);
    await release.apply([db('1Mi', undefined, { replicas: 2 })]);
    await kubectl(['annotate', 'statefulset/db', 'example.com/theirs=kept'], { namespace });
    const [claimUids, engine] = [await claims(uid), await starting];

    const next = db('1Mi', undefined, { replicas: 2, podManagementPolicy: 'OrderedReady' }, newImage);
    next.spec.volumeClaimTemplates[0].metadata.labels = { backup: 'daily' };
    proxy.inject({ method: 'DELETE', write: true, path: /statefulsets\/db$/, times: 1, after: engine.lose });
    const args = ['apply', 'app', release.request([next]).chart, '-n', namespace];
    const lost = spawnPawl(args, { env: engine.env });
    await until(async () => !lost.alive() || !(await release.live(next)));
    expect(await release.live(next), (await lost.kill()).stderr).toBeUndefined();
    // A pod is lost while nothing can replace it.
    await deletePods(['db-0'], { namespace });

    const canary = await release.start([next], { rollout: { approveAfter: 1 } });
    expect((await untilAsked(canary)).state).toBe('awaiting-approval');
    expect(await pods.images()).toEqual({ 'db-0': oldImage, 'db-1': newImage });
    await canary.abort();
    await canary.finished();
    const [halted, podUids] = [await release.live(next), await pods.uids()];
    expect(halted.spec.podManagementPolicy).toBe('OrderedReady');

    const refused = await release.attempt([db('1Mi', undefined, { replicas: 2 }, newImage)]);
    expect(refused.error).toMatchObject({ kind: 'refused', message: expect.stringMatching(/only some of its pods/) });
    expect((await release.live(next)).metadata.generation).toBe(halted.metadata.generation);
    expect((await (await release.client.rollback({ release: 'app' })).result()).replaced).toBe(1);

    const { metadata, spec } = await release.live(next);
    expect(spec).toMatchObject({
      podManagementPolicy: 'Parallel',
      persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' },
      updateStrategy: { rollingUpdate: { partition: 0 } },
    });
    expect(metadata.annotations).toEqual({ 'example.com/theirs': 'kept' });
    expect(await pods.images()).toEqual({ 'db-0': oldImage, 'db-1': oldImage });
    expect([(await pods.uids())['db-0'], await claims(uid)]).toEqual([podUids['db-0'], claimUids]);
    expect(await kubectl(['get', 'controllerrevisions', '-o', 'name'], { namespace })).not.toContain('remake');
  },
);

test.concurrent(
  'a new selector or service needs --allow-recreate, and its pods go one at a time',
  async ({ release, kube, namespace, expect }) => {
    const [pods, claims] = [podsIn(namespace), claimsIn(kube, namespace)];
    const sets = () => [db('1Mi', undefined, { replicas: 2 }), statefulSet('cache')];
    await release.apply(sets());
    const podUids = await pods.uids();
    const next = sets();
    next[0].spec.selector.matchLabels = next[0].spec.template.metadata.labels = { app: 'orders' };
    next[1].spec.serviceName = 'other';

    expect((await release.attempt(next)).error?.message).toMatch(/serviceName[^]*--allow-recreate[^]*selector/);
    const options = { allowRecreate: true, rollout: { statefulSets: { db: { approveAfter: 0 } } } };
    const plan = await release.client.plan(release.request(next, options));
    expect(plan.rollouts.flatMap(({ restarts }) => restarts).sort()).toEqual(['cache-0', 'db-0', 'db-1']);
    const upgrade = await release.start(next, options);

    expect((await untilAsked(upgrade)).state).toBe('awaiting-approval');
    expect(await pods.uids()).toMatchObject({ 'db-0': podUids['db-0'], 'db-1': podUids['db-1'] });
    await upgrade.approve();
    expect((await upgrade.result()).replaced).toBe(3);
    expect((await kube.get<any>({ apiVersion: 'v1', kind: 'Pod', namespace, name: 'cache-0' })).spec.subdomain).toBe(
      'other',
    );
    expect(await claims(({ metadata }) => metadata.labels.app)).toEqual({
      'data-db-0': 'orders',
      'data-db-1': 'orders',
    });
    expect((await release.apply(next)).changed).toBe(false);
  },
);

test.concurrent(
  'a remake whose create is refused keeps the pod, and a delete finishes it first',
  async ({ release, releaseOn, startWorker, proxy, namespace, expect }) => {
    const pods = podsIn(namespace);
    const [{ taskQueue }] = await Promise.all([
      startWorker({ kubeconfig: proxy.kubeconfig }),
      release.apply([statefulSet('db')]),
    ]);
    const uids = await pods.uids();
    proxy.inject({ method: 'POST', write: true, path: /statefulsets$/, fault: { status: 403, message: 'no' } });

    const { error } = await releaseOn({ taskQueue }).attempt([
      statefulSet('db', { podManagementPolicy: 'OrderedReady' }),
    ]);

    expect([error?.message, await pods.uids()]).toEqual([expect.stringContaining('is only partly remade'), uids]);
    expect((await release.remove()).counts.pruned).toBe(1);
    expect(await pods.uids()).toEqual({});
  },
);

test.concurrent('an upgrade that takes over from Helm may remake', async ({ release, namespace, expect }) => {
  const set = (podManagementPolicy: string) => statefulSet('db', { replicas: 0, podManagementPolicy });
  await output(helm3Path, ['install', 'app', release.request([set('Parallel')]).chart, '-n', namespace]);

  await release.apply([set('OrderedReady')], { helmCommand: 'upgrade' });

  expect((await release.live(set(''))).spec.podManagementPolicy).toBe('OrderedReady');
  expect((await release.remove()).counts.pruned).toBe(1);
});

test.concurrent(
  'a reset to before the growth does not restart a replacement that has yet to mount its volume',
  async ({ release, namespace, temporal, sandbox, defer, expect }) => {
    await startResizer({ sandbox, namespace, defer });
    const chart = (size: string) => {
      const set: any = db(size, 'expandable-on-restart');
      const { spec } = set.spec.template;
      const command = ['sh', '-c', 'while [ -e /data/hold ]; do sleep 0.2; done'];
      spec.initContainers = [{ ...spec.containers[0], name: 'hold', command, readinessProbe: undefined }];
      return [set];
    };
    const pod = () => release.live({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'db-0' } });
    await release.apply(chart('1Mi'));
    await kubectl(['exec', 'db-0', '--', 'touch', '/data/hold'], { namespace });
    const upgrade = await release.start(chart('2Mi'));
    const held = await until(async () => {
      const now = await pod();
      return now?.status.initContainerStatuses?.[0].state.running && now;
    });
    const scheduled = async (name: string) => {
      const { events } = await temporal.workflow.getHandle(upgrade.workflowId).fetchHistory();
      return events!
        .map((one) => one.activityTaskScheduledEventAttributes)
        .find((one) => one?.activityType?.name === name);
    };

    await reset(upgrade.workflowId, Number((await scheduled('growClaims'))!.workflowTaskCompletedEventId));
    await until(() => scheduled('remakeStatefulSet'));
    await kubectl(['exec', 'db-0', '-c', 'hold', '--', 'rm', '/data/hold'], { namespace }).catch(() => undefined);
    await upgrade.result();

    expect(uid(await pod())).toBe(uid(held));
  },
);
