import { expect, inject, onTestFinished, test, vi } from 'vitest';
import { temporalClient } from '../../../src/client/temporal/client.js';
import { TemporalConnection } from '../../../src/client/temporal/connection.js';
import { type LiveStatus, WorkflowObserver } from '../../../src/client/temporal/observer.js';
import { until } from '../../support/until.js';
import { useWorker } from '../../workflows/scenario.js';
import { rollInput, step, steps } from '../../workflows/stand-ins.js';

const start = useWorker();

test('two who ask during one workflow task both get the status, and neither is told that no worker answers', async () => {
  const client = temporalClient({ address: inject('temporalAddress'), namespace: 'default', keys: [] });
  onTestFinished(() => client.connection.close());
  const temporal = TemporalConnection.to({ taskQueue: 'unused' }, { temporal: client });
  const run = await start('rollStatefulSets', rollInput(), { awaitStep: steps(step.begin, step.approve) });
  await run.untilIdle('awaiting-approval');
  const execution = (await temporal.describe(run.id))!;
  const queries = vi.spyOn(client.workflowService, 'queryWorkflow');

  let reads: Promise<LiveStatus>[] = [];
  await run.duringOneTask(async () => {
    reads = [1, 2].map(() => new WorkflowObserver(temporal).read(execution));
    await until(() => queries.mock.settledResults.some(({ type }) => type === 'rejected'), { everyMs: 10 });
  });

  const answers = (await Promise.all(reads)).map(({ state, stalled }) => stalled ?? state);
  expect(answers).toEqual(['awaiting-approval', 'awaiting-approval']);
});
