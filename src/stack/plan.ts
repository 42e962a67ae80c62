import { availableParallelism } from 'node:os';
import pLimit from 'p-limit';
import { unlessForbidden } from '../kube/errors.js';
import type { Kube } from '../kube/kube.js';
import type { KubeObject } from '../kube/objects.js';
import { planRelease } from '../release/plan/plan.js';
import { SharedDryRuns } from '../release/plan/shared-dry-runs.js';
import type { Draft } from '../release/revision/draft.js';
import type { Source } from '../release/source/source.js';
import type { Change, Plan } from '../spec/changes.js';
import { isPermanent, PawlError, within } from '../spec/errors.js';
import type { ApplyInput } from '../spec/release.js';
import { needsOf, type StackRelease } from '../spec/stack.js';
import { mayChange, type PlannedRelease } from '../spec/stack-report.js';
import { type Earlier, looksAtEarlier, readsCluster, recordingLookups, splitUnserved } from './depend.js';
import { allOrProblems } from './problems.js';
import { SharedReads } from './shared-reads.js';

export interface ReleaseToPlan extends StackRelease {
  label: string;
  kube: Kube;
  /** Only a client has it at hand. */
  source?: Source;
  /** Renders the release through the given client, and writes nothing. */
  draft(kube: Kube): Promise<Draft>;
}

export interface CheckedRelease extends Pick<PlannedRelease, 'plan' | 'unchecked'> {
  /** Absent if the chart cannot be rendered yet. */
  draft?: Draft;
}

type Checked = CheckedRelease & { release: ReleaseToPlan; needed: Checked[] };

type HowToPlan = { brief: boolean; dryRuns: SharedDryRuns };

const notServedYet = 'its kind is not served yet';

/** Each render is a helm process. */
const renderSlots = pLimit(Math.min(8, availableParallelism() + 1));

/**
 * Renders and checks the releases of one stage, and writes nothing. A check that a needed release could
 * still make pass is left for the release's turn. Any other failure is thrown.
 */
export async function planReleases(given: ReleaseToPlan[], { brief = false } = {}): Promise<CheckedRelease[]> {
  const releases = sharingReads(given);
  const how = { brief, dryRuns: new SharedDryRuns(given.length > 1) };
  const started = new Map<ReleaseToPlan, Promise<Checked>>();
  const check = (release: ReleaseToPlan): Promise<Checked> => {
    if (!started.has(release)) {
      const needs = needsOf(releases, release).map(check);
      started.set(release, checkRelease(release, Promise.all(needs), how));
    }
    return started.get(release)!;
  };
  const checked = await allOrProblems(releases.map(check));
  assertNoSharedObject(checked);
  return checked.map(({ plan, unchecked, draft }) => ({ plan, unchecked, draft }));
}

function sharingReads(releases: ReleaseToPlan[]): ReleaseToPlan[] {
  const byContext = new Map(releases.map(({ kube }) => [kube.context, new SharedReads()]));
  return releases.map(({ kube, ...release }) => ({ ...release, kube: byContext.get(kube.context)!.through(kube) }));
}

async function checkRelease(release: ReleaseToPlan, needs: Promise<Checked[]>, how: HowToPlan): Promise<Checked> {
  const { kube, apply, label, source } = release;
  const recording = recordingLookups(kube);
  const [drafted, direct] = await Promise.allSettled([renderSlots(() => release.draft(recording.kube)), needs]);
  // The failure of a need is reported once, and this release's own may only follow from it.
  if (direct.status === 'rejected') throw direct.reason;
  const needed = [...new Set(direct.value.flatMap((need) => [...need.needed, need]))];
  const earlier = changesOf(needed);
  const draft = drafted.status === 'fulfilled' ? drafted.value : undefined;
  const isProvisional = looksAtEarlier(recording.lookups, draft, earlier);
  const when = `once ${earlier.names.join(', ')} ${earlier.names.length === 1 ? 'has' : 'have'} been applied`;
  try {
    await assertNamespaceWillExist(kube, apply, earlier, draft);
    if (drafted.status === 'rejected') throw drafted.reason;
    const { plan, unserved } = await planAfter(kube, drafted.value, { ...apply, ...how }, earlier);
    const unchecked = [
      isProvisional && `its chart looks up objects, so it is rendered again ${when}`,
      unserved.length > 0 && `the cluster has no kind ${unserved.join(', ')} yet, so those objects are checked ${when}`,
    ];
    return { release, needed, draft, plan, unchecked: unchecked.filter(Boolean).join('; ') || undefined };
  } catch (error) {
    const needsNewKind =
      !draft && earlier.names.length > 0 && (!source || readsCluster(source)) && mayAddKinds(earlier, error);
    if (!isPermanent(error) || !(isProvisional || needsNewKind || (draft && earlier.isPartial)))
      throw within(label, error);
    return { release, needed, draft, unchecked: `it is checked ${when}, since for now ${error.message}` };
  }
}

