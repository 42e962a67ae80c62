import { describe, test } from 'vitest';
import type { StageInput } from '../../../src/spec/stack.js';
import { until } from '../../support/until.js';
import { type Scenario, useWorker } from '../scenario.js';
import {
  applyPlan,
  blocked,
  failing,
  forever,
  inTurn,
  type StandIn,
  type StandIns,
  statefulSets,
  step,
  steps,
} from '../stand-ins.js';

const start = useWorker();

type Stage = Omit<StageInput, 'releases'> & { contexts?: string[] };

const sealed = { namespace: 'shop', id: '0'.repeat(20), chunks: 1, key: '0'.repeat(64) };

/** `graph` is such as `db api:db`. The scenario's ID is in each cluster's, so a child's activities find their stand-ins. */
function stack(graph: string, stages: Stage[], standIns: StandIns = {}) {
  const input = (id: string) => ({
    name: 'shop',
    stages: stages.map(({ contexts, ...stage }) => ({
      ...stage,
      releases: (contexts ?? [stage.name ?? 'main']).flatMap((context) =>
        graph.split(' ').map((word) => {
          const [release, needs] = word.split(':');
          const apply = { context, cluster: `${id}-${context}`, namespace: 'shop', release, sealed };
          return { apply, needs: needs?.split(',') };
        }),
      ),
    })),
  });
  const takeStackLeases: StandIn = (_, run) => {
    const { own } = (run as Scenario).calls.findLast(({ name }) => name === 'takeStackLeases')!.leases!;
    return own.places.map(({ cluster }) => cluster);
  };
  return start('applyStack', input, { takeStackLeases, ...standIns });
}

const childId = (run: Scenario, context: string, release: string) => `release/${run.id}-${context}/shop/${release}`;
const nameOf = ({ context, release }: { context: string; release: string }) => `${context}/${release}`;
const checked = (run: Scenario) => run.inputs('prepareApply').map(({ input }) => nameOf(input));
const stepsOf = ({ steps }: { steps: { name: string; state: string }[] }) =>
  Object.fromEntries(steps.map(({ name, state }) => [name, state]));

/** Answers for the releases named, as `api` or `eu/api`, and otherwise with `rest`. */
function byRelease(answers: Record<string, StandIn>, rest: StandIn = () => 0): StandIn {
  return (input, run) => (answers[nameOf(input)] ?? answers[input.release] ?? rest)(input, run);
}

describe.concurrent('releases', () => {
  test('each starts as soon as what it needs has succeeded, under its usual ID', async ({ expect }) => {
    const [db, docs] = [blocked<number>(), blocked<number>()];
    const run = await stack('db docs api:db web:api,docs', [{}], { applyStage: byRelease({ db, docs }) });
    await run.untilCalled('applyStage', 2);
    expect((await run.untilIdle('running')).children).toEqual(['db', 'docs'].map((one) => childId(run, 'main', one)));

    db.finish(0);
    await until(async () => stepsOf(await run.status()).api === 'done');
    expect(stepsOf(await run.untilIdle('running'))).toEqual({
      db: 'done',
      docs: 'running',
      api: 'done',
      web: 'pending',
    });
    docs.finish(0);
    const { state, result } = await run.outcome();
    expect([state, result.releases[3]]).toMatchObject(['succeeded', { release: 'web', outcome: 'succeeded' }]);
    expect(run.order().slice(-2)).toEqual(['deleteSealed', 'releaseLeases']);
  });

  test('a failure starts nothing that depends on it, and no later stage', async ({ expect }) => {
    const applyStage = byRelease({ api: failing('the quota is used up', 'input') });
    const run = await stack('db api:db web:api docs', [{ name: 'staging' }, { name: 'production' }], { applyStage });

    const { error, result } = await run.outcome();
    expect(checked(run).sort()).toEqual(['staging/api', 'staging/db', 'staging/docs']);
    expect(result.releases.map(({ outcome }: any) => outcome)).toEqual([
      ...['succeeded', 'failed', 'not-started', 'succeeded'],
      ...Array(4).fill('not-started'),
    ]);
    expect(error?.kind).toBe('failed');
    expect(error?.message).toMatch(
      /stopped at stage staging\n {2}staging: api: the quota[^]*Not started: staging: web/,
    );
    const places = run.inputs('deleteSealed')[0].places.filter(({ ids }: any) => ids.length > 0);
    expect(places.map(({ context, olderThan }: any) => [context, !!olderThan])).toEqual([
      ['staging', true],
      ['production', false],
    ]);
  });

  test('a release that has failed in one cluster does not start in another', async ({ expect }) => {
    const db = blocked<number>();
    const applyStage = byRelease({ 'eu/db': db, 'us/api': failing('bad image') });
    const run = await stack('db api:db', [{ name: 'production', contexts: ['us', 'eu'] }], { applyStage });
    await until(async () => stepsOf(await run.status())['production/us: api'] === 'failed');
    db.finish(0);

    expect((await run.outcome()).state).toBe('failed');
    expect(checked(run).sort()).toEqual(['eu/db', 'us/api', 'us/db']);
  });

  test('a cycle in an input fails before any activity', async ({ expect }) => {
    const run = await stack('db:api api:db', [{}]);
    expect((await run.outcome()).error).toEqual({ kind: 'input', message: expect.stringContaining('db needs api') });
    expect(run.calls).toEqual([]);
  });
});

