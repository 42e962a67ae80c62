import { connect } from '../../src/client/index.js';
import {
  applyObjects,
  connectTemporal,
  getObject,
  images,
  kubectl,
  listObjects,
  pawl,
  pawlOk,
  until,
  writeFile,
} from '../support/index.js';
import { startWebhook, webhookToken } from '../support/webhook.js';
import { deployment, secret, settings, statefulSet, test } from './fixtures.js';

const whoAmI = () =>
  kubectl(['auth', 'whoami', '-o', 'jsonpath={.status.userInfo.username}']).then((name) => name.trim());

/** A window that opens in half a day. */
function closedWindows() {
  const time = (hours: number) => new Date(Date.now() + hours * 3_600_000).toISOString().slice(11, 16);
  return [{ from: time(12), to: time(13), timeZone: 'UTC' }];
}

test.concurrent(
  'another machine reads and approves the plan, a changed plan is asked about again, and people are told',
  async ({ releaseOn, namespace, scratch, startWorker, startTemporal, temporal, defer, expect }) => {
    const webhook = await startWebhook();
    defer(webhook.close);
    const args = ['--notify-url-file', writeFile(scratch, 'url', `${webhook.url}\n`)];
    const [worker, server, user] = await Promise.all([
      startWorker({ args, env: { PAWL_UI_URL: 'https://temporal.example' } }),
      startTemporal(),
      whoAmI(),
    ]);
    const otherServer = await connectTemporal(server.address);
    defer(() => otherServer.connection.close());
    const other = connect({ namespace, temporal: otherServer });
    defer(() => other.close());
    const elsewhere = (...args: string[]) =>
      pawl([...args, '-n', namespace], { env: { TEMPORAL_ADDRESS: server.address } });
    const release = releaseOn({ taskQueue: worker.taskQueue });
    const content = (version: string) => [
      settings('config', { a: `value-${version}` }),
      secret('login', { password: `password-${version}` }),
      deployment('web', { minReadySeconds: version.length }),
    ];
    const live = async () => (await getObject('configmap/config', { namespace })).data.a;
    await release.apply(content('old'));

    const handle = await release.start(content('newer'), { rollout: { requireApproval: true } });
    const first = await until(async () => {
      const status = await other.status('app');
      return status.plans && status;
    });
    const shown = JSON.stringify(first.plans);
    expect([shown.includes('value-newer'), shown.includes('password-')]).toEqual([true, false]);
    expect((await other.listRunning()).running).toMatchObject([
      { kind: 'release', name: 'app', state: 'awaiting-approval', why: expect.stringContaining(first.planId!) },
    ]);

    await kubectl(['patch', 'configmap/config', '-p', '{"data":{"a":"by-hand"}}'], { namespace });
    await expect(other.control('approve', 'app', { plan: first.planId })).rejects.toThrow('the cluster has changed');
    expect(await live()).toBe('by-hand');
    await until(async () => ![first.planId, undefined].includes((await other.status('app')).planId));
    await expect(other.control('approve', 'app', { plan: first.planId })).rejects.toThrow(`and not ${first.planId}`);
    await other.control('pause', 'app', { reason: '<!channel> wait' });
    await release.client.control('resume', 'app');
    await until(async () => (await other.status('app')).state === 'awaiting-approval');

    const approved = await elsewhere('approve', 'app', '--reason', 'CHG-1');
    expect(approved).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/- data.a: by-hand\n +\+ data.a: value-newer/),
    });
    await handle.result();
    expect(await live()).toBe('value-newer');

    const { stdout, stderr } = await elsewhere('history', 'app');
    expect(stdout).toMatch(new RegExp(`^2\\s.*deployed.*\\s${user}\\s+Upgrade$`, 'm'));
    expect(stderr).toMatch(new RegExp(`revision 2 +approve \\(plan \\w+\\) +${user} +CHG-1$`, 'm'));
    const log = (await other.auditLog('app')).filter(({ revision }) => revision === 2);
    expect(log.map(({ action, by }) => `${action} ${by}`)).toEqual(
      ['apply', 'approve', 'pause', 'resume', 'approve'].map((action) => `${action} ${user}`),
    );
    const events = (await listObjects('events', { namespace })).filter(({ source }) => source.component === 'pawl');
    expect(events.map(({ involvedObject, reason }) => `${involvedObject.name} ${reason}`)).toEqual(
      expect.arrayContaining([
        'web RolloutStarted',
        'web RolloutApproved',
        'web RolloutPaused',
        'web RolloutSucceeded',
      ]),
    );

    const texts = () => webhook.received.map(({ body }) => body.text as string);
    // A message may be posted twice, so this does not count them.
    await until(() => /needs approval.* succeeded/s.test(texts().join()));
    const request = texts().find((text) => text.includes('needs approval'));
    expect(request).toContain(`pawl approve app -n ${namespace} --plan ${first.planId}`);
    expect(request).toContain(
      `https://temporal.example/namespaces/default/workflows/${encodeURIComponent(handle.workflowId)}`,
    );
    expect(texts().join()).toContain(`paused by ${user}: &lt;!channel&gt; wait`);
    const history = await temporal.workflow.getHandle(handle.workflowId).fetchHistory();
    const payloads = JSON.stringify(history, (_, value) =>
      value?.metadata?.encoding ? String(Buffer.from(value.data ?? '', 'base64')) : value,
    );
    expect(payloads).toContain('CHG-1');
    expect(payloads + worker.log()).not.toMatch(new RegExp(`value-newer|password-newer|${webhookToken}`));
  },
);

