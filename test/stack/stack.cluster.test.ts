import { randomBytes } from 'node:crypto';
import type { StackFile, Status } from '../../src/client/index.js';
import { leaseName } from '../../src/lease/record.js';
import { startEngine } from '../lease/rig.js';
import { deployment, object, secret, settings, statefulSet, test, widget, widgets } from '../release/fixtures.js';
import {
  connectTemporal,
  deleteNamespace,
  getObject,
  kubectl,
  listObjects,
  pawl,
  until,
  writeFile,
} from '../support/index.js';
import { chartOf, clientOf } from './fixtures.js';

const stepOf = ({ steps }: Status, name: string) => steps.find((step) => step.name === name);

async function sealedFor(stack: string): Promise<string[]> {
  const { items } = JSON.parse(await kubectl(['get', 'secrets', '-A', '-l', `pawl.dev/stack=${stack}`, '-o', 'json']));
  return items.map(({ metadata }: any) => metadata.namespace);
}

/** All the text and bytes in one of Temporal's answers. */
function textOf(value: unknown): string {
  if (value instanceof Uint8Array) return Buffer.from(value).toString('latin1');
  return typeof value === 'object' && value !== null ? Object.values(value).map(textOf).join(' ') : String(value);
}

test.concurrent(
  'a release gets a CRD, a Namespace and a Secret from one that it needs, and all else is checked first',
  async ({ namespace, scratch, proxy, temporal, sweep, defer, expect }) => {
    const [apps, password] = [`${namespace}-apps`, `mk${randomBytes(12).toString('hex')}`];
    const crd = widgets(namespace);
    sweep(crd);
    defer(() => deleteNamespace(apps));
    const base = chartOf(scratch, crd, object('v1', 'Namespace', apps), secret('auth', { key: '{{ .Values.key }}' }));
    const lookup = `{{ (required "no Secret auth" (lookup "v1" "Secret" "${namespace}" "auth").data).key }}`;
    const api = chartOf(scratch, `{apiVersion: v1, kind: Secret, metadata: {name: copy}, data: {key: "${lookup}"}}`);
    const stack = (replicas: unknown): StackFile => ({
      name: namespace,
      releases: [
        {
          name: 'web',
          needs: ['base'],
          chart: chartOf(scratch, widget(namespace, 'one'), deployment('web', { replicas })),
        },
        { name: 'api', needs: ['base'], chart: api, namespace: apps },
        { name: 'base', chart: base, values: { key: password } },
      ],
    });
    const client = clientOf(defer, { namespace, kubeconfig: proxy.kubeconfig });

    await expect(client.applyStack(stack('two'))).rejects.toMatchObject({
      kind: 'input',
      message: expect.stringMatching(/^web: .*Deployment/),
    });
    const good = stack(0);
    const alone = { ...good, releases: good.releases.map((release) => ({ ...release, needs: [] })) };
    await expect(client.planStack(alone)).rejects.toThrow(/web: .*no kind Widget[^]*api: the namespace .* does not/);
    const file = writeFile(scratch, 'stack.yaml', good);
    const dryRun = await pawl(['run', '-f', file, '--dry-run', '-n', namespace, '--kubeconfig', proxy.kubeconfig]);
    expect([dryRun.code, dryRun.stderr]).toEqual([0, '']);
    expect(dryRun.stdout).toMatch(
      /base +test 1.0.0: 3 created\n +web +needs base +test 1.0.0: 2 created\n +api +needs/,
    );
    expect(dryRun.stdout).toContain('it is checked once base has been applied');
    expect(proxy.requests.filter(({ write }) => write)).toEqual([]);

    const handle = await client.applyStack(good);
    const { releases } = await handle.result();
    expect(releases.map(({ release, outcome, revision }) => [release, outcome, revision])).toEqual(
      ['base', 'web', 'api'].map((release) => [release, 'succeeded', 1]),
    );
    expect(atob((await getObject('secret/copy', { namespace: apps })).data.key)).toBe(password);
    expect(await getObject(`widgets.${namespace}.test/one`, { namespace })).toBeDefined();
    expect(await sealedFor(namespace)).toEqual([]);
    const { workflowId } = await client.status('base');
    for (const id of [handle.workflowId, workflowId]) {
      const history = textOf(await temporal.workflow.getHandle(id).fetchHistory());
      expect([password, btoa(password)].filter((text) => history.includes(text))).toEqual([]);
    }

    proxy.requests.length = 0;
    const again = await client.applyStack(good);
    expect((await again.result()).releases.map(({ changed }) => changed)).toEqual([false, false, false]);
    expect(proxy.requests.filter(({ write }) => write)).toEqual([]);
    expect(textOf(await temporal.workflow.getHandle(again.workflowId).fetchHistory())).not.toContain('takeStackLeases');
  },
);

