import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { concurrently } from '../../src/runtime/concurrently.js';

const items = Array.from({ length: 100 }, (_, index) => index);

test('results keep the order of the items, and at most 32 run at once', async () => {
  let [running, most] = [0, 0];
  const results = await concurrently(items, async (item) => {
    most = Math.max(most, ++running);
    for (let turn = 0; turn <= item % 3; turn++) await nextTurn();
    running--;
    return item * 2;
  });
  expect([results, most]).toEqual([items.map((item) => item * 2), 32]);
});

test('after a failure no item starts, and those that have started end first', async () => {
  const ended: number[] = [];
  const work = concurrently(items, async (item) => {
    await nextTurn();
    if (item === 0) throw new Error('first');
    ended.push(item);
  });
  await expect(work).rejects.toThrow('first');
  expect(ended).toEqual(items.slice(1, 32));
});
