import { startFaultProxy } from '../support/fault-proxy.js';
import { chart, getObject, images, pawl, pawlOk, spawnPawl, test, until, writeFile } from '../support/index.js';
import { caughtUp, heldRoll, installStore, podUids, untilState } from '../support/store.js';

test.concurrent(
  'a rollout is detached from, attached to, guarded and steered',
  async ({ namespace, scratch, expect }) => {
    await installStore(namespace);
    const before = await podUids(namespace);
    const roll = heldRoll(namespace, scratch);
    const ask = (verb: string) => pawl(['-n', namespace, '-o', 'json', verb, 'sts/db']);

    const first = spawnPawl([...roll, '-o', 'json']);
    await until(() => first.stderr().includes('awaiting-approval'));
    const detached = await first.kill('SIGINT');
    expect(detached.code).toBe(130);
    expect(detached.stderr).toContain(`pawl watch statefulset/db -n ${namespace}`);
    const { state, workflowId } = detached.json();
    expect(state).toBe('awaiting-approval');

    const rival = await pawl(['roll', 'sts/db', '-n', namespace, '--image', `db=${images.busybox2}`, '-o', 'json']);
    expect(rival.code).toBe(1);
    expect(rival.json()).toMatchObject({ state: 'failed', workflowId, error: { kind: 'refused' } });
    expect(rival.stderr).toContain(`Roll StatefulSet ${namespace}/db: restart`);

    const again = spawnPawl(roll);
    await until(() => again.stderr().includes(`attached to ${workflowId}`));
    expect(await ask('resume')).toMatchObject({ code: 1, stderr: expect.stringContaining('it is not paused') });
    expect((await ask('pause')).json().state).toBe('paused');
    expect((await ask('resume')).json().state).toBe('awaiting-approval');
    expect(await podUids(namespace)).toEqual(before);
    expect((await ask('approve')).json()).toMatchObject({ state: 'running', workflowId });

    const done = await again.done;
    expect(done.code).toBe(0);
    expect(done.stdout).toContain(`StatefulSet ${namespace}/db: succeeded`);
    expect(done.stderr).toMatch(/db-0: healthy on \w+ \(new\)/);
    expect(done.stdout + done.stderr).not.toContain('\x1b');
    expect(await podUids(namespace)).not.toEqual(before);
    expect(await ask('pause')).toMatchObject({ code: 1, stderr: expect.stringContaining('already succeeded') });
  },
);

test.concurrent(
  "a rollout file has a dry run, and is reached by its name and by its StatefulSets'",
  async ({ namespace, scratch, defer, expect }) => {
    await Promise.all([installStore(namespace), installStore(namespace, { name: 'cache' })]);
    const targets = [{ statefulSet: 'db' }, { statefulSet: 'cache' }];
    const file = writeFile(scratch, 'rollout.yaml', {
      name: namespace,
      targets,
      change: { restart: true },
      rollout: { approveAfter: 0 },
    });
    const workflowId = `rollout/${namespace}`;

    const proxy = await startFaultProxy();
    defer(proxy.close);
    const dryRun = await pawlOk(['run', '-f', file, '-n', namespace, '--dry-run', '--kubeconfig', proxy.kubeconfig]);
    expect(dryRun.stdout).toMatch(
      /restartedAt[^]*\/db: restarts db-0\n[^]*\/cache: restarts cache-0\n[^]*2 of 2 to change/,
    );
    expect(proxy.requests.filter(({ write }) => write)).toEqual([]);

    const started = await pawlOk(['run', '-f', file, '-n', namespace, '--detach', '-o', 'json']);
    expect(started.json()).toMatchObject({ state: 'running', workflowId });
    await untilState('awaiting-approval', namespace, namespace);
    const aborted = await pawlOk(['abort', 'statefulset/cache', '-n', namespace, '-o', 'json']);
    expect(aborted.json()).toMatchObject({ state: 'aborted', workflowId });

    const watched = await pawl(['watch', workflowId, '-o', 'json']);
    expect([watched.code, watched.json().state]).toEqual([1, 'aborted']);
  },
);