test.concurrent(
  'after Temporal is lost, a finished soak stands, an unfinished one is repeated, and its failure takes releases back',
  async ({ newNamespace, scratch, startTemporal, startWorker, defer, expect }) => {
    const [one, two, three] = await Promise.all([newNamespace(), newNamespace(), newNamespace()]);
    const api = chartOf(scratch, settings('api', { version: '{{ .Values.version }}' }));
    const db = chartOf(
      scratch,
      JSON.stringify(statefulSet('db', { replicas: 99 })).replace(':99,', ':{{ .Values.n }},'),
    );
    const gates = [{ exec: { command: ['test', '!', '-e', '/tmp/sick'], timeout: '1m' } }];
    const stack: StackFile = {
      name: one,
      releases: [
        { name: 'db', chart: db, values: { n: 0 }, rollout: { gates, onFailure: 'rollback' } },
        { name: 'api', chart: api, values: { version: 'new' }, atomic: true },
      ],
      stages: [
        { name: 'one', namespace: one, soak: '1s' },
        { name: 'two', namespace: two, soak: '1h', soakTolerance: '3s', releases: { db: { values: { n: 1 } } } },
        { name: 'three', namespace: three },
      ],
    };
    const here = clientOf(defer);
    const [engine] = await Promise.all([
      startEngine({ startTemporal, startWorker }),
      here.apply({ release: 'api', chart: api, namespace: two, values: { version: 'old' } }).then((it) => it.result()),
    ]);
    const temporal = await connectTemporal(engine.env.TEMPORAL_ADDRESS);
    defer(() => temporal.connection.close());
    await clientOf(defer, { temporal, taskQueue: engine.env.PAWL_TASK_QUEUE }).applyStack(stack);

    // `here` has another Temporal server, so it sees and steers the stack through its Lease.
    await until(async () => stepOf(await here.status(one), 'soak two')?.state === 'running');
    expect((await here.control('pause', one)).state).toBe('paused');
    await engine.lose();
    expect(await sealedFor(one)).toHaveLength(6);

    const handle = await here.applyStack(stack);
    await until(async () => (await handle.status()).state === 'paused');
    await handle.resume();
    const soaking = await until(async () => {
      const status = await handle.status();
      return status.waitingFor?.includes('to stay healthy for 1h') && status;
    });
    expect(stepOf(soaking as Status, 'soak one')?.detail).toBe('1s, in an earlier run');

    await kubectl(['exec', 'db-0', '--', 'touch', '/tmp/sick'], { namespace: two });
    const { error } = await handle.finished();
    expect(error?.message).toMatch(/at stage two\n.*gates failed for 3s[^]*StatefulSet .*db[^]*Rolled back: two: api/);
    const versionIn = async (namespace: string) => (await getObject('configmap/api', { namespace }))?.data.version;
    expect(await Promise.all([one, two, three].map(versionIn))).toEqual(['new', 'old', undefined]);
    expect((await here.status('api', { namespace: two })).error?.message).toContain('revision 2 failed');
    expect(await sealedFor(one)).toEqual([]);
    expect(await getObject(`lease/${leaseName(handle.workflowId)}`, { namespace: 'default' })).toBeUndefined();
  },
);

test.concurrent(
  'a soak fails when a container crashes, and is refused when somebody else changes a release',
  async ({ namespace, scratch, release, defer, expect }) => {
    const command = ['sh', '-c', 'until rm /tmp/crash 2>/dev/null; do sleep 0.2; done; exit 3'];
    const chart = chartOf(scratch, deployment('web', { replicas: 1 }, { command }));
    const stack = { name: namespace, releases: [{ name: 'app', chart }], stages: [{ name: 'trial', soak: '3m' }] };
    const client = clientOf(defer, { namespace });
    const soaking = async () => {
      const handle = await client.applyStack(stack);
      await until(async () => /healthy for .* \([1-9]/.test((await handle.status()).waitingFor ?? ''));
      return handle;
    };

    const first = await soaking();
    const [pod] = await listObjects('pods', { namespace });
    // The crash may end this command too.
    await kubectl(['exec', pod.metadata.name, '--', 'touch', '/tmp/crash'], { namespace }).catch(() => undefined);
    expect((await first.finished()).error?.message).toMatch(/has restarted \(Error, exit code 3\)\n {2}Nothing was/);

    const second = await soaking();
    await release.apply([settings('other')], { wait: false });
    expect((await second.finished()).error).toMatchObject({
      kind: 'refused',
      message: expect.stringContaining('somebody else changed'),
    });
  },
);
