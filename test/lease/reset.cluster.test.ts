import type { Client } from '@temporalio/client';
import { test, until } from '../support/index.js';
import { reset } from '../support/reset.js';
import { journaledStore, newImage, untilSaid } from '../support/store.js';
import { gateAfterFirstPod, installRelease, leasesIn, untilFirstPod } from './rig.js';

const once = { 'db-0': 1, 'db-1': 1 };

const isRunning = async (temporal: Client, workflowId: string) =>
  (await temporal.workflow.getHandle(workflowId).describe()).status.name === 'RUNNING';

const stateOf = async (temporal: Client, workflowId: string) =>
  (await temporal.workflow.getHandle(workflowId).query<{ state: string }>('status')).state;

test.concurrent(
  'after a reset of a release, a pause and an abort reach its rollout',
  async ({ namespace, scratch, journal, temporal, expect }) => {
    const release = await installRelease({ namespace, scratch, journal });
    const upgrade = release.upgrade();
    await untilFirstPod(journal, upgrade);
    const { workflowId } = await release.status();
    await reset(workflowId, 'LastWorkflowTask');

    expect((await release.command('pause')).code).toBe(0);
    release.open();
    const isStill = async () => (await stateOf(temporal, `${workflowId}/rollout`)) === 'paused';
    await until(async () => journal.stops().length > 1 || (await isStill()));
    expect(journal.stops()).toEqual(['db-1']);
    expect((await release.command('abort')).code).toBe(0);

    expect(await isRunning(temporal, `${workflowId}/rollout`)).toBe(false);
    expect([(await upgrade.done).code, journal.stops(), await leasesIn(namespace)]).toEqual([1, ['db-1'], []]);
  },
);

test.concurrent(
  'a pause outlasts a reset of a release and of its rollout to their beginnings, and the command follows to the end',
  async ({ namespace, scratch, journal, temporal, expect }) => {
    const release = await installRelease({ namespace, scratch, journal });
    const upgrade = release.upgrade();
    await untilFirstPod(journal, upgrade);
    const { workflowId } = await release.status();
    const child = () => temporal.workflow.getHandle(`${workflowId}/rollout`).describe();
    const orphan = (await child()).runId;

    await reset(workflowId, 'FirstWorkflowTask');
    await until(async () => !upgrade.alive() || (await child()).runId !== orphan);
    expect(upgrade.alive(), upgrade.stderr()).toBe(true);
    expect((await release.command('pause')).code).toBe(0);
    release.open();
    await reset(`${workflowId}/rollout`, 'FirstWorkflowTask');
    await until(async () => (await stateOf(temporal, `${workflowId}/rollout`)) === 'paused');
    expect(journal.stops()).toEqual(['db-1']);
    expect((await release.command('resume')).code).toBe(0);

    expect((await upgrade.done).code, upgrade.stderr()).toBe(0);
    expect([journal.starts(), journal.unsafeStops()]).toEqual([once, []]);
  },
);

test.concurrent(
  'a second pause holds after a reset to the beginning, which repeats the earlier resume after it',
  async ({ namespace, scratch, journal, temporal, expect }) => {
    const release = await installRelease({ namespace, scratch, journal });
    const upgrade = release.upgrade();
    await untilFirstPod(journal, upgrade);
    const { workflowId } = await release.status();
    for (const control of ['pause', 'resume', 'pause']) expect((await release.command(control)).code).toBe(0);
    release.open();

    await reset(workflowId, 'FirstWorkflowTask');
    await until(async () => journal.stops().length > 1 || (await stateOf(temporal, workflowId)) === 'paused');
    expect(journal.stops()).toEqual(['db-1']);
    expect((await release.command('resume')).code).toBe(0);

    expect((await upgrade.done).code, upgrade.stderr()).toBe(0);
    expect([journal.starts(), journal.unsafeStops()]).toEqual([once, []]);
  },
);

test.concurrent(
  'a rollout that outlives its terminated release stops no pod',
  async ({ namespace, scratch, journal, temporal, expect }) => {
    const release = await installRelease({ namespace, scratch, journal });
    const upgrade = release.upgrade();
    await untilFirstPod(journal, upgrade);
    const { workflowId } = await release.status();
    // The reset run does not count as the child's parent, so its end does not cancel the child.
    await reset(workflowId, 'LastWorkflowTask');
    await temporal.workflow.getHandle(workflowId).terminate();
    release.open();

    await until(async () => !(await isRunning(temporal, `${workflowId}/rollout`)));
    expect([(await upgrade.done).code, journal.stops()]).toEqual([1, ['db-1']]);
  },
);

test.concurrent(
  'a roll that was reset still pauses, and the pause outlasts a terminate, until an abort clears it',
  async ({ namespace, scratch, journal, temporal, expect }) => {
    const store = await journaledStore({ namespace, scratch, journal }, { values: { replicas: 2 } });
    const { gate, open } = gateAfterFirstPod(journal);
    const first = store.spawn(newImage, { gates: [gate] });
    await untilFirstPod(journal, first);
    const { workflowId } = await store.status();
    await reset(workflowId, 'FirstWorkflowTask');
    const steps = async () => (await temporal.workflow.getHandle(workflowId).query<any>('status')).steps;
    await until(async () => !first.alive() || (await steps())[1]?.state === 'running');
    expect(first.alive(), first.stderr()).toBe(true);
    // Without the CLI, so that only the workflow can record it.
    await temporal.workflow.getHandle(workflowId).executeUpdate('pause');
    await temporal.workflow.getHandle(workflowId).terminate();
    await first.done;
    open();

    const second = store.spawn(newImage, { gates: [gate] });
    await untilSaid(second, 'pawl resume');
    await temporal.workflow.getHandle(workflowId).terminate();
    expect(journal.stops()).toEqual(['db-1']);
    expect((await store.command('abort')).code).toBe(0);

    expect((await store.roll(newImage, { gates: [gate] })).code).toBe(0);
    expect(journal.starts()).toEqual(once);
  },
);