describe.concurrent('stages', () => {
  const plan = (id: string) => ({ id, changes: [{ label: 'production: api', summary: `plan ${id}` }] });

  test('a stage waits for approval, and asks again if its plan has changed meanwhile', async ({ expect }) => {
    const stages = [{ name: 'staging' }, { name: 'production', requireApproval: true }];
    const run = await stack('api', stages, { planStage: inTurn(plan('a'), plan('b')) });
    expect((await run.untilIdle('awaiting-approval')).waitingFor).toContain('production: api: plan a');
    const taken = run.calls.filter(({ name }) => name === 'takeStackLeases').map(({ leases }) => leases!.own);
    expect(taken.map(({ places }) => places.map(({ context }) => context))).toEqual([
      ['staging'],
      ['staging', 'production'],
    ]);

    await run.update('approve');
    await run.untilCalled('planStage', 2);
    expect((await run.untilIdle('awaiting-approval')).waitingFor).toMatch(/has changed[^]*plan b/);
    expect(checked(run)).toEqual(['staging/api']);
    await run.update('approve');
    expect((await run.outcome()).state).toBe('succeeded');
    expect(checked(run)).toEqual(['staging/api', 'production/api']);
  });

  test("an approval stands for a release's own, unless its plan was not shown, and for no later stage", async ({
    expect,
  }) => {
    const changes = [{ label: 'one: db' }, { label: 'one: api', isProvisional: true }];
    const run = await stack('db api:db', [{ name: 'one', requireApproval: true }, { name: 'two' }], {
      planStage: () => ({ id: 'a', changes }),
      prepareApply: applyPlan({ rollout: { requireApproval: true } }),
      reviewRevision: ({ release }) => ({ id: release }),
    });
    for (const asked of ['approval of stage one', 'one: api: approval', 'two: db: approval']) {
      await until(async () => (await run.status()).waitingFor?.startsWith(asked));
      await run.update(asked.startsWith('two') ? 'abort' : 'approve');
    }
    await run.outcome();
    expect(run.inputs('applyStage').map(nameOf)).toEqual(['one/db', 'one/api']);
  });

  test('releases that wait together are each announced, and each plan can be approved first', async ({ expect }) => {
    const run = await stack('db api', [{}], {
      prepareApply: applyPlan({ rollout: { requireApproval: true } }),
      reviewRevision: ({ release }) => ({ id: release }),
    });
    const announced = () => run.notices().flatMap(({ planId }) => planId ?? []);
    await until(() => announced().length === 2);

    await run.update('approve', undefined, { plan: 'api' });
    await until(async () => stepsOf(await run.status()).api === 'done');
    expect(run.inputs('applyStage').map(nameOf)).toEqual(['main/api']);
    await run.update('approve', undefined, { plan: 'db' });
    expect([(await run.outcome()).state, announced().sort()]).toEqual(['succeeded', ['api', 'db']]);
  });

  test("an abort while a stage waits is recorded on the last stage's revisions", async ({ expect }) => {
    const run = await stack('api', [{ name: 'staging' }, { name: 'production', requireApproval: true }]);
    await run.untilIdle('awaiting-approval');
    await run.update('abort', undefined, { by: 'bob', reason: 'not today' });
    await run.outcome();

    expect(run.inputs('recordAudit').at(-1)).toMatchObject({
      subject: { revisions: [{ context: 'staging', release: 'api', revision: 2 }] },
      entries: [{ action: 'abort', by: 'bob', reason: 'not today' }],
    });
  });

  test('a stage waits for its window before any release starts, and is then planned again', async ({ expect }) => {
    const windows = [{ days: ['Sat' as const], from: '02:00', to: '05:00', timeZone: 'UTC' }];
    const findNextWindow = inTurn(() => ({ opensAt: Date.now() + 1000, localTime: 'soon' }), undefined);
    const run = await stack('api', [{ name: 'production', windows }], { findNextWindow });
    expect((await run.outcome()).state).toBe('succeeded');
    const order = run.calls.map(({ name }) => name).filter((name) => /planStage|Window|prepareApply/.test(name));
    expect(order.join(' ')).toMatch(/^planStage (findNextWindow ){2}planStage findNextWindow prepareApply/);
    expect(run.calls.find(({ name }) => name === 'applyStage')!.leases).toMatchObject({ windows: [windows] });
  });

  test('a stage that changes nothing takes no Lease, and asks for no approval', async ({ expect }) => {
    const stages = [{ name: 'production', requireApproval: true, unchanged: true, soak: '1h' }];
    const standIns = { planStage: () => ({ id: 'a', changes: [] }), soakStage: () => ({ kind: 'passed-before' }) };
    const run = await stack('api', stages, standIns);
    expect((await run.outcome()).state).toBe('succeeded');
    expect(run.order().filter((name) => /takeStackLeases|recordSoak/.test(name))).toEqual([]);
  });
});

