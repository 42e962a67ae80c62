import { describe, test } from 'vitest';
import { until } from '../../support/until.js';
import { useWorker } from '../scenario.js';
import {
  applyInput,
  applyPlan,
  blocked,
  forever,
  inTurn,
  rollInput,
  type StandIns,
  statefulSets,
  step,
  steps,
  stoppedBy,
} from '../stand-ins.js';

const start = useWorker();
const roll = (standIns: StandIns) => start('rollStatefulSets', rollInput(), standIns);
const begun = ['planRollout', 'lockTargets', 'writeTemplate'];
const finished = ['finishTargets', 'releaseLeases'];
const halted = ['haltTargets', 'releaseLeases'];

describe.concurrent.for(['update', 'signal'] as const)('by %s', (send) => {
  test('a pause ends the wait and is recorded, and a resume starts a new wait', async ({ expect }) => {
    const run = await roll({ awaitStep: steps(step.begin, forever, step.stop('db-0'), step.done) });
    await run.untilCalled('awaitStep', 2);

    await run[send]('pause');
    expect((await run.untilIdle('paused')).waitingFor).toContain('pawl resume');
    expect(run.lease.paused).toContain('pawl resume');
    expect(run.actions()).toEqual(begun);

    await run[send]('resume');
    expect(await run.outcome()).toMatchObject({ state: 'succeeded', result: { replaced: 1 } });
    expect(run.lease.paused).toBeUndefined();
    expect(run.actions()).toEqual([...begun, 'stopPod db-0', ...finished]);
  });

  test('no pod stops until the approval, which is then recorded', async ({ expect }) => {
    const run = await roll({ awaitStep: steps(step.begin, step.approve, step.stop('db-0'), step.done) });
    const { waitingFor } = await run.untilIdle('awaiting-approval');
    expect(waitingFor).toBe('approval to stop db-0, after 1 replaced; give it with `pawl approve`');
    expect(run.inputs('syncLeases').at(-1).update.status).toEqual({ state: 'awaiting-approval', waitingFor });
    expect(run.actions()).toEqual(begun);

    await run[send]('approve');
    expect((await run.outcome()).state).toBe('succeeded');
    expect(run.actions()).toEqual([...begun, 'recordApproval', 'stopPod db-0', ...finished]);
  });

  test('an abort ends the wait and halts the targets', async ({ expect }) => {
    const run = await roll({ awaitStep: steps(step.begin, forever) });
    await run.untilCalled('awaitStep', 2);

    await run[send]('abort');
    expect(await run.outcome()).toMatchObject({ state: 'aborted', error: { kind: 'aborted' } });
    expect(run.actions()).toEqual([...begun, ...halted]);
    expect(run.inputs('haltTargets')[0].haltedBy.state).toBe('aborted');
    expect(run.lease.ended).toBe('aborted');
  });
});

describe.concurrent('refusals', () => {
  test('a running workflow takes no resume or approval, and keeps neither for later', async ({ expect }) => {
    const wait = blocked<object>();
    const run = await roll({ awaitStep: steps(wait, step.done) });
    await run.untilCalled('awaitStep');
    expect(await run.refusal('resume')).toBe('cannot resume StatefulSet shop/db: it is not paused');
    expect(await run.refusal('approve')).toContain('it is not waiting for approval');
    await run.signal('approve');

    wait.finish(step.approve);
    await run.untilIdle('awaiting-approval');
    expect(await run.refusal('resume')).toContain('waits for `pawl approve`');
    expect(await run.update('abort')).toBe('aborted');
    expect((await run.outcome()).state).toBe('aborted');
    expect(run.actions()).not.toContain('recordApproval');
  });

  test('a paused workflow takes no second pause and no approval, also as a signal', async ({ expect }) => {
    const run = await roll({ awaitStep: steps(step.approve, step.done) });
    await run.untilState('awaiting-approval');
    expect(await run.update('pause')).toBe('paused');
    expect(await run.refusal('pause')).toContain('it is already paused');
    expect(await run.refusal('approve')).toContain('resume it first');
    await run.signal('approve');

    expect(await run.update('resume')).toBe('awaiting-approval');
    expect(await run.update('approve')).toBe('running');
    expect((await run.outcome()).state).toBe('succeeded');
  });

  test('a workflow that is being aborted takes no control', async ({ expect }) => {
    const haltTargets = blocked();
    const run = await roll({ awaitStep: forever, haltTargets });
    await run.untilCalled('awaitStep');
    await run.update('abort');
    await run.untilCalled('haltTargets');
    for (const control of ['pause', 'resume', 'approve', 'abort'] as const) {
      expect(await run.refusal(control)).toContain('it is being aborted');
    }
    haltTargets.finish();
    expect((await run.outcome()).state).toBe('aborted');
  });

  test('a workflow that is cleaning up after a failure cannot be aborted', async ({ expect }) => {
    const haltTargets = blocked();
    const run = await roll({ awaitStep: steps(step.fail('db-0 crashed')), haltTargets });
    await run.untilCalled('haltTargets');
    expect(await run.refusal('abort')).toContain('it is ending');
    haltTargets.finish();
    expect((await run.outcome()).state).toBe('failed');
  });

  test('a resume is refused while the pause stays in the Lease', async ({ expect }) => {
    const run = await roll({ awaitStep: forever, syncLeases: () => ({ paused: 'paused in another cluster' }) });
    await run.untilCalled('awaitStep');
    await run.update('pause');
    expect(await run.refusal('resume')).toContain('it is still paused');
    await run.untilIdle('paused');
    expect(run.inputs('awaitStep')).toHaveLength(1);
    await run.update('abort');
    await run.outcome();
  });
});

