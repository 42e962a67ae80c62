import { describe, test } from 'vitest';
import { useWorker } from '../scenario.js';
import { applyInput, applyPlan, blocked, failing, inTurn, stages, type StandIns, stoppedBy } from '../stand-ins.js';

const start = useWorker();
const small = { isSmall: true, stages: stages('configuration', 'workloads') };
const apply = (plan: object, standIns?: StandIns) =>
  start('applyRelease', applyInput, { prepareApply: applyPlan({ ...small, ...plan }), ...standIns });
const changes = [{ action: 'configured', apiVersion: 'apps/v1', kind: 'Deployment', name: 'api' }];
const got = (applied: string[], more?: object) => () => ({ applied, deferred: 0, isRecorded: true, ...more });
const statesOf = ({ steps }: { steps: { name: string; state: string }[] }) =>
  steps.map(({ name, state }) => `${name} ${state}`);

describe.concurrent('a small release', () => {
  test('is audited by its check, and applied and recorded by one activity', async ({ expect }) => {
    const run = await apply({});

    const status = await run.outcome();
    expect(status).toMatchObject({ state: 'succeeded', result: { revision: 2, changed: true, counts: {} } });
    expect(statesOf(status)).toEqual(['check done', 'configuration done', 'workloads done', 'record done']);
    expect(run.calls.map(({ name }) => name)).toEqual(['prepareApply', 'applyAtOnce', 'releaseLeases']);
    expect(run.inputs('prepareApply')[0].entry).toMatchObject({ action: 'apply', by: 'alice' });
    expect(run.inputs('applyAtOnce')[0].audit).toBeUndefined();
  });

  test('has that activity write the Events of a workload that exists', async ({ expect }) => {
    const run = await apply({ changes });
    await run.outcome();
    expect(run.inputs('applyAtOnce')[0].audit.entries).toEqual([run.inputs('prepareApply')[0].entry]);
  });

  test.for([
    ['readiness', { awaitsReadiness: true }, ['awaitReadiness']],
    ['a post hook', { hooks: { post: 'post-upgrade' } }, ['runHooks post-upgrade']],
    ['pruning', { counts: { pruned: 1 } }, []],
  ] as const)('is not recorded before %s', async ([, plan, between], { expect }) => {
    const run = await apply(plan);
    await run.outcome();
    expect(run.inputs('applyAtOnce')[0].finish).toBeUndefined();
    expect(run.order()).toEqual(['prepareApply', 'applyAtOnce', ...between, 'finishRelease', 'releaseLeases']);
  });

  test.for([
    ['a pre hook', { hooks: { pre: 'pre-upgrade' } }],
    ['CRDs', { stages: stages('crds', 'workloads') }],
    ['windows', { rollout: { windows: [{ days: ['Sat'], from: '02:00', to: '05:00', timeZone: 'UTC' }] } }],
  ] as const)('goes stage by stage if it has %s', async ([, plan], { expect }) => {
    const run = await apply(plan);
    await run.outcome();
    expect(run.order()).toContain('applyStage workloads');
    expect(run.inputs('applyAtOnce')).toEqual([]);
    expect(run.inputs('recordAudit')).toHaveLength(1);
  });

  test('goes on step by step from where the activity stopped', async ({ expect }) => {
    const run = await apply({ changes }, { applyAtOnce: got(['configuration'], { deferred: 1, isRecorded: false }) });
    await run.outcome();
    expect(run.order().slice(2, -1)).toEqual(['applyStage workloads', 'applyStage resources', 'finishRelease']);
    expect(run.inputs('recordAudit')[0].entries).toMatchObject([{ action: 'apply' }]);
  });

  test('fails at the stage that failed, and rolls back', async ({ expect }) => {
    const failure = { kind: 'failed', message: 'Deployment api: denied' };
    const run = await apply({ rollsBack: true }, { applyAtOnce: got(['configuration'], { failure }) });

    const status = await run.outcome();
    expect(status).toMatchObject({ state: 'failed', result: { rolledBackTo: 1 } });
    expect(status.error!.message).toContain('Deployment api: denied');
    expect(statesOf(status).slice(1, 3)).toEqual(['configuration done', 'workloads failed']);
  });

  test('audits a rollback as it begins, though an earlier entry is still being written', async ({ expect }) => {
    const [audit, readiness] = [blocked(), blocked<object>()];
    const run = await apply(
      { isSmall: undefined, rollsBack: true },
      {
        applyStage: failing('denied'),
        recordAudit: audit,
        prepareRollback: applyPlan({ ...small, revision: 3, from: 1, awaitsReadiness: true }),
        awaitReadiness: readiness,
      },
    );
    await run.untilCalled('awaitReadiness');
    audit.finish();
    await run.untilCalled('recordAudit', 2);

    expect(run.inputs('recordAudit')[1].entries).toMatchObject([{ action: 'rollback' }]);
    readiness.finish({ count: 1 });
    expect(await run.outcome()).toMatchObject({ state: 'failed', result: { rolledBackTo: 1 } });
  });

  test('is not rolled back if only its record fails', async ({ expect }) => {
    const standIns = { applyAtOnce: got(['configuration', 'workloads']), finishRelease: failing('forbidden') };
    const run = await apply({ rollsBack: true }, standIns);
    expect((await run.outcome()).state).toBe('failed');
    expect(run.inputs('prepareRollback')).toEqual([]);
  });

  test('stops for a pause in its Lease, and is audited meanwhile', async ({ expect }) => {
    const applyAtOnce = inTurn(stoppedBy({ paused: 'paused' }), got(['configuration', 'workloads'], { warnings: [] }));
    const run = await apply({ changes }, { applyAtOnce });
    await run.untilIdle('paused');
    expect(run.inputs('recordAudit')[0].entries[0]).toMatchObject({ action: 'apply' });

    await run.update('resume');
    expect((await run.outcome()).state).toBe('succeeded');
    expect(run.inputs('applyAtOnce')).toHaveLength(2);
  });

  test('deletes its Lease in an activity of its own if the local one fails', async ({ expect }) => {
    const run = await apply({}, { releaseLeases: inTurn(failing('handed over'), ['a warning']) });
    expect(await run.outcome()).toMatchObject({ state: 'succeeded', warnings: ['a warning'] });
  });
});
