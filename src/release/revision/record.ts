import { hasStatus } from '../../kube/errors.js';
import type { Kube } from '../../kube/kube.js';
import type { ReleaseRef } from '../../kube/objects.js';
import type { ActivityContext, LockHolder } from '../../runtime/activity-context.js';
import { PawlError } from '../../spec/errors.js';
import type { Policy } from '../../spec/policy.js';
import { replacesStoredPolicy } from '../../spec/policy-layers.js';
import type { ApplyInput, Recorded, RollbackInput } from '../../spec/release.js';
import { writeInNamespace } from '../apply/create-namespace.js';
import { failedProxy, planProxySecret, proxyVariables } from '../proxy/secret.js';
import { sourceDigest, valuesFrom, withRendering } from '../source/source.js';
import { acceptsStaged, fetchForWorker, notAllowed } from '../source/trust.js';
import { unstage } from '../store/cleanup.js';
import { readRender, readSource, renderDigestOf, storeContent } from '../store/content.js';
import { createRevision } from '../store/create.js';
import { describeRelease, listRevisions, loadRevision } from '../store/heads.js';
import { assertReleaseUnlocked, isLockedBy, withLease } from '../store/lock.js';
import { assertNotUndoing, describeRollback, interruptedTarget } from './description.js';
import { type DraftOptions, draftOptionsForApply, draftRelease } from './draft.js';
import { readHistory, type ReleaseHistory, reuseValues, wasDeployed } from './history.js';
import { rollbackPolicy } from './inherit-policy.js';
import { loadSinceDeployed, policyWithHolds } from './kept-holds.js';
import type { Revision, RevisionHead } from './revision.js';
import { draftOptionsForSealed } from './sealed-draft.js';
import { maySign, signInPlace } from './sign.js';
import { soakDueMark } from './soak-mark.js';

/**
 * Renders a workflow's input, writes the proxy Secret, and stores a revision that the workflow has locked. Input that
 * equals the deployed revision stores and locks nothing (guarantee "no change, no write").
 */
export async function recordRevision(
  activity: ActivityContext,
  { input, holder }: { input: ApplyInput; holder: LockHolder },
): Promise<Recorded> {
  const kube = await activity.connect(input);
  const { history, alreadyRecorded } = await readHistoryFor(activity, kube, input, holder);
  if (alreadyRecorded) assertNotUndoing(alreadyRecorded);
  const description = history.upgrade ? 'Upgrade' : 'Install';
  const request = { ...input, holder };
  const recorded = alreadyRecorded
    ? await recordedEarlier(kube, history, alreadyRecorded)
    : await record(activity, kube, await draftOptionsFor(activity, kube, history, input), request, description);
  // A retry of this activity finds the revision, so the staged blobs are no longer needed.
  if (recorded.created && input.staged) await unstage(kube, input, Object.values(input.staged));
  return recorded;
}

export async function recordRollback(
  activity: ActivityContext,
  { input, holder, undoes }: { input: RollbackInput; holder: LockHolder; undoes?: number },
): Promise<Recorded & { from: number }> {
  const kube = await activity.connect(input);
  const { history, alreadyRecorded } = await readHistoryFor(activity, kube, input, holder);
  if (undoes !== undefined) assertStillFailed(history, undoes, input.undoes !== undefined);
  const target = await loadRevision(kube, rollbackTarget(history, input.revision));
  const from = target.revision;
  if (alreadyRecorded) return { ...(await recordedEarlier(kube, history, alreadyRecorded)), from };
  const draftOptions = await draftOptionsForRollback(kube, history, target, input);
  const request = { ...input, holder, asHelm: history.heads.at(-1)?.asHelm };
  const recorded = await record(activity, kube, draftOptions, request, describeRollback(from, undoes));
  return { ...recorded, from };
}

export async function draftOptionsForRollback(
  kube: Kube,
  history: ReleaseHistory,
  target: Revision,
  { rollout }: RollbackInput,
): Promise<DraftOptions> {
  const [{ render }, past] = await Promise.all([
    readRender(kube, history, target.content.render),
    loadSinceDeployed(kube, history.heads, target),
  ]);
  const policyAfter = (latest: Policy | undefined): Policy | undefined =>
    replacesStoredPolicy(rollout) ? rollout : rollbackPolicy(latest, target, render);
  return {
    ...{ history, source: target.content.source, digest: target.digest, reuse: target, rollout },
    options: (latest) => ({
      ...latest,
      rollout: policyWithHolds(past, policyAfter(latest.rollout), render),
      proxyEnv: target.options.proxyEnv,
      // Helm 3 stores a release whatever unknown fields it has.
      ignoreUnknownFields: target.options.ignoreUnknownFields ?? (target.marks.imported ? true : undefined),
      labels: target.options.labels,
    }),
  };
}

/** `onFailure: rollback` must not undo what a person or another workflow has done to the release since. */
function assertStillFailed(history: ReleaseHistory, revision: number, failedItsSoak: boolean): void {
  const latest = history.heads.at(-1);
  // It is still pending if the failure could not be recorded.
  const states = failedItsSoak ? ['deployed'] : ['failed', 'pending'];
  if (latest?.revision === revision && states.includes(latest.state)) return;
  const now = latest ? `revision ${latest.revision} is ${latest.state}` : 'it has been deleted';
  throw new PawlError('refused', `${describeRelease(history)} was not rolled back, because by now ${now}`);
}

