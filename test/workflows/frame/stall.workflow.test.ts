import { expect, test } from 'vitest';
import { until } from '../../support/until.js';
import { bundle, useWorker } from '../scenario.js';

const [taskCompleted, taskFailed] = [7, 9];
/** To the SDK, this is the same as a worker that is frozen in the middle of a task. */
const stall = 'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5500);';
const start = useWorker(bundle.replace(/function keepRecord\(value\) \{/, `$& ${stall} value = "woke";`));

test('workflow code is not interrupted when its worker stalls', async () => {
  const scenario = await start('keepRecord', 'asleep');

  const ended = await until(async () => {
    const { events } = await scenario.handle().fetchHistory();
    return events!.find(({ eventType }) => eventType === taskCompleted || eventType === taskFailed);
  });

  expect(ended.eventType).toBe(taskCompleted);
  expect(await scenario.handle().result()).toBe('woke');
});