test.concurrent(
  'outside its windows a release, a roll, a fleet and a delete write nothing, whatever their policy, until an override',
  async ({ release, namespace, expect }) => {
    const { client } = release;
    const windows = closedWindows();
    const content = (a: string) => [settings('config', { a }), statefulSet('db', { replicas: 0 })];
    const untilWaiting = (name: string, allNamespaces = false) =>
      until(async () => {
        const { running } = await client.listRunning({ allNamespaces });
        return running.find((it) => it.workflowId === name && it.state === 'awaiting-window');
      });
    const imageOf = async (name: string) =>
      (await getObject(name, { namespace })).spec.template.spec.containers[0].image;
    const override = { ignoreWindows: true, reason: 'hotfix' };
    await release.apply(content('1'));

    const { waitsFor } = await client.plan(release.request(content('2'), { rollout: { windows } }));
    expect(waitsFor).toEqual([`a window: daily ${windows[0]!.from} to ${windows[0]!.to} UTC`]);
    const upgrade = await release.start(content('2'), { rollout: { windows } });
    expect((await untilWaiting(upgrade.workflowId)).why).toContain(`${windows[0]!.from} UTC`);
    expect((await release.live(settings('config'))).data.a).toBe('1');
    await expect(client.control('resume', 'app', { ignoreWindows: true })).rejects.toThrow('say why with --reason');
    await pawlOk(['resume', 'app', '-n', namespace, '--ignore-windows', '--reason', 'hotfix']);
    await upgrade.result();
    // A rollback is not held, and its policy leaves the release its windows.
    const always = [{ from: '00:00', to: '24:00', timeZone: 'UTC' }];
    const rollback = await client.rollback({ release: 'app', rollout: { gates: [], windows: always } });
    expect(await rollback.finished()).toMatchObject({
      state: 'succeeded',
      warnings: expect.arrayContaining([expect.stringContaining('the release keeps its windows')]),
    });
    expect((await release.live(settings('config'))).data.a).toBe('1');

    const reset = await release.start(content('3'), { resetRollout: true });
    await untilWaiting(reset.workflowId);
    await reset.abort();
    await reset.finished();
    expect((await release.live(settings('config'))).data.a).toBe('1');
    expect((await client.plan(release.request(content('3')))).waitsFor).toEqual(waitsFor);

    // Neither that aborted reset nor gates of its own lift the windows that the roll has from the release.
    const change = { images: { main: images.busybox2 } };
    const roll = await client.roll({ statefulSet: 'db', change, rollout: { gates: [] } });
    await untilWaiting(roll.workflowId);
    expect(await imageOf('statefulset/db')).toBe(images.busybox1);
    await roll.resume(override);
    await roll.result();
    expect(await imageOf('statefulset/db')).toBe(images.busybox2);
    const user = await whoAmI();
    expect((await client.auditLog('app')).slice(1)).toMatchObject([
      { revision: 2, action: 'apply' },
      { revision: 2, action: 'ignore-windows', by: user, reason: 'hotfix' },
      { revision: 3, action: 'rollback' },
      { revision: 4, action: 'apply' },
      { revision: 4, action: 'abort', by: user },
      { statefulSet: `${namespace}/db`, action: 'roll', by: user },
      { statefulSet: `${namespace}/db`, action: 'ignore-windows', by: user, reason: 'hotfix' },
    ]);

    // A fleet does not look before it starts a batch, so this is the check that an activity makes before each write.
    await applyObjects([deployment('web')], { namespace });
    const select = { namespaces: [namespace], kinds: ['Deployment' as const] };
    const fleet = await client.upgrade({
      name: namespace,
      container: 'main',
      image: images.busybox2,
      select,
      rollout: { windows, requireApproval: true },
    });
    await until(async () => (await fleet.status()).state === 'awaiting-approval');
    await fleet.approve({ reason: 'CHG-2' });
    await until(async () => (await fleet.status()).windowOpensAt);
    // This reads the workflows of every other test, so it is done only once the answer is known.
    await untilWaiting(fleet.workflowId, true);
    expect(await imageOf('deployment/web')).toBe(images.busybox1);
    await fleet.resume(override);
    await fleet.result();
    const events = await listObjects('events', { namespace });
    const own = events.filter(
      ({ source, involvedObject }) => source.component === 'pawl' && involvedObject.name === 'web',
    );
    expect(own.map(({ message }) => message.split('; '))).toEqual([
      [
        `rolled by ${user} (fleet ${namespace}: ${images.busybox2})`,
        `approved by ${user}: CHG-2`,
        `windows overridden by ${user}: hotfix`,
      ],
    ]);

    const { stdout } = await pawlOk(['delete', 'app', '-n', namespace, '--dry-run']);
    expect(stdout).toContain(`waits for a window: daily ${windows[0]!.from} to ${windows[0]!.to} UTC`);
    const deletion = await client.delete({ release: 'app' });
    await untilWaiting(deletion.workflowId);
    expect((await release.live(settings('config'))).data.a).toBe('1');
    await deletion.resume(override);
    await deletion.result();
    expect(await getObject('configmap/config', { namespace })).toBeUndefined();
  },
);