describe.concurrent('a soak', () => {
  const stages = [{ name: 'staging', soak: '30m' }, { name: 'production' }];
  const failed = (onFailure: string, ...back: string[]) => ({
    ...{ kind: 'failed', reason: 'errors are up', onFailure },
    back: back.map((release) => ({ label: `staging: ${release}`, revision: 1 })),
  });

  test('goes on through a pause, and is recorded before the next stage', async ({ expect }) => {
    const soakStage = blocked<object>();
    const run = await stack('api', stages, { soakStage });
    await run.untilCalled('soakStage');
    await run.update('pause');
    soakStage.finish({ kind: 'passed' });
    await run.untilIdle('paused');
    expect(checked(run)).toEqual(['staging/api']);

    await run.update('resume');
    expect((await run.outcome()).state).toBe('succeeded');
    const order = run.order().filter((name) => /soak|prepareApply/i.test(name));
    expect(order).toEqual(['prepareApply', 'soakStage', 'recordSoak', 'prepareApply']);
    expect(run.inputs('prepareApply').map(({ input }) => input.soakFollows)).toEqual([true, undefined]);
    expect(run.inputs('recordSoak')[0]).toMatchObject({
      duration: '30m',
      revisions: [{ release: 'api', revision: 2 }],
    });
  });

  test('is ended by an abort, and not recorded', async ({ expect }) => {
    const run = await stack('api', stages, { soakStage: forever });
    await run.untilCalled('soakStage');
    await run.update('abort');
    expect((await run.outcome()).state).toBe('aborted');
    expect([checked(run), run.inputs('recordSoak')]).toEqual([['staging/api'], []]);
  });

  test('that fails may pause, start again after a resume, and halt', async ({ expect }) => {
    const run = await stack('api', stages, { soakStage: inTurn(failed('pause'), failed('halt')) });
    expect((await run.untilIdle('paused')).waitingFor).toContain('errors are up');
    await run.update('resume');
    expect((await run.outcome()).error?.message).toContain('Nothing was rolled back');
    expect([checked(run), run.inputs('soakStage').length]).toEqual([['staging/api'], 2]);
  });

  test('that fails takes each release back before those that it needs, even past a failure', async ({ expect }) => {
    const web = blocked<object>();
    const prepareRollback: StandIn = async ({ input }, run) => {
      if (input.release !== 'web') return applyPlan({ revision: 3, from: 1 })(input, run);
      await web();
      return failing('web cannot go back')(input, run);
    };
    const soakStage = () => failed('rollback', 'db', 'web');
    const run = await stack('db api:db web:api', stages, { soakStage, prepareRollback });
    await run.untilCalled('prepareRollback');
    await run.untilIdle('running');
    expect(run.inputs('prepareRollback')).toMatchObject([{ input: { release: 'web', revision: 1 }, undoes: 2 }]);
    web.finish({});

    const { error, result } = await run.outcome();
    expect(result.releases.slice(0, 4).map(({ outcome }: any) => outcome)).toEqual([
      ...['rolled-back', 'succeeded', 'failed', 'not-started'],
    ]);
    expect(error?.message).toMatch(/Rolled back: staging: db\n.*: staging: api\n.*web cannot go back/);
  });
});

