import { expect, test } from 'vitest';
import { assertNotUndoing, describeRollback } from '../../../src/release/revision/description.js';

const goOnWith = (description: string) => () => assertNotUndoing({ namespace: 'db', release: 'orders', description });

test.for(['Install', 'Upgrade'])('an apply goes on with its own %s', (description) => {
  expect(goOnWith(description)).not.toThrow();
});

test('an apply does not take its own rollback for the upgrade', () => {
  expect(goOnWith(describeRollback(2, 3))).toThrow(/revision 3 .* failed.*\n.*pawl rollback orders -n db/);
});
