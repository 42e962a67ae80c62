import { expect, test } from 'vitest';
import { leaseActivities } from '../../src/activities/lease.js';

test("a stack ends an earlier run's release, even if that waits for a rollout which has forgotten its cancellation", async () => {
  const parents = new Map([
    ['release', 'stack'],
    ['release/rollout', 'release'],
  ]);
  const cancelChild = async (parent: { workflowId: string }, id: string) => {
    if (parents.get(id) !== parent.workflowId) return false;
    if (id === 'release/rollout') parents.clear();
    return true;
  };
  const activity = { report: () => undefined, signal: AbortSignal.timeout(10_000) };
  const end = (parent: string) =>
    leaseActivities.cancelOrphan(activity as any, { parent, workflowId: 'release' }, { cancelChild } as any);

  expect([await end('another stack'), parents.size]).toEqual([false, 2]);
  expect([await end('stack'), parents.size]).toEqual([true, 0]);
});
