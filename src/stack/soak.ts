import { setTimeout as sleep } from 'node:timers/promises';
import type { Kube } from '../kube/kube.js';
import { wasDeployed } from '../release/revision/history.js';
import type { Revision } from '../release/revision/revision.js';
import { hasSoaked, isSoakDue, soakedMark } from '../release/revision/soak-mark.js';
import { changeRevision, listRevisions, loadRevision } from '../release/store/heads.js';
import { assertSignedIfRequired } from '../release/store/signature.js';
import type { ActivityContext } from '../runtime/activity-context.js';
import { concurrently } from '../runtime/concurrently.js';
import { formatDuration, toMs } from '../spec/duration.js';
import { PawlError } from '../spec/errors.js';
import type { ClusterRef } from '../spec/fields.js';
import { withRollbackOnFailure } from '../spec/policy-layers.js';
import { watchForDrift } from './find-drift.js';
import { type Finding, onFailureOfRelease, soakVerdict, type SoakVerdict } from './judge-soak.js';
import { readHealth } from './read-health.js';

/** A revision that the stage has applied, or found deployed. */
export interface SoakedRevision extends ClusterRef {
  label: string;
  namespace: string;
  release: string;
  revision: number;
  /** As in an apply, it stands for `onFailure: rollback`. */
  atomic?: boolean;
}

export interface SoakRequest {
  revisions: SoakedRevision[];
  duration: string;
  tolerance: string;
  /** In epoch milliseconds. A container that has ended since then fails the soak. */
  since: number;
}

export type SoakOutcome =
  | { kind: 'passed' | 'passed-before' }
  | (Extract<SoakVerdict, { kind: 'failed' }> & {
      /** For `onFailure: rollback`: the releases to take back, each with its earlier revision. */
      back: { label: string; revision: number }[];
    });

interface Watched extends SoakedRevision {
  kube: Kube;
  stored: Revision;
  findDrift(): Promise<string | undefined>;
}

const [minIntervalMs, maxIntervalMs] = [1000, 10_000];

/**
 * Reads the health of every release until all have been healthy for the duration. Only time that was seen healthy
 * counts, so the clock stops while a reading fails or no worker runs (guarantee "unknown is unhealthy").
 */
export async function soakStage(activity: ActivityContext, request: SoakRequest): Promise<SoakOutcome> {
  const { duration, tolerance, since } = request;
  const releases = await concurrently(request.revisions, async (revision): Promise<Watched> => {
    const kube = await activity.connect(revision);
    await assertStillDeployed(kube, revision);
    const stored = await loadRevision(kube, revision);
    assertSignedIfRequired(activity.limits, stored);
    const rollout = revision.atomic ? withRollbackOnFailure(stored.options.rollout) : stored.options.rollout;
    const findDrift = await watchForDrift(kube, stored);
    return { ...revision, kube, findDrift, stored: { ...stored, options: { ...stored.options, rollout } } };
  });
  if (releases.every(({ stored }) => hasSoaked(stored, duration))) return { kind: 'passed-before' };

  const durationMs = toMs(duration);
  const intervalMs = Math.max(minIntervalMs, Math.min(maxIntervalMs, durationMs / 30));
  for (let isLast = false; ;) {
    const findings = (await concurrently(releases, (release) => read(activity, release, since))).flat();
    const verdict = soakVerdict(findings, tolerance, (clock) => activity.chargeTime(`soak-${clock}`));
    if (verdict.kind === 'failed') return { ...verdict, back: await releasesToTakeBack(releases, findings, verdict) };
    if (verdict.kind === 'unhealthy') {
      activity.report({ waitingFor: `the soak is held: ${verdict.reason}` });
      await sleep(minIntervalMs, undefined, { signal: activity.signal });
      continue;
    }
    // The last reading begins after the time is up.
    if (isLast) return { kind: 'passed' };
    const soFar = formatDuration(Math.min(durationMs, verdict.healthyMs - (verdict.healthyMs % 1000)));
    activity.report({ waitingFor: `every release to stay healthy for ${duration} (${soFar} so far)` });
    const leftMs = durationMs - verdict.healthyMs;
    isLast = leftMs <= intervalMs;
    await sleep(Math.max(0, Math.min(leftMs, intervalMs)), undefined, { signal: activity.signal });
  }
}

async function read(activity: ActivityContext, release: Watched, since: number): Promise<Finding[]> {
  const { kube, stored, label } = release;
  await assertStillDeployed(kube, release);
  const drift = await release.findDrift();
  if (drift) throw changedByOthers(release, drift);
  const problems = await readHealth(activity, release, stored, since);
  return problems.map((problem) => ({ ...problem, label }));
}

/** A soak of something else says nothing about what the next stage will get, and nothing may be taken back then. */
async function assertStillDeployed(kube: Kube, soaked: SoakedRevision): Promise<void> {
  const { namespace, release, revision } = soaked;
  const latest = (await listRevisions(kube, { namespace, release })).at(-1);
  if (latest?.revision === revision && latest.state === 'deployed') return;
  throw changedByOthers(soaked, latest ? `revision ${latest.revision} is ${latest.state}` : 'it has been deleted');
}

function changedByOthers({ label, revision }: SoakedRevision, now: string): PawlError {
  return new PawlError(
    'refused',
    `${label}: somebody else changed the release, whose revision ${revision} was to soak: ${now}`,
  );
}

/**
 * A gate on one release may fail because of another, so this takes every release whose own policy allows it. Only a
 * revision that a stack has applied, and that has passed no soak since, is ever undone.
 */
async function releasesToTakeBack(
  releases: Watched[],
  findings: Finding[],
  { onFailure }: { onFailure: Finding['onFailure'] },
): Promise<{ label: string; revision: number }[]> {
  if (onFailure !== 'rollback') return [];
  const allows = ({ label, stored }: Watched): boolean =>
    onFailureOfRelease(stored.options.rollout) === 'rollback' ||
    findings.some((finding) => finding.label === label && finding.onFailure === 'rollback');
  const chosen = releases.filter((release) => isSoakDue(release.stored) && allows(release));
  const targets = await concurrently(chosen, async ({ kube, label, namespace, release, revision }) => {
    const heads = await listRevisions(kube, { namespace, release });
    const earlier = heads.findLast((head) => head.revision < revision && wasDeployed(head));
    return earlier ? [{ label, revision: earlier.revision }] : [];
  });
  return targets.flat();
}

/** Lets a later run skip this soak, even if Temporal is lost (guarantee "a crash loses nothing"). */
export async function recordSoak(
  activity: ActivityContext,
  { revisions, duration }: Pick<SoakRequest, 'revisions' | 'duration'>,
): Promise<void> {
  await concurrently(revisions, async (revision) => {
    await changeRevision(await activity.connect(revision), revision, (stored) => {
      assertSignedIfRequired(activity.limits, stored);
      return hasSoaked(stored, duration) ? {} : { marks: { ...stored.marks, ...soakedMark(duration) } };
    });
  });
}
