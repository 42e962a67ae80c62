import type { Kube } from '../../kube/kube.js';
import { renderSource } from '../../release/render/render.js';
import { type Draft, draftOptionsForApply, draftRelease } from '../../release/revision/draft.js';
import { hasSoaked } from '../../release/revision/soak-mark.js';
import type { StoredRender } from '../../release/store/content.js';
import { type CheckedRelease, planReleases } from '../../stack/plan.js';
import { allOrProblems } from '../../stack/problems.js';
import { checkPolicy } from './check-policy.js';
import type { ReadRelease, ReadStack, ReadStage } from './read.js';

export interface CheckedStage extends ReadStage {
  /** `rendered` is absent if a revision has the same input, or the chart cannot be rendered yet. */
  releases: (ReadRelease & CheckedRelease & { rendered?: StoredRender })[];
  needsSoak: boolean;
}

interface CheckOptions {
  /** Once it aborts, nothing more is rendered. */
  signal?: AbortSignal;
  /** Nobody will read the plans, so they need no fields. */
  brief?: boolean;
}

/** Renders every release of every stage, and checks it with a dry run. */
export function checkStack({ stages }: ReadStack, options: CheckOptions = {}): Promise<CheckedStage[]> {
  return allOrProblems(stages.map((stage) => checkStage(stage, options)));
}

async function checkStage({ settings, releases }: ReadStage, { signal, brief }: CheckOptions): Promise<CheckedStage> {
  const renders = new Map<ReadRelease, StoredRender>();
  const draftOf = async (release: ReadRelease, kube: Kube): Promise<Draft> => {
    signal?.throwIfAborted();
    const { past, input, source, digest } = release;
    const options = draftOptionsForApply(past, input, source, digest);
    if (!options.reuse) {
      const { render } = await renderSource(kube, { ...past, source });
      renders.set(release, { render, basis: { digest, revision: past.revision, upgrade: past.upgrade } });
    }
    return draftRelease(kube, { ...options, staged: renders.get(release) });
  };
  const found = await planReleases(
    releases.map((release) => ({ ...release, apply: release.input, draft: (kube) => draftOf(release, kube) })),
    { brief },
  );
  const { soak, windows } = settings;
  const checked = releases.map((release, index) => ({ ...release, ...found[index], rendered: renders.get(release) }));
  await allOrProblems(checked.map((release) => checkPolicy(release, windows)));
  return {
    settings,
    releases: checked,
    needsSoak: !!soak && !found.every(({ draft }) => draft?.unchanged && hasSoaked(draft.latest!, soak)),
  };
}