describe.concurrent('controls', () => {
  const rolling = { prepareApply: applyPlan({ statefulSets }) };

  test("quick pauses and resumes reach each release's rollout, which reads the stack's Lease", async ({ expect }) => {
    const wait = blocked<object>();
    const run = await stack('db cache', [{}], { ...rolling, awaitStep: steps(wait) });
    const rollouts = ['db', 'cache'].map((release) => `${childId(run, 'main', release)}/rollout`);
    await run.untilCalled('awaitStep', 2);
    expect(run.calls.find(({ name }) => name === 'awaitStep')!.leases!.parent!.holder.workflowId).toBe(run.id);

    for (const control of ['pause', 'resume', 'pause', 'resume', 'pause'] as const) await run.update(control);
    for (const id of rollouts) await run.untilIdle('paused', id);
    await run.update('resume');
    wait.finish(step.done);
    expect((await run.outcome()).state).toBe('succeeded');
  });

  test('a pause and an abort from another machine reach the releases, and start no more', async ({ expect }) => {
    const run = await stack('db api:db', [{}], { ...rolling, awaitStep: forever });
    await run.untilCalled('awaitStep');
    run.lease.paused = 'paused elsewhere';
    await run.signal('leaseChanged');
    await run.untilIdle('paused', `${childId(run, 'main', 'db')}/rollout`);

    run.lease.ended = 'aborted';
    await run.signal('leaseChanged');
    expect((await run.outcome()).state).toBe('aborted');
    expect([checked(run), run.inputs('haltTargets').length]).toEqual([['main/db'], 1]);
  });

  test("an approval of the stack reaches a release's rollout, and the status names the release", async ({ expect }) => {
    const run = await stack('db', [{}], { ...rolling, awaitStep: steps(step.approve, step.done) });
    expect((await run.untilState('awaiting-approval')).waitingFor).toMatch(/^db: approval to stop db-0/);
    await run.update('approve');
    expect((await run.outcome()).state).toBe('succeeded');
  });

  test('resuming its only running release does not resume a stack that has no Lease', async ({ expect }) => {
    const db = blocked<number>();
    const run = await stack('db api:db', [{}], { applyStage: byRelease({ db }), syncLeases: () => ({}) });
    await run.untilCalled('applyStage');
    await run.update('pause');
    await run.untilIdle('paused', childId(run, 'main', 'db'));
    await run.update('resume', childId(run, 'main', 'db'));
    db.finish(0);
    await until(async () => stepsOf(await run.status()).db === 'done');
    await run.untilIdle('paused');
    expect(checked(run)).toEqual(['main/db']);
    await run.update('abort');
    expect((await run.outcome()).state).toBe('aborted');
  });
});

describe.concurrent('a paused stack that is cancelled', () => {
  test.for(['stack', 'release', 'rollout'] as const)(
    'halts its rollout after a reset of the %s',
    async (level, { expect }) => {
      const run = await stack('db', [{}], { prepareApply: applyPlan({ statefulSets }), awaitStep: forever });
      const release = childId(run, 'main', 'db');
      const ids = { stack: run.id, release, rollout: `${release}/rollout` };
      await run.untilCalled('awaitStep');
      await run.update('pause');
      for (const id of Object.values(ids)) await run.untilIdle('paused', id);
      await run.reset(-1, ids[level]);
      await run.untilIdle('paused', ids[level]);

      await run.handle().cancel();

      await until(async () => (await run.handle().describe()).status.name !== 'RUNNING', { what: 'the stack to end' });
      expect((await run.outcome()).state).toBe('aborted');
      expect(run.order().filter((name) => /^(halt|abandon)/.test(name))).toEqual(['haltTargets', 'abandonRelease']);
    },
  );
});

test.concurrent("a cancellation spares a workflow that has taken a closed child's ID", async ({ expect }) => {
  const run = await stack('db', [{}], { prepareApply: applyPlan({ statefulSets }), awaitStep: forever });
  const release = childId(run, 'main', 'db');
  await run.untilCalled('awaitStep');
  const eventsOf = async (id?: string) => (await run.handle(id).fetchHistory()).events!;
  const isClosed = async () => (await run.handle().describe()).raw.pendingChildren!.length === 0;

  await run.duringOneTask(async () => {
    await run.handle(release).terminate();
    await run.client.workflow.start('applyRelease', { workflowId: release, taskQueue: 'unpolled' });
    await until(isClosed, { everyMs: 50 });
    await run.handle().cancel();
  });

  await until(async () => (await run.handle().describe()).status.name !== 'RUNNING', { what: 'the stack to end' });
  expect(
    (await eventsOf()).filter((event) => event.requestCancelExternalWorkflowExecutionInitiatedEventAttributes),
  ).toEqual([]);
  expect((await eventsOf(release)).filter((event) => event.workflowExecutionCancelRequestedEventAttributes)).toEqual(
    [],
  );
  await run.handle(release).terminate();
});