test.concurrent(
  "a release's status shows its rollout's pods, and outlives Temporal's memory",
  async ({ namespace, scratch, startTemporal, expect }) => {
    const apply = [
      'apply',
      'db',
      chart('store'),
      '-n',
      namespace,
      '--set',
      'replicas=1,catchUpSeconds=0,readinessProbe=false',
    ];
    await pawlOk(apply);
    const policy = writeFile(scratch, 'policy.yaml', { gates: [caughtUp] });
    await pawlOk([...apply, '--set', 'fault=sick', '--rollout', policy, '--detach']);
    const status = async (env = {}) => (await pawl(['status', 'db', '-n', namespace, '-o', 'json'], { env })).json();

    const waiting = await until(
      async () => {
        const now = await status();
        return now.waitingFor?.includes('reports 7') && now;
      },
      { everyMs: 1000 },
    );
    expect(waiting).toMatchObject({ state: 'running', pods: [{ name: 'db-0', readings: [{ passed: false }] }] });
    await pawlOk(['abort', 'db', '-n', namespace]);

    const stranger = await startTemporal();
    expect(await status(stranger.env)).toMatchObject({
      state: 'aborted',
      workflowId: waiting.workflowId,
      stored: { revision: 2 },
    });
  },
);

test.concurrent(
  'abort frees a StatefulSet from a workflow that was terminated',
  async ({ namespace, scratch, temporal, expect }) => {
    await installStore(namespace);
    await pawlOk([...heldRoll(namespace, scratch), '--detach']);
    const { workflowId } = await untilState('awaiting-approval', 'sts/db', namespace);
    await temporal.workflow.getHandle(workflowId).terminate('by hand');
    expect((await untilState('aborted', 'sts/db', namespace)).error.message).toContain('terminated: by hand');

    await pawlOk(['abort', 'sts/db', '-n', namespace]);

    const { annotations } = (await getObject('statefulset/db', { namespace })).metadata;
    expect(JSON.parse(annotations['pawl.dev/hold'])).toMatchObject({ halted: true });
  },
);

test.concurrent('check exits 1 while a gate fails, and writes nothing', async ({ namespace, scratch, expect }) => {
  // With no probe, the pod would not count as Ready for its first seconds.
  await installStore(namespace, { values: { fault: 'sick', readinessProbe: true } });
  const { generation } = (await getObject('statefulset/db', { namespace })).metadata;
  const check = ['check', 'statefulset/db', '-n', namespace];

  const gated = await pawl([...check, '--rollout', writeFile(scratch, 'policy.yaml', { gates: [caughtUp] })]);

  expect(gated).toMatchObject({ code: 1, stdout: expect.stringMatching(/db-0 .*✗ reports 7 .*ranges_under/) });
  expect(await pawl(check)).toMatchObject({ code: 0, stdout: expect.stringContaining('only readiness') });
  expect((await getObject('statefulset/db', { namespace })).metadata.generation).toBe(generation);
});

test.concurrent('a patch file is rolled out, and --all-at-once needs --yes', async ({ namespace, scratch, expect }) => {
  await installStore(namespace, { values: { replicas: 0 } });
  const roll = ['roll', 'statefulset/db', '-n', namespace];
  const template = async () => (await getObject('statefulset/db', { namespace })).spec.template;

  await pawlOk([
    ...roll,
    '--patch',
    writeFile(scratch, 'patch.yaml', 'spec: {template: {metadata: {annotations: {a: b}}}}'),
  ]);
  const unconfirmed = await pawl([...roll, '--restart', '--all-at-once']);

  expect(unconfirmed).toMatchObject({ code: 2, stderr: expect.stringContaining('--yes') });
  expect((await template()).metadata.annotations).toEqual({ a: 'b' });
  await pawlOk([...roll, '--restart', '--all-at-once', '--yes']);
  expect((await template()).metadata.annotations).toHaveProperty(['kubectl.kubernetes.io/restartedAt']);
});
