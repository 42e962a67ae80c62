import { checkPlannedGates } from '../../release/apply/await-gates.js';
import { nextWindow } from '../../runtime/windows.js';
import { within } from '../../spec/errors.js';
import { scheduleOf, type Window } from '../../spec/windows.js';
import type { CheckedRelease } from '../../stack/plan.js';
import type { ReadRelease } from './read.js';

/** Refuses now what would stop the release at its turn, which may be days away. `windows` are its stage's. */
export async function checkPolicy(
  { kube, input, label, draft, plan }: ReadRelease & CheckedRelease,
  windows?: Window[],
): Promise<void> {
  if (!draft || plan?.changed === false) return;
  const { rollout = {} } = draft.options;
  try {
    await checkPlannedGates(kube, draft, input.wait);
    for (const rules of windows ? [rollout, ...Object.values(rollout.statefulSets ?? {})] : []) {
      if (rules.windows) nextWindow(scheduleOf(rules.windows, windows), Date.now());
    }
  } catch (error) {
    throw within(label, error);
  }
}
