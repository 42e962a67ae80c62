import { expect, test } from 'vitest';
import type { StatefulSet } from '../../src/kube/objects.js';
import { withNewLock } from '../../src/rollout/lock.js';
import { lockOf, newLock, withLock } from '../../src/rollout/lock-record.js';

const set = { kind: 'StatefulSet', metadata: { name: 'db' }, spec: { template: {} } } as StatefulSet;

/** A rollout under the Lease of the run `release`, which the run `stack` may have started. */
function holder(runId: string, release?: string, stack?: string) {
  const where = { namespace: 'db', name: 'lease' };
  const lease = release && { ...where, cluster: 'c', runId: release, fleet: stack && { ...where, runId: stack } };
  return JSON.parse(JSON.stringify({ workflowId: 'rollout', runId, lease }));
}

test.for([
  ['goes on after a crash', false, holder('1', 'a'), holder('2', 'b'), 1],
  ['goes on after a reset of the release', true, holder('1', 'a'), holder('2', 'a'), 1],
  ['goes on after a reset of the stack or fleet', true, holder('1', 'a', 's'), holder('2', 'b', 's'), 1],
  ['starts again with the next command after a halt', true, holder('1', 'a'), holder('2', 'b'), undefined],
  ['starts again with the next run of the stack', true, holder('1', 'a', 's'), holder('2', 'b', 't'), undefined],
  ['starts again after a halt with no Leases', true, holder('1'), holder('2'), undefined],
] as const)('the count towards approveAfter %s', ([, halted, before, next, moved]) => {
  const left = withLock(set, { ...newLock(set, before, 'db-1'), dirty: true, moved: 1, halted });
  expect(lockOf(withNewLock(left, [], next))!.moved).toBe(moved);
});
