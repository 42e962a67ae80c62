// What other people do to a cluster while a stack waits, and what a stack refuses before it begins.
import type { StackFile } from '../../src/client/index.js';
import { deployment, settings, test } from '../release/fixtures.js';
import { getObject, kubectl, listObjects, until } from '../support/index.js';
import { startPrometheus } from '../support/prometheus.js';
import { chartOf, clientOf } from './fixtures.js';

const patch = (namespace: string, name: string, change: object) =>
  kubectl(['patch', name, '-p', JSON.stringify(change)], { namespace });

test.concurrent(
  'a soak is refused once the pods run something else, and the controls during it are on the record',
  async ({ namespace, scratch, defer, expect }) => {
    const client = clientOf(defer, { namespace });
    const web = deployment('web', { replicas: 0 }, { envFrom: [{ configMapRef: { name: 'settings' } }] });
    const releases = [{ name: 'app', chart: chartOf(scratch, settings('settings', { MODE: 'new', CERT: '' }), web) }];
    const soaking = async () => {
      const handle = await client.applyStack({ name: namespace, releases, stages: [{ name: 'trial', soak: '2m' }] });
      await until(async () => (await handle.status()).waitingFor?.includes('to stay healthy'));
      return handle;
    };

    const untilReadAgain = async (handle: Awaited<ReturnType<typeof soaking>>) => {
      for (let reading = 0; reading < 2; reading++) {
        const { waitingFor } = await handle.status();
        await until(async () => {
          const now = await handle.status();
          return now.state !== 'running' || now.waitingFor !== waitingFor;
        });
      }
      expect((await handle.status()).state).toBe('running');
    };

    const first = await soaking();
    await first.pause({ reason: 'a look' });
    await first.resume();
    await patch(namespace, 'configmap/settings', { data: { MODE: 'old' } });
    expect((await first.finished()).error?.message).toMatch(/somebody else changed.*ConfigMap \S+settings has other/);
    const revisions = await client.history({ release: 'app' });
    expect(revisions[0]!.audit).toMatchObject([{ action: 'apply' }, { reason: 'a look' }, { action: 'resume' }]);
    expect((await listObjects('events', { namespace })).map(({ reason }) => reason)).toContain('RolloutFailed');

    const second = await soaking();
    await kubectl(['rollout', 'restart', 'deployment/web'], { namespace });
    await patch(namespace, 'configmap/settings', { data: { CERT: 'filled' } });
    await untilReadAgain(second);
    await kubectl(['annotate', 'configmap/settings', 'pawl.dev/drift=ignore'], { namespace });
    await patch(namespace, 'configmap/settings', { data: { MODE: 'old' } });
    await untilReadAgain(second);
    await kubectl(['set', 'env', 'deployment/web', 'LEGACY=on'], { namespace });
    expect((await second.finished()).error?.message).toMatch(/somebody else changed.*Deployment \S+web has other pods/);
  },
);

test.concurrent(
  "a stage's approval does not cover a release that has been changed by its turn",
  async ({ namespace, scratch, defer, expect }) => {
    const client = clientOf(defer, { namespace });
    const chart = chartOf(scratch, settings('{{ .Release.Name }}', { version: '{{ .Values.version }}' }));
    const anotherDay = new Date(Date.now() + 86_400_000 * 2).toUTCString().slice(0, 3);
    const windows = [{ days: [anotherDay], from: '02:00', to: '03:00', timeZone: 'UTC' }];
    const stack = (version: string, first: object, requireApproval?: boolean): StackFile => ({
      name: namespace,
      releases: [
        { name: 'first', chart, values: { version }, ...first },
        { name: 'second', chart, values: { version }, needs: ['first'] },
      ],
      stages: [{ name: 'production', requireApproval }],
    });
    const versionOf = async (name: string) => (await getObject(`configmap/${name}`, { namespace })).data.version;
    await (await client.applyStack(stack('one', {}))).result();

    const handle = await client.applyStack(stack('two', { rollout: { windows } }, true));
    await until(async () => (await handle.status()).state === 'awaiting-approval');
    await handle.approve();
    await until(async () => (await handle.status()).windowOpensAt);
    await patch(namespace, 'configmap/second', { data: { version: 'hotfix' } });
    await handle.resume({ ignoreWindows: true, reason: 'a test' });

    const next = await until(async () => {
      const status = await handle.status();
      return status.state !== 'running' && status;
    });
    expect(next.waitingFor).toMatch(/^production: second: the cluster has changed since the last approval/);
    expect([await versionOf('first'), await versionOf('second')]).toEqual(['two', 'hotfix']);
    await handle.approve();
    await handle.result();
    expect(await versionOf('second')).toBe('two');
  },
);

test.concurrent(
  "a later stage's bad query, unread gate or impossible windows are refused before the first write",
  async ({ namespace, newNamespace, scratch, defer, expect }) => {
    const client = clientOf(defer, { namespace });
    const [production] = await Promise.all([newNamespace(), startPrometheus(namespace)]);
    const chart = chartOf(scratch, settings('app'));
    const gate = (query: string) => ({
      gates: [{ prometheus: { service: `${namespace}/prometheus`, query, atMost: 1 } }],
    });
    const on = (day: string): any => [{ days: [day], from: '02:00', to: '03:00', timeZone: 'UTC' }];
    const run = (rollout: object, release: object = {}, stage: object = {}) =>
      client.applyStack({
        name: namespace,
        releases: [{ name: 'app', chart, ...release }],
        stages: [
          { name: 'staging' },
          { name: 'production', namespace: production, releases: { app: { rollout } }, ...stage },
        ],
      });
    const refused = (message: RegExp) => ({ kind: 'input', message: expect.stringMatching(message) });

    await expect(run(gate('sum(('))).rejects.toMatchObject(refused(/^production: app: .*parse error/));
    await expect(run(gate('up'), { wait: false })).rejects.toMatchObject(refused(/would apply to nothing/));
    await expect(run({ windows: on('Mon') }, {}, { windows: on('Thu') })).rejects.toMatchObject(
      refused(/^production: app: .*never open together/),
    );
    await expect(client.plan({ release: 'app', chart, rollout: gate('sum((') })).rejects.toThrow(/parse error/);
    expect(await getObject('configmap/app', { namespace })).toBeUndefined();
  },
);