describe.concurrent('the Lease', () => {
  test('an activity that finds a pause runs again once the pause is cleared', async ({ expect }) => {
    const writeTemplate = inTurn(stoppedBy({ paused: 'paused from a laptop' }), undefined);
    const run = await roll({ awaitStep: steps(step.begin, step.done), writeTemplate });
    expect((await run.untilIdle('paused')).waitingFor).toBe('paused from a laptop');
    expect(run.actions()).toEqual(begun);

    run.lease.paused = undefined;
    await run.signal('leaseChanged');
    expect((await run.outcome()).state).toBe('succeeded');
    expect(run.actions()).toEqual([...begun, 'writeTemplate', ...finished]);
  });

  test('a pause in the middle of a stop closes the partition before it waits', async ({ expect }) => {
    const stopPod = inTurn(stoppedBy({ paused: 'paused from a laptop' }), true);
    const run = await roll({ awaitStep: steps(step.begin, step.stop('db-0'), step.done), stopPod });
    await run.untilIdle('paused');
    expect(run.actions()).toEqual([...begun, 'stopPod db-0', 'closePartition']);
    const stops = Object.fromEntries(run.calls.map(({ name, leases }) => [name, leases?.stops]));
    expect(stops).toMatchObject({ writeTemplate: 'first', stopPod: 'every', closePartition: 'none' });

    await run.update('resume');
    expect((await run.outcome()).result.replaced).toBe(1);
    expect(run.actions().slice(begun.length + 2)).toEqual(['stopPod db-0', ...finished]);
  });

  test('a lost Lease aborts the workflow with that reason, whatever onFailure says', async ({ expect }) => {
    const lost = stoppedBy({ ended: 'it has lost its Lease' });
    const standIns = { awaitStep: steps(step.begin), writeTemplate: lost, haltTargets: lost };
    const run = await start('rollStatefulSets', rollInput({ onFailure: 'rollback' }), standIns);

    const { state, error } = await run.outcome();
    expect(state).toBe('aborted');
    expect(error?.message).toContain('StatefulSet shop/db: it has lost its Lease');
    expect(run.actions()).toEqual([...begun, ...halted]);
  });

  test('an approval in the Lease is obeyed and then removed', async ({ expect }) => {
    const run = await roll({ awaitStep: steps(step.approve, step.done) });
    await run.untilIdle('awaiting-approval');

    run.lease.request = { id: 'first', control: 'approve' };
    await run.signal('leaseChanged');
    expect((await run.outcome()).state).toBe('succeeded');
    expect(run.lease.request).toBeUndefined();
  });
});

