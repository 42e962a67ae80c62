import { startFaultProxy } from '../../support/fault-proxy.js';
import { chart, getObject, kubectl, listObjects, pawlOk, spawnPawl, test } from '../../support/index.js';
import { untilSaid } from '../../support/store.js';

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
