import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from '../release/fixtures.js';
import { chart, getObject, images, output, projectRoot, services, uniqueName, until } from '../support/index.js';
import { publicWorkflows } from './histories.js';

const page = readFileSync(join(projectRoot, 'docs/reference/api.md'), 'utf8');
const examples = [...page.matchAll(/^### (\w+)\n\n```json\n(.*?)```/gms)].map(([, type, json]) => ({
  type: type!,
  json: json!,
  id: new RegExp(`^\\| \`${type}\` +\\| \`(.*?)\``, 'm').exec(page)![1]!,
}));

test.concurrent(
  'every workflow runs from the JSON and the ID in the docs',
  async ({ namespace, temporal, startWorker, expect }) => {
    expect(examples.map(({ type }) => type).sort()).toEqual(publicWorkflows);
    const { taskQueue } = await startWorker({ args: ['--allow-chart-source', dirname(chart('store'))] });
    const cluster = (await getObject('namespace/kube-system')).metadata.uid;
    const image = async () => (await getObject('pod/orders-0', { namespace }))?.spec.containers[0].image;

    const after: Record<string, string | undefined> = {};
    for (const { type, json, id } of examples) {
      // A stack's name has no namespace, so another test's `pawl status shop` would find it.
      const workflowId = id.replace('$CLUSTER', cluster).replace(/(?<=\/)db(?=\/)|(?<=^stack\/)shop/, namespace);
      const input = json
        .replace(/("namespaces?": \[?)"db"/, `$1"${namespace}"`)
        .replace('"name": "shop"', `"name": "${namespace}"`)
        .replace('$CLUSTER', cluster)
        .replace('/charts/store', chart('store'))
        .replace('example.com/db:2', images.busybox2);
      const workflow = (...args: string[]) => output('temporal', ['workflow', ...args, '--workflow-id', workflowId]);
      await workflow('start', '--task-queue', taskQueue, '--type', type, '--input', input);
      if (json.includes('approveAfter')) {
        await until(async () => (await workflow('query', '--name', 'status')).includes('"awaiting-approval"'));
        expect(await workflow('update', 'execute', '--name', 'pause')).toContain('paused');
        await workflow('signal', '--name', 'resume');
        await workflow('signal', '--name', 'approve');
      }
      expect(await temporal.workflow.getHandle(workflowId).result()).toMatchObject({ state: 'succeeded', workflowId });
      after[type] = await image();
    }
    expect(after).toMatchObject({
      applyRelease: images.busybox1,
      rollStatefulSets: images.busybox2,
      rollbackRelease: images.busybox1,
    });
    expect(await getObject('statefulset/orders', { namespace })).toBeUndefined();
  },
);

test.concurrent(
  "a release's page follows its rollout, and either can be steered",
  async ({ release, temporal, expect }) => {
    const values = { replicas: 1, catchUpSeconds: 0, readinessProbe: false };
    await release.apply(chart('store'), { values });
    const upgrade = await release.start(chart('store'), {
      values: { ...values, image: images.busybox2 },
      rollout: { approveAfter: 0 },
    });
    const page = temporal.workflow.getHandle(upgrade.workflowId);
    const rollout = temporal.workflow.getHandle(`${upgrade.workflowId}/rollout`);
    const untilShown = (handle: typeof page, text: string) =>
      until(async () => (await handle.query<any>('__temporal_workflow_metadata')).currentDetails.includes(text));

    await untilShown(page, 'awaiting approval');
    expect(await rollout.query('__stack_trace')).toMatch(/^ +at .*untilApproved/m);
    await page.signal('pause');
    await untilShown(page, '**Was waiting for:** approval to stop app-0');
    await untilShown(rollout, 'paused');
    await rollout.signal('resume');
    await untilShown(page, 'awaiting approval');
    await page.signal('approve');
    expect(await upgrade.result()).toMatchObject({ replaced: 1 });
  },
);

test.concurrent.for(publicWorkflows)('%s fails on bad input, and says why', async (type, { temporal, expect }) => {
  const bad = [
    [[], 'is required'],
    [['orders'], 'must be a map of keys and values'],
    [[null], 'must be a map of keys and values'],
    [[[{}]], 'must be a map of keys and values'],
    [[{ colour: 'red' }], 'unknown key "colour"'],
  ] as const;
  for (const [args, cause] of bad) {
    const options = { workflowId: uniqueName('bad'), taskQueue: services.taskQueue, args: [...args] };
    const failure = await temporal.workflow.execute(type, options).catch((error) => error.cause);
    expect(failure).toMatchObject({ type: 'input', message: expect.stringContaining(cause) });
    expect(failure.message).toMatch(new RegExp(`^${type} input: `));
  }
});