/** A chart may look up a kind that the cluster lacks, or `fail` when `.Capabilities` does not have it. */
function mayAddKinds({ objects, isPartial }: Earlier, error: unknown): boolean {
  if (!isPermanent(error)) return false;
  if (error.message.includes('error calling lookup')) return true;
  const addsKinds = isPartial || objects.some(({ kind }) => kind === 'CustomResourceDefinition');
  return addsKinds && error.message.includes('execution error at');
}

function changesOf(needed: Checked[]): Earlier {
  const changing = needed.filter(mayChange);
  const objects = changing.flatMap(({ release: { apply }, draft, plan }): KubeObject[] => {
    const changed = new Set(plan?.changes.map(({ kind, name }) => `${kind}/${name}`));
    const { crds = [], objects = [], hooks = [] } = draft?.render ?? {};
    // An unchanged webhook may be down until its release has been applied.
    const isWritten = ({ kind, metadata }: KubeObject): boolean =>
      !plan || changed.has(`${kind}/${metadata.name}`) || kind.endsWith('WebhookConfiguration');
    const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: apply.namespace } };
    return [...(apply.createNamespace ? [namespace] : []), ...[...crds, ...objects].filter(isWritten), ...hooks];
  });
  const names = changing.map(({ release }) => release.apply.release);
  return { names, objects, isPartial: changing.some(({ draft }) => !draft) };
}

async function assertNamespaceWillExist(kube: Kube, apply: ApplyInput, earlier: Earlier, draft?: Draft): Promise<void> {
  const { namespace: name, createNamespace } = apply;
  const isProvided = earlier.objects.some(({ kind, metadata }) => kind === 'Namespace' && metadata.name === name);
  if (draft?.latest || createNamespace || isProvided || earlier.isPartial) return;
  const exists = await kube
    .get({ apiVersion: 'v1', kind: 'Namespace', name }, { metadataOnly: true })
    .then(Boolean, unlessForbidden);
  if (exists !== false) return;
  const fix = 'add createNamespace: true, or name the release that creates it in needs';
  throw new PawlError('input', `the namespace ${name} does not exist; ${fix}`);
}

const isDropped = ({ action }: Change): boolean => action === 'pruned' || action === 'kept';

/** The plan of a release, given that `earlier` is written first. `unserved` names the kinds that had no dry run. */
async function planAfter(
  kube: Kube,
  draft: Draft,
  apply: ApplyInput & HowToPlan,
  earlier: Earlier,
): Promise<{ plan: Plan; unserved: string[] }> {
  const { render, unserved } = await splitUnserved(kube, draft.render, earlier);
  const plan = await planRelease(kube, { ...draft, render }, { ...apply, earlier: earlier.objects });
  for (const object of unserved.filter((object) => draft.render.objects.includes(object))) {
    const { apiVersion, kind, metadata } = object;
    const { namespace, name } = metadata;
    // If only its version is new, the object exists, and leaving it out has made it look dropped.
    const existing = plan.changes.findIndex(
      (change) => change.kind === kind && change.name === name && isDropped(change),
    );
    if (existing >= 0) plan.counts[plan.changes.splice(existing, 1)[0]!.action]--;
    const action = existing >= 0 ? 'configured' : 'created';
    plan.changes.push({ action, apiVersion, kind, namespace, name, note: notServedYet, fields: [] });
    plan.counts[action]++;
    plan.changed = true;
  }
  return { plan, unserved: [...new Set(unserved.map(({ kind }) => kind))] };
}

/** The second release would be refused at its turn, after the first has been applied. */
function assertNoSharedObject(checked: Checked[]): void {
  const creators = new Map<string, string>();
  for (const { release, plan, draft } of checked) {
    // Any number of charts may have the same CRD in crds/.
    const shared = new Set(draft?.render.crds.map(({ kind, metadata }) => `${kind} ${metadata.name}`));
    for (const { action, apiVersion, kind, namespace, name, note } of plan?.changes ?? []) {
      if (action !== 'created' || shared.has(`${kind} ${name}`) || note === notServedYet || release.apply.adopt)
        continue;
      const subject = `${kind} ${namespace ? `${namespace}/` : ''}${name}`;
      const key = `${release.apply.cluster} ${apiVersion} ${subject}`;
      const other = creators.get(key);
      if (other)
        throw new PawlError('input', `${release.label}: ${subject} is in release ${other} too; keep it in one`);
      creators.set(key, release.apply.release);
    }
  }
}