/** By default an interrupted rollback keeps its target, instead of returning to the revision it was leaving. */
export function rollbackTarget(
  history: ReleaseHistory,
  revision = interruptedTarget(history.heads.at(-1)),
): RevisionHead {
  const { heads } = history;
  const name = describeRelease(history);
  if (heads.length === 0) throw new PawlError('input', `${name} does not exist`);
  const target = revision ? heads.find((head) => head.revision === revision) : heads.slice(0, -1).findLast(wasDeployed);
  if (target) return target;
  const problem = revision ? `has no revision ${revision}` : 'has no earlier revision that was deployed';
  throw new PawlError('input', `${name} ${problem}; it has ${heads.map((head) => head.revision).join(', ')}`);
}

/** `alreadyRecorded` is the revision that an interrupted attempt stored (guarantee "a crash loses nothing"). */
async function readHistoryFor(
  activity: ActivityContext,
  kube: Kube,
  ref: ReleaseRef,
  holder: LockHolder,
): Promise<{ history: ReleaseHistory; alreadyRecorded?: RevisionHead }> {
  const heads = await listRevisions(kube, ref);
  await assertReleaseUnlocked(activity, heads, holder);
  const latest = heads.at(-1);
  if (latest?.state !== 'pending' || !isLockedBy(latest, holder)) return { history: readHistory(ref, heads) };
  await assertReleaseUnlocked(activity, heads.slice(0, -1), holder);
  return { history: readHistory(ref, heads.slice(0, -1)), alreadyRecorded: latest };
}

export async function draftOptionsFor(
  activity: ActivityContext,
  kube: Kube,
  history: ReleaseHistory,
  input: ApplyInput,
): Promise<DraftOptions> {
  if (input.sealed) return draftOptionsForSealed(activity, history, input, input.sealed);
  const { staged, stagedDigests: requested, chart = '', repo, version } = input;
  if (staged && acceptsStaged(activity.limits)) {
    const { basis } = await readRender(kube, history, staged.render);
    const digest = requested?.source ?? basis?.digest ?? sourceDigest(await readSource(kube, history, staged.source));
    return { ...draftOptionsForApply(history, input, staged.source, digest), staged: staged.render, requested };
  }
  if (staged) {
    // Only the staged values are trusted. The worker downloads the chart again from its origin.
    const { origin, values, reused, rendering } = await readSource(kube, history, staged.source);
    if (!origin) throw notAllowed("a chart from the client's machine", activity.limits.chartSources ?? []);
    // A stack gives the exact version, since the stored one may be a range.
    const source = {
      ...(await fetchForWorker(activity, { ...origin, version: version ?? origin.version })),
      values,
      reused,
      rendering,
    };
    return { ...draftOptionsForApply(history, input, source, sourceDigest(source)), requested };
  }
  activity.report({ waitingFor: 'getting the chart' });
  const fetched = await fetchForWorker(activity, { chart, repo, version });
  const given = withRendering({ ...fetched, values: valuesFrom(input.values) }, { skipCrds: input.skipCrds });
  const source = await reuseValues(kube, history, given, input);
  const digest = sourceDigest(source);
  return { ...draftOptionsForApply(history, input, source, digest), requested: { source: digest } };
}

async function record(
  activity: ActivityContext,
  kube: Kube,
  draftOptions: DraftOptions,
  request: ReleaseRef & {
    holder: LockHolder;
    createNamespace?: boolean;
    adopt?: boolean;
    hooks?: boolean;
    soakFollows?: boolean;
    description?: string;
    asHelm?: boolean;
  },
  description: string,
): Promise<Recorded> {
  const { holder } = request;
  // The chart is rendered before the first write, so that bad input leaves the cluster as it was.
  let draft = await draftRelease(kube, { ...draftOptions, activity });
  let shouldSign = await maySign(activity, kube, draftOptions, draft, request);
  activity.assertActive();
  await writeInNamespace(kube, request, async () => {
    await draft.proxy?.write?.().catch(async (error: unknown) => {
      if (hasStatus(error, 404)) throw error;
      draft = await draftRelease(kube, { ...draftOptions, activity, proxy: failedProxy(error) });
      shouldSign = await maySign(activity, kube, draftOptions, draft, request);
    });
    if (draft.unchanged) {
      if (shouldSign && draft.latest) await signInPlace(activity, kube, draft.latest, draft.render);
      return;
    }
    // Taking the Lease also reads the controls, and that read then serves the writes below.
    const [lease] = (await activity.leases?.take()) ?? [];
    await createRevision(activity, kube, {
      ...draft,
      holder: withLease(holder, lease),
      description,
      note: request.description || undefined,
      asHelm: request.asHelm,
      content: await storeContent(kube, draft, draft.content, holder.runId),
      digest: draftOptions.digest,
      chart: draft.render.chart,
      renderDigest: renderDigestOf(draft.render),
      signature: shouldSign ? 'valid' : undefined,
      proxy: draft.proxy?.binding,
      marks: request.soakFollows ? soakDueMark : undefined,
    });
  });
  const { revision, unchanged, upgrade, render, proxy, warnings } = draft;
  if (unchanged && request.description) warnings.push('the description was not stored, since there is no new revision');
  return { revision, created: !unchanged, upgrade, chart: render.chart, proxy: proxy?.outcome, warnings };
}

async function recordedEarlier(kube: Kube, { upgrade }: ReleaseHistory, head: RevisionHead): Promise<Recorded> {
  const stored = await loadRevision(kube, head);
  const { proxyEnv, owner } = stored.options;
  let proxy = proxyEnv && (await planProxySecret(kube, { ...stored, owner, variables: proxyVariables(process.env) }));
  if (proxy?.binding && !stored.proxy)
    proxy = failedProxy(new PawlError('failed', 'the proxy Secret could not be written'));
  return { revision: head.revision, created: true, upgrade, chart: head.chart, proxy: proxy?.outcome, warnings: [] };
}
