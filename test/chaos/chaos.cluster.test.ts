import { test } from '../support/index.js';
import { check } from './checker.js';
import type { Evidence } from './evidence.js';
import { chaosRun, type RunOptions } from './run.js';

const broken = (evidence: Evidence) => [...new Set(check(evidence).map(({ guarantee }) => guarantee))];

test.concurrent(
  'a seeded run breaks no guarantee',
  async ({ sandbox, expect }) => {
    void sandbox;
    const lines: string[] = [];
    const onCommand: RunOptions['onCommand'] = ({ name, faults }, stderr) => lines.push(`${name}: ${faults}`, stderr);
    const only = ['install', 'upgrade', 'bad upgrade', 'rollback', 'fleet', 'delete'];
    // The faults that are over in seconds.
    const kinds = ['CLI killed', 'worker killed', 'workflow terminated', '409', '500', 'reply lost', 'watch expired'];

    const evidence = await chaosRun({ seed: 1, faults: 1, kinds, only, onCommand });

    expect(check(evidence), lines.join('\n')).toEqual([]);
    expect(evidence.operations.flatMap(({ faults }) => faults).length).toBeGreaterThan(3);
  },
  900_000,
);

test.concurrent('the checker catches helm upgrade', async ({ sandbox, expect }) => {
  void sandbox;
  const evidence = await chaosRun({ seed: 1, tool: 'helm', only: ['install', 'bad upgrade'], badRevision: 'sick' });
  expect(broken(evidence)).toEqual(expect.arrayContaining(['one at a time', 'holds still', 'success is observed']));
});

test.concurrent('the checker catches a pawl with no gates', async ({ sandbox, expect }) => {
  void sandbox;
  const only = ['install', 'bad upgrade'];
  const evidence = await chaosRun({ seed: 1, tool: 'ungated', faults: 0, only, badRevision: 'mute' });
  expect(broken(evidence)).toEqual(expect.arrayContaining(['unknown is unhealthy', 'success is observed']));
});
