import { expect, test } from 'vitest';
import type { Outcome, Running } from '../support/process.js';
import { keepRunning } from './attempts.js';

const failed = { code: 1, stdout: '{"steps":[]}' };
const attached = { ...failed, stderr: 'attached to release/c/db/db\n' };
const killed = { code: null, signal: 'SIGKILL' } as const;
const serverKilled = { ...failed, stderr: 'pawl: the background process that ran this command was killed; ...' };

test.for<[string, boolean, Partial<Outcome>[], number]>([
  ['a failure stands', false, [failed], 1],
  ['the failure of a workflow that it attached to stands', false, [killed, attached], 1],
  ['a command whose server was killed is run again', false, [serverKilled, { code: 0 }], 0],
  ['a workflow that was ended is run again, whichever attempt sees its end', true, [killed, attached, { code: 0 }], 0],
  ['the failure of the next workflow stands', true, [killed, failed], 1],
  ['an end excuses one failure', true, [failed, killed, attached], 1],
])('%s', async ([, isEnded, outcomes, code]) => {
  const left = [...outcomes];
  const launch = () => ({ done: Promise.resolve({ stdout: '', stderr: '', ...left.shift() }) }) as Running;
  const attempts = keepRunning(launch, 600_000, () => false);
  if (isEnded) attempts.end();

  expect([(await attempts.done).code, attempts.count()]).toEqual([code, outcomes.length]);
});
