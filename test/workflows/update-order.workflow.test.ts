import { Worker } from '@temporalio/worker';
import { test } from 'vitest';
import { detachedSignal } from '../../src/spec/status.js';
import { until } from '../support/until.js';
import { bundle, sinks, useWorker } from './scenario.js';
import { forever, rollInput, step, steps } from './stand-ins.js';

const start = useWorker();

test.concurrent.for([0, 1, 2])(
  'a run replays after a reset to task %i has given it updates and signals again',
  async (task, { expect }) => {
    const run = await start('rollStatefulSets', rollInput(), { awaitStep: steps(step.begin, forever) });
    await run.untilCalled('awaitStep', 2);
    for (const control of ['pause', 'resume', 'pause'] as const) {
      await run.update(control);
      await run.signal(detachedSignal);
    }
    await run.untilIdle('paused');

    await run.reset(task);

    const history = await until(async () => {
      const now = await run.handle().fetchHistory();
      return now.events!.some((event) => event.workflowExecutionUpdateAcceptedEventAttributes) && now;
    });
    expect(history.events!.filter((event) => event.workflowExecutionUpdateAdmittedEventAttributes)).toHaveLength(3);
    await Worker.runReplayHistory({ workflowBundle: { code: bundle }, sinks }, history, run.id);
  },
);