describe.concurrent("a release's rollout", () => {
  const apply = (awaitStep: StandIns['awaitStep']) =>
    start('applyRelease', applyInput, { prepareApply: applyPlan({ stages: [], statefulSets }), awaitStep });
  const checked = ['prepareApply', 'planRollout', 'lockTargets'];

  test.for(['parent', 'child'])('is paused with the release, and both go on when the %s is resumed', async (who, t) => {
    const run = await apply(steps(forever, step.done));
    await run.untilCalled('awaitStep');
    await run.update('pause');
    await run.untilIdle('paused', run.rolloutId);
    t.expect((await run.untilIdle('paused')).children).toEqual([run.rolloutId]);
    t.expect(run.inputs('awaitStep')).toHaveLength(1);

    await run.update('resume', who === 'child' ? run.rolloutId : run.id);
    t.expect((await run.outcome()).state).toBe('succeeded');
    t.expect(run.actions()).toEqual([...checked, 'finishTargets', 'finishRelease', 'releaseLeases']);
  });

  test('a pause that follows a resume within one workflow task lets no step start', async ({ expect }) => {
    const run = await apply(steps(step.begin, forever, step.stop('db-0'), step.done));
    await run.untilCalled('awaitStep', 2);
    await run.update('pause');
    await run.untilIdle('paused', run.rolloutId);

    await run.signalInOneTask(['resume', 'pause'], run.rolloutId);
    await run.untilIdle('paused', run.rolloutId);
    expect(run.inputs('awaitStep')).toHaveLength(2);
    await run.update('abort');
    expect((await run.outcome()).state).toBe('aborted');
  });

  test("does not report the release's own pause, which could arrive after the resume", async ({ expect }) => {
    const run = await apply(steps(step.approve, step.done));
    await run.untilIdle('awaiting-approval');
    await run.update('pause');
    await run.untilIdle('paused', run.rolloutId);
    expect(await run.update('resume')).toBe('awaiting-approval');
    await run.update('approve');
    await run.outcome();

    const { events } = await run.handle().fetchHistory();
    const signals = events!.flatMap((event) => event.workflowExecutionSignaledEventAttributes?.input?.payloads ?? []);
    const states = signals.map(({ data }) => JSON.parse(Buffer.from(data!).toString()).state);
    expect(states).toContain('awaiting-approval');
    expect(states).not.toContain('paused');
  });

  test('asks for its approval through the release, under the Lease of the release', async ({ expect }) => {
    const run = await apply(steps(step.approve, step.done));
    expect((await run.untilState('awaiting-approval')).waitingFor).toContain('approval to stop db-0');

    expect(await run.update('approve')).toBe('running');
    expect((await run.outcome()).state).toBe('succeeded');
    const approval = run.calls.find(({ name }) => name === 'recordApproval');
    expect(approval?.leases?.own.holder.workflowId).toBe(run.id);
  });

  test.for(['aborted', 'cancelled'])('halts before the release ends when that is %s', async (how, { expect }) => {
    const run = await apply(forever);
    await run.untilCalled('awaitStep');

    await (how === 'aborted' ? run.signal('abort') : run.handle().cancel());
    expect((await run.outcome()).state).toBe('aborted');
    expect(run.actions()).toEqual([...checked, 'haltTargets', 'abandonRelease', 'releaseLeases']);
  });
});

describe.concurrent('a release and its rollout, while their Lease is slow', () => {
  /** Holds each call that `isSlow` picks, before its write or after it, until the test calls `delay.finish`. */
  async function applyWithSlow(part: 'write' | 'answer', isSlow = (update: any) => !!update.pause) {
    const delay = blocked();
    const syncLeases: StandIns['syncLeases'] = async (input, scenario) => {
      if (isSlow(input.update) && part === 'write') await delay();
      const controls = scenario.syncLease(input);
      if (isSlow(input.update)) await delay();
      return controls;
    };
    const prepareApply = applyPlan({ stages: [], statefulSets });
    const awaitStep = steps(step.approve, step.done);
    const run = await start('applyRelease', applyInput, { prepareApply, awaitStep, syncLeases });
    await run.untilIdle('awaiting-approval');
    const untilHeld = () => until(() => run.inputs('syncLeases').some(({ update }) => isSlow(update)));
    return { run, delay, untilHeld };
  }

  test.for(['write', 'answer'] as const)(
    "a resume of the rollout is not undone by the %s of the release's pause",
    async (part, { expect }) => {
      const { run, delay } = await applyWithSlow(part);
      await run.signal('pause');
      await run.untilState('paused', run.rolloutId);
      await run.signal('resume', run.rolloutId);
      await run.untilNothingPending(run.rolloutId);
      delay.finish();

      await run.untilIdle('awaiting-approval');
      expect(run.lease.paused).toBeUndefined();
      await run.update('approve');
      expect((await run.outcome()).state).toBe('succeeded');
    },
  );

  test('an approval that reaches the rollout before an earlier resume is not lost', async ({ expect }) => {
    const { run, delay, untilHeld } = await applyWithSlow('write', (update) => !!update.resume);
    await run.update('pause');
    await run.untilIdle('paused', run.rolloutId);
    await run.signal('resume');
    await untilHeld();
    await run.update('approve');
    await run.untilIdle('paused', run.rolloutId);
    expect(run.inputs('recordApproval')).toEqual([]);
    delay.finish();

    await run.untilCalled('recordApproval');
    expect((await run.outcome()).state).toBe('succeeded');
  });

  test("the release takes no resume before the rollout's pause is written", async ({ expect }) => {
    const { run, delay, untilHeld } = await applyWithSlow('write');
    await run.signal('pause', run.rolloutId);
    await untilHeld();
    expect(await run.refusal('resume')).toContain('it is not paused');
    delay.finish();

    await run.untilState('paused');
    expect(await run.update('resume')).toBe('awaiting-approval');
    await run.update('abort');
    await run.outcome();
  });

  test('a pause that the rollout read before the resume does not pause it again', async ({ expect }) => {
    // Only the release writes a status.
    const { run, delay, untilHeld } = await applyWithSlow('answer', (update) => !update.status);
    await run.update('pause');
    await run.signal('leaseChanged');
    await untilHeld();
    await run.update('resume');
    await run.untilState('awaiting-approval', run.rolloutId);
    delay.finish();

    await run.untilIdle('awaiting-approval', run.rolloutId);
    await run.update('approve');
    expect((await run.outcome()).state).toBe('succeeded');
  });
});
