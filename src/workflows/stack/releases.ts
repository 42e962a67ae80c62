import { describeCounts, type ReleaseResult } from '../../spec/changes.js';
import { PawlError } from '../../spec/errors.js';
import { workflowIds } from '../../spec/names.js';
import { runGraph } from '../../spec/needs.js';
import type { ApplyInput, RollbackInput } from '../../spec/release.js';
import { needsOf, stackDefaults } from '../../spec/stack.js';
import { failureOf, statusOf } from '../frame/failures.js';
import { changedWorkloads } from '../frame/workloads.js';
import { recordOnStage } from './record.js';
import { type Entry, mark, type StackRun, type Stage, warn } from './state.js';

export interface ChildOutcome {
  /** False if an abort came before it could start. */
  hasStarted: boolean;
  result?: ReleaseResult;
  failure?: PawlError;
}

const maxListed = 5;

/** Applies each release as soon as what it needs has succeeded. Throws once all that can run have ended. */
export async function applyReleases(stack: StackRun, stage: Stage): Promise<void> {
  const { releases, soak } = stage;
  const failures: PawlError[] = [];
  const failed = new Set<string>();
  const options = {
    needsOf: (entry: Entry): Entry[] => needsOf(releases, entry),
    concurrency: stack.input.concurrency ?? stackDefaults.concurrency,
  };
  await runGraph(releases, options, async (entry) => {
    const { label, apply, outcome } = entry;
    // What has failed in one cluster is not tried in the next.
    if (failed.has(apply.release)) return false;
    const input = { ...apply, soakFollows: soak ? true : undefined };
    const { hasStarted, result, failure } = await runRelease(stack, entry, label, 'applyRelease', input);
    if (failure) failures.push(failure);
    if (!hasStarted) return false;
    const { revision, chart, changed, counts, rolledBackTo } = result ?? {};
    Object.assign(outcome, { revision, chart, changed, counts, rolledBackTo });
    outcome.outcome = !failure ? 'succeeded' : rolledBackTo ? 'rolled-back' : 'failed';
    entry.workloads = changedWorkloads(apply, result?.changes);
    recordOnStage(stack, stage);
    if (failure) failed.add(apply.release);
    return !failure;
  });
  if (failures.length === 0) return;
  const left = releases.filter(({ outcome }) => outcome.outcome === 'not-started').map(({ label }) => label);
  throw combined(failures, left.length > 0 ? [`Not started: ${listed(left).join(', ')}`] : []);
}

/** Runs a release's workflow as a child, under its usual ID (guarantee "one writer"). It never throws a failure. */
export async function runRelease(
  stack: StackRun,
  entry: Entry,
  step: string,
  type: 'applyRelease' | 'rollbackRelease',
  input: ApplyInput | RollbackInput,
): Promise<ChildOutcome> {
  const { run } = stack;
  const workflowId = workflowIds.release(input.cluster!, input.namespace, input.release);
  let hasStarted = false;
  try {
    await run.untilAllowed();
    hasStarted = true;
    if (type === 'applyRelease') entry.outcome.outcome = 'running';
    mark(stack, step, 'running', undefined, workflowId);
    const approvedBasis = type === 'applyRelease' ? entry.approvedBasis : undefined;
    const mandate = { approvedBasis, ...(entry.isUnseen && { approved: false }) };
    const memo = { summary: `${run.title}: ${step}`, mandate };
    const { result, warnings } = await run.child<ReleaseResult>(type, workflowId, step, input, memo);
    warn(stack, entry, warnings);
    mark(stack, step, 'done', describe(result!));
    return { hasStarted, result };
  } catch (error) {
    const failure = failureOf(error);
    if (!failure) throw error;
    if (!hasStarted) return { hasStarted, failure };
    const { result, warnings } = statusOf<ReleaseResult>(error) ?? {};
    warn(stack, entry, warnings);
    mark(stack, step, 'failed', result?.rolledBackTo ? `back on revision ${result.rolledBackTo}` : undefined);
    const text = failure.message.replaceAll('\n', '\n  ');
    const message = text.startsWith(`${step}: `) ? text : `${step}: ${text}`;
    return { hasStarted, result, failure: new PawlError(failure.kind, message) };
  }
}

function describe({ revision, changed, counts, rolledBackTo }: ReleaseResult): string {
  if (rolledBackTo) return `revision ${revision}, as revision ${rolledBackTo}`;
  return `revision ${revision}: ${changed && counts ? describeCounts(counts) : 'no changes'}`;
}

/** One error for several. It keeps their kind only if they agree, since the kind decides the exit code. */
function combined(failures: PawlError[], after: string[] = []): PawlError {
  const { kind } = failures[0]!;
  const messages = listed([...new Set(failures.map(({ message }) => message))]);
  return new PawlError(
    failures.every((it) => it.kind === kind) ? kind : 'failed',
    [...messages, ...after].join('\n  '),
  );
}

export function listed(items: string[]): string[] {
  return items.length > maxListed ? [...items.slice(0, maxListed), `and ${items.length - maxListed} more`] : items;
}
