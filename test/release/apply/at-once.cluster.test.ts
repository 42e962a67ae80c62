import { setTimeout as sleep } from 'node:timers/promises';
import { releaseActivities as activities } from '../../../src/activities/release.js';
import type { Kube } from '../../../src/kube/kube.js';
import { unlockRelease } from '../../../src/release/store/lock.js';
import { startFaultProxy } from '../../support/fault-proxy.js';
import { chart, getObject, kubectl, listObjects, pawlOk, spawnPawl, test, writeChart } from '../../support/index.js';
import { untilSaid } from '../../support/store.js';
import { activityOn, connectKube, failureOf, holderNamed } from '../direct.js';
import { documents, settings } from '../fixtures.js';

const apply = (namespace: string, stamp: string) => [
  ...['apply', 'app', chart('bulk'), '-n', namespace, '--set', `count=5,stamp=${stamp}`],
  ...['--wait=false', '-o', 'json'],
];

test.concurrent(
  'a small release stops between two stages for a pause, and survives a crash after its last write',
  async ({ namespace, startWorker, defer, expect }) => {
    const proxy = await startFaultProxy();
    defer(proxy.close);
    const worker = await startWorker({ kubeconfig: proxy.kubeconfig });
    const { env } = worker;
    const stampOf = async (name: string) => (await getObject(name, { namespace })).metadata.labels.stamp;
    let auditAtFirstWrite: unknown;
    const readAudit = async () => {
      const { annotations } = (await getObject('secret/pawl.app.v1', { namespace })).metadata;
      auditAtFirstWrite = JSON.parse(annotations['pawl.dev/head']).audit;
    };
    proxy.inject({ write: true, path: '/configmaps/item-0', times: 1, before: readAudit });
    await pawlOk(apply(namespace, 'a'), { env });
    expect(auditAtFirstWrite).toMatchObject([{ action: 'apply', by: expect.any(String) }]);

    // Written as from another machine, so that no cancellation tells the activity of it.
    const pause = async () => {
      const [{ metadata }] = await listObjects('leases', { namespace });
      const record = { ...JSON.parse(metadata.annotations['pawl.dev/lease']), paused: 'paused' };
      await kubectl(['annotate', '--overwrite', 'lease', metadata.name, `pawl.dev/lease=${JSON.stringify(record)}`], {
        namespace,
      });
    };
    proxy.inject({ write: true, path: '/configmaps/item-0', times: 1, after: pause });
    const paused = spawnPawl(apply(namespace, 'b'), { env });
    defer(paused.kill);
    await untilSaid(paused, 'paused');
    expect([await stampOf('configmap/item-0'), await stampOf('deployment/item-4')]).toEqual(['b', 'a']);
    await pawlOk(['resume', 'app', '-n', namespace], { env });
    expect([(await paused.done).code, await stampOf('deployment/item-4')]).toEqual([0, 'b']);

    const supersedes = proxy.inject({
      method: 'PUT',
      path: '/secrets/pawl.app.v2',
      times: 1,
      after: () => worker.restart(),
    });
    const crashed = await pawlOk(apply(namespace, 'c'), { env });
    expect([supersedes.hits(), crashed.json().state]).toEqual([1, 'succeeded']);
    const { revisions } = (await pawlOk(['history', 'app', '-n', namespace, '-o', 'json'], { env })).json();
    expect(revisions.map(({ state }: any) => state)).toEqual(['superseded', 'superseded', 'deployed']);
  },
);

/** Checks and locks the release with no workflow. The result runs the activity, which may record the revision. */
async function prepare(kube: Kube, namespace: string, chart: string, values = {}) {
  const activity = activityOn(kube, { limits: { chartSources: [chart] } });
  const [holder, ref] = [holderNamed('one'), { namespace, release: 'app' }];
  const { revision, stages } = await activities.prepareApply(activity, { input: { ...ref, chart, values }, holder });
  const options = { stages: stages.map(({ stage }) => stage), finish: { isLocked: true, wait: false } };
  return () => activities.applyAtOnce(activity, { ...ref, holder, revision, ...options });
}

test.concurrent(
  'a small release is not recorded while a stage is left, and writes nothing once its lock is lost',
  async ({ namespace, defer, expect }) => {
    const proxy = await startFaultProxy();
    defer(proxy.close);
    const kube = await connectKube(proxy.kubeconfig);
    const applyAtOnce = await prepare(kube, namespace, chart('bulk'), { count: 5 });

    // An answer that takes over a second leaves the next stage to the workflow.
    proxy.inject({ write: true, path: '/configmaps/item-0', times: 1, after: () => sleep(1100) });
    const { applied, warnings } = await applyAtOnce();
    expect([applied, warnings]).toEqual([['configuration'], undefined]);

    await unlockRelease(kube, { namespace, release: 'app' });
    expect((await failureOf(applyAtOnce())).message).toContain('lost the lock');
    expect(await listObjects('deployments', { namespace })).toEqual([]);
  },
);

test.concurrent(
  'a small release is not recorded while a write waits for its own webhook',
  async ({ namespace, scratch, defer, expect }) => {
    const proxy = await startFaultProxy();
    defer(proxy.close);
    const kube = await connectKube(proxy.kubeconfig);
    // It has no rules, so only the proxy speaks for it.
    const webhook = {
      ...{ name: 'own.pawl.test', admissionReviewVersions: ['v1'], sideEffects: 'None' },
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
      clientConfig: { service: { namespace, name: 'absent' } },
    };
    const kind = { apiVersion: 'admissionregistration.k8s.io/v1', kind: 'ValidatingWebhookConfiguration' };
    defer(() => kube.delete({ ...kind, name: namespace }));
    const objects = documents([settings('config'), { ...kind, metadata: { name: namespace }, webhooks: [webhook] }]);
    const applyAtOnce = await prepare(kube, namespace, writeChart(scratch, { 'templates/all.yaml': objects }));

    const message = `failed calling webhook "${webhook.name}"`;
    proxy.inject({ write: true, path: '/configmaps/config', fault: { status: 400, message } });
    const { deferred, warnings } = await applyAtOnce();
    expect([deferred, warnings]).toEqual([1, undefined]);
  },
);
