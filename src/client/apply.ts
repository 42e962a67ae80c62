import type { Draft } from '../release/revision/draft.js';
import { renderedBefore } from '../release/revision/history.js';
import type { Plan, ReleaseResult } from '../spec/changes.js';
import { workflowIds } from '../spec/names.js';
import type { ApplyInput } from '../spec/release.js';
import { rememberNamespace } from '../tools/watched.js';
import { type ApplyRequest, readChartInput } from './chart.js';
import type { Session } from './session.js';
import type { StartApply } from './staging.js';
import type { Handle } from './temporal/handle.js';

/**
 * Installs or upgrades a release, or attaches to the same request if it is already running. The chart is rendered here,
 * before anything is written, so bad input leaves the cluster unchanged.
 */
export async function apply(session: Session, request: ApplyRequest): Promise<Handle<ReleaseResult>> {
  const chartInput = await readChartInput(session, request);
  const { input, past } = chartInput;
  const workflowId = workflowIds.release(input.cluster ?? '', input.namespace, input.release);
  // None of these makes it a different request. A pipeline's second attempt often has another description.
  const incidental = { context: undefined, createNamespace: undefined, adoptHelm: undefined, description: undefined };
  const sameRequest = { ...input, ...incidental, asHelm: undefined, source: chartInput.givenDigest };
  const attach = (): Promise<Handle<ReleaseResult> | undefined> => session.attach(workflowId, sameRequest);
  const start: StartApply = (chart, staged, render) =>
    session.start({
      type: 'applyRelease',
      workflowId,
      context: input.context,
      summary: `Apply release ${input.namespace}/${input.release}: ${chart.name} ${chart.version}`,
      input: { ...input, staged, stagedDigests: { source: chartInput.digest, render } } satisfies ApplyInput,
      request: sameRequest,
      asHelm: input.asHelm,
    });

  await watchIfNeeded(session, input);

  const before = input.rerender ? undefined : renderedBefore(past, chartInput.digest);
  if (before) return start(before.chart, before.content);

  const running = past.heads.at(-1)?.holder && (await attach());
  if (running) return running;
  // A background server starts while the chart is rendered. A bad chart does not leave it half started.
  const opening = session.temporal().catch(() => undefined);
  return (await import('./staging.js')).stageAndStart(chartInput, attach, start).finally(() => opening);
}

/** A background worker watches only the namespaces that it has been told of. */
export async function watchIfNeeded(session: Session, input: ApplyInput): Promise<void> {
  if (!input.drift && !input.owner) return;
  const { background, taskQueue } = await session.temporal();
  const { context, cluster, namespace } = input;
  if (background) rememberNamespace({ taskQueue, context, cluster, namespace, at: Date.now() });
}

/** What `apply` would do. It writes nothing, and needs no Temporal server. */
export async function plan(session: Session, request: ApplyRequest): Promise<Plan> {
  return (await planWithDraft(session, request)).plan;
}

/** The draft has the release's Secrets in it. */
export async function planWithDraft(session: Session, request: ApplyRequest): Promise<{ plan: Plan; draft: Draft }> {
  const { kube, input, past, source, digest, render } = await readChartInput(session, request);
  const { draftOptionsForApply, draftRelease } = await import('../release/revision/draft.js');
  const { planRelease } = await import('../release/plan/plan.js');
  const draft = await draftRelease(kube, { ...draftOptionsForApply(past, input, source, digest), rendered: render });
  const plan = await planRelease(kube, draft, input);
  await (await import('../release/apply/await-gates.js')).checkPlannedGates(kube, draft, input.wait);
  return { plan, draft };
}
