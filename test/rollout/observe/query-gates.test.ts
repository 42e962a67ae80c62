import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import type { Snapshot } from '../../../src/rollout/observe/observer.js';
import { QueryGates } from '../../../src/rollout/observe/query-gates.js';
import type { RollPlan, RollStep } from '../../../src/spec/step.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const stop = { kind: 'stop', target: 0, because: 'healthy' } as RollStep;

/** A rollout behind a stand-in for Prometheus, which answers each query with its entry in `values`. */
function rollout(values: Record<string, number>, { stableFor, moved }: { stableFor?: string; moved?: boolean } = {}) {
  const getFromService = async ({ path }: { path: string }) => {
    const result = [1, String(values[path.split('=')[1]!])];
    return JSON.stringify({ status: 'success', data: { resultType: 'scalar', result } });
  };
  const gates = new QueryGates({ targets: [{ rules: { stableFor } }], wait: true } as RollPlan, moved);
  const hold = async (query: string, step = stop) => {
    const rules = { gates: [{ prometheus: { service: 'monitoring/prometheus', query, atMost: 1, maxAge: '0s' } }] };
    const snapshot = { kube: { getFromService }, target: { rules }, state: {} } as unknown as Snapshot;
    return (await gates.hold(step, [snapshot])).kind;
  };
  return { gates, hold };
}

test('a reading stands for a second, and only for its own gate', async () => {
  const values = { errors: 0, lag: 7 };
  const { hold } = rollout(values);
  expect([await hold('errors'), await hold('lag'), await hold('errors')]).toEqual(['stop', 'wait', 'stop']);

  values.errors = 7;
  expect(await hold('errors')).toBe('stop');
  vi.advanceTimersByTime(1000);
  expect(await hold('errors')).toBe('wait');
});

test.for([
  ['stop', {}, 60_000],
  ['stop', { stableFor: '5s' }, 5000],
  ['done', {}, 60_000],
  ['done', { moved: false }, 0],
] as const)('before the step %s with %j the gate must pass for %d ms', async ([kind, options, ms]) => {
  const { gates, hold } = rollout({ errors: 0 }, options);
  await hold('errors', { ...stop, kind } as RollStep);
  expect(gates.stableMs).toBe(ms);
});
