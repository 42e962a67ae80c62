import { test } from 'vitest';
import type { Policy } from '../../../src/spec/policy.js';
import { until } from '../../support/until.js';
import { useWorker } from '../scenario.js';
import {
  applyInput,
  applyPlan,
  failing,
  inTurn,
  release,
  rollInput,
  type StandIns,
  statefulSets,
  step,
  steps,
} from '../stand-ins.js';

const start = useWorker();
const roll = (policy: Policy, standIns: StandIns) => start('rollStatefulSets', rollInput(policy), standIns);
const unseal = (pod: string) => ({ kind: 'start-hook', target: 0, pod, uid: pod });
const once = (hook: string) => ({ kind: 'rollout-hook', hook, target: 0, pod: 'db-0', uid: 'db-0', covers: [0] });

test.concurrent('onStart is tried on each pod for its own podTimeout', async ({ expect }) => {
  const awaitStep = steps(step.begin, unseal('db-0'), unseal('db-1'), unseal('db-0'), unseal('db-1'));
  const sealed = { message: 'unseal exits 2', spentMs: 6000 };
  const run = await roll({ podTimeout: '15s' }, { awaitStep, runStartHook: inTurn(sealed, sealed, undefined, sealed) });

  const { error } = await run.outcome();

  expect(error?.message).toContain('onStart hook on db-1 did not succeed in 15s: unseal exits 2');
  expect(run.inputs('runStartHook').map(({ step }) => step.pod)).toEqual(['db-0', 'db-1', 'db-0', 'db-1', 'db-1']);
});

async function firstTimerSeconds(run: Awaited<ReturnType<typeof roll>>) {
  const { events } = await run.handle().fetchHistory();
  const timer = events!.find((event) => event.timerStartedEventAttributes)?.timerStartedEventAttributes;
  return timer && Number(timer.startToFireTimeout!.seconds);
}

test.concurrent('an onStart that keeps failing is tried less often, and an abort ends the wait', async ({ expect }) => {
  const awaitStep = steps(step.begin, unseal('db-0'));
  const runStartHook = inTurn(...[10_000, 600_000].map((spentMs) => ({ message: 'unseal exits 2', spentMs })));
  const run = await roll({ podTimeout: '1h' }, { awaitStep, runStartHook });
  await until(() => firstTimerSeconds(run));

  await run.update('abort');

  expect((await run.outcome()).state).toBe('aborted');
  expect([await firstTimerSeconds(run), run.inputs('runStartHook').length]).toEqual([90, 2]);
});

test.concurrent('a hook that cannot reach its pod backs off, and has a last try at podTimeout', async ({ expect }) => {
  const standIns = { awaitStep: steps(once('beforeRollout')), runRolloutHook: inTurn('connection refused') };
  const run = await roll({ podTimeout: '31s' }, standIns);

  expect((await run.outcome()).error?.message).toContain('connection refused\n  gave up after 31s');
  expect([await firstTimerSeconds(run), run.inputs('runRolloutHook').length]).toEqual([1, 7]);
});

test.concurrent('a beforeRollout that fails leaves nothing to roll back', async ({ expect }) => {
  const standIns = { awaitStep: steps(once('beforeRollout')), runRolloutHook: failing('backup exits 1') };
  const run = await roll({ onFailure: 'rollback' }, standIns);

  expect((await run.outcome()).error?.message).toBe('backup exits 1');
  expect(run.inputs('writeTemplate')).toEqual([]);
});

test.concurrent('an afterRollout that fails obeys onFailure', async ({ expect }) => {
  const awaitStep = steps(step.begin, step.stop('db-0'), once('afterRollout'), step.begin, step.done);
  const run = await roll({ onFailure: 'rollback' }, { awaitStep, runRolloutHook: failing('smoke exits 1') });

  expect(await run.outcome()).toMatchObject({ state: 'failed', result: { rolledBack: true } });
  expect(run.inputs('writeTemplate').map(({ plan }) => plan.direction)).toEqual(['forward', 'back']);
});

test.concurrent('a release tells its rollout which kind of rollback it is', async ({ expect }) => {
  const prepareRollback = applyPlan({ revision: 3, from: 1, statefulSets });
  const failed = await start('applyRelease', applyInput, {
    prepareApply: applyPlan({ statefulSets, rollsBack: true }),
    prepareRollback,
    awaitStep: steps(step.fail('crashed'), step.done),
  });
  const asked = await start('rollbackRelease', release, { prepareRollback });
  await Promise.all([failed.outcome(), asked.outcome()]);

  const kinds = [failed, asked].map((run) => run.inputs('planRollout').map(({ input }) => input.rollback));
  expect(kinds).toEqual([[undefined, 'on-failure'], ['on-request']]);
});
