// Success is observed: that includes the configuration that each pod started with.
import { images, until } from '../../support/index.js';
import { reset } from '../../support/reset.js';
import { deployment, execProbe, settings, statefulSet, test } from '../fixtures.js';
import { podsIn } from '../pods.js';

const container = (image: string) => ({
  image,
  envFrom: [{ configMapRef: { name: 'settings' } }],
  command: ['sh', '-c', '[ "$MODE" != crash ] || exit 1; sleep 9999'],
});
const chart = (MODE: string, image: string, replicas: number) => [
  settings('settings', { MODE }),
  statefulSet('db', { replicas }, container(image)),
];

test.concurrent(
  'a rollback replaces the pods that started under the rejected configuration, and no other',
  async ({ release, namespace, expect }) => {
    const pods = podsIn(namespace);
    const web = deployment('web', { replicas: 1 }, container(images.busybox1));
    await release.apply([...chart('good', images.busybox1, 3), web]);
    const before = await pods.uids();
    const upgrade = await release.start([...chart('rejected', images.busybox2, 3), web], {
      rollout: { approveAfter: 1 },
    });
    await until(async () => (await upgrade.status()).state === 'awaiting-approval');
    await pods.evict(['db-0'], 4);
    await pods.evict(['--selector', 'app=web'], 4);
    await upgrade.abort();
    await upgrade.finished();

    const result = await (await release.client.rollback({ release: 'app' })).result();

    expect(Object.values(await pods.variable('MODE'))).toEqual(['good', 'good', 'good', 'good']);
    const after = await pods.uids();
    expect([result.replaced, after['db-1']]).toEqual([2, before['db-1']]);
    expect((await release.apply([...chart('good', images.busybox1, 3), web])).replaced).toBe(0);
    expect(await pods.uids()).toEqual(after);
  },
);

test.concurrent(
  'a rollback fixes an old pod that the rejected configuration crashes',
  async ({ release, namespace, expect }) => {
    const pods = podsIn(namespace);
    await release.apply(chart('good', images.busybox1, 2));
    const upgrade = await release.start(chart('crash', images.busybox2, 2), { rollout: { approveAfter: 0 } });
    await until(async () => (await upgrade.status()).state === 'awaiting-approval');
    await pods.evict(['db-0'], 2, { ready: false });
    const crashes = async () =>
      (await release.live({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'db-0' } })).status.containerStatuses[0]
        .restartCount;
    await until(async () => (await crashes()) >= 2, { everyMs: 1000 });
    await upgrade.abort();
    await upgrade.finished();

    const status = await (await release.client.rollback({ release: 'app' })).finished();

    expect(status).toMatchObject({ state: 'succeeded', result: { replaced: 1 } });
    expect(await pods.variable('MODE')).toEqual({ 'db-0': 'good', 'db-1': 'good' });
  },
);

test.concurrent(
  'a fix of the configuration alone replaces the pod that has the new template and the rejected value',
  async ({ release, namespace, expect }) => {
    const pods = podsIn(namespace);
    const rollout = { gates: [{ exec: { command: ['sh', '-c', '[ "$MODE" != rejected ]'] } }] };
    await release.apply(chart('good', images.busybox1, 2), { rollout });
    const impatient = { rollout: { ...rollout, gateTimeout: '3s' } };
    expect((await release.attempt(chart('rejected', images.busybox2, 2), impatient)).state).toBe('failed');
    const fix = chart('better', images.busybox2, 2);

    const plan = await release.client.plan(release.request(fix, { rollout }));
    const status = await release.attempt(fix, { rollout });

    expect(status).toMatchObject({ state: 'succeeded', result: { replaced: 2 } });
    expect(plan.rollouts[0].restarts).toEqual(['db-1', 'db-0']);
    expect(await pods.variable('MODE')).toEqual({ 'db-0': 'better', 'db-1': 'better' });
  },
);

test.concurrent(
  'a reset in the middle of a fix does not replace a pod again that has the fixed configuration',
  async ({ release, namespace, temporal, expect }) => {
    const pods = podsIn(namespace);
    await release.apply(chart('good', images.busybox1, 2));
    const canary = { rollout: { approveAfter: 1 } };
    const bad = await release.start(chart('rejected', images.busybox2, 2), canary);
    await until(async () => (await bad.status()).state === 'awaiting-approval');
    await bad.abort();
    await bad.finished();
    const fix = await release.start(chart('better', images.busybox2, 2), canary);
    const isAsking = async () => (await fix.status()).state === 'awaiting-approval';
    await until(isAsking);
    const before = await pods.uids();
    const rollout = async () => (await temporal.workflow.getHandle(`${fix.workflowId}/rollout`).describe()).runId;
    const orphan = await rollout();

    await reset(fix.workflowId, 'FirstWorkflowTask');
    await until(async () => (await rollout()) !== orphan && isAsking());
    await fix.approve();
    await fix.result();

    expect(await pods.variable('MODE')).toEqual({ 'db-0': 'better', 'db-1': 'better' });
    expect((await pods.uids())['db-1']).toBe(before['db-1']);
  },
);

test.concurrent(
  'a rollback fixes a Deployment’s pod that is not Ready on a ConfigMap which a later revision added',
  async ({ release, namespace, expect }) => {
    const pods = podsIn(namespace);
    const readinessProbe = execProbe('sh', '-c', '[ "$MODE" = good ]');
    const web = deployment('web', { replicas: 1 }, { ...container(images.busybox1), readinessProbe });
    await release.apply([settings('other', {})]);
    await release.apply([settings('settings', { MODE: 'good' }), web]);
    await release.apply([settings('settings', { MODE: 'rejected' }), web]);
    await pods.evict(['--selector', 'app=web'], 1, { ready: false });

    const status = await (await release.client.rollback({ release: 'app', timeout: '40s' })).finished();

    expect(status.state).toBe('succeeded');
    expect(Object.values(await pods.variable('MODE'))).toEqual(['good']);
  },
);
