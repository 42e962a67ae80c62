import type { SoakedRevision, SoakOutcome } from '../../activities/stack.js';
import { PawlError } from '../../spec/errors.js';
import { runGraph } from '../../spec/needs.js';
import { rollbackOptionsOf } from '../../spec/release.js';
import { needsOf, stackDefaults } from '../../spec/stack.js';
import { runActivity } from '../frame/activities.js';
import { recordOnStage } from './record.js';
import { listed, runRelease } from './releases.js';
import { type Entry, mark, soakStep, type StackRun, type Stage } from './state.js';

type Failed = Extract<SoakOutcome, { kind: 'failed' }>;

/** One activity reads the gates for the whole soak, so its length adds nothing to history. */
export async function soak(stack: StackRun, stage: Stage, duration: string): Promise<void> {
  const { run } = stack;
  const step = soakStep(stage);
  const revisions = stage.releases.map(
    ({ label, apply: { context, cluster, namespace, release, atomic }, outcome }): SoakedRevision => {
      return { label, context, cluster, namespace, release, atomic, revision: outcome.revision! };
    },
  );
  const tolerance = stage.soakTolerance ?? stackDefaults.soakTolerance;
  recordOnStage(stack, stage, true);
  for (;;) {
    const outcome = await run.abortable(() => {
      mark(stack, step, 'running', duration);
      return runActivity(`Soak for ${duration}`, 'soakStage', { revisions, duration, tolerance, since: Date.now() });
    });
    if (outcome.kind === 'passed')
      await run.pausable(() => runActivity('Record the soak on each revision', 'recordSoak', { revisions, duration }));
    if (outcome.kind !== 'failed') {
      recordOnStage(stack, stage);
      return mark(stack, step, 'done', outcome.kind === 'passed' ? duration : `${duration}, in an earlier run`);
    }

    mark(stack, step, 'failed');
    const message = `the soak failed: ${outcome.reason}`;
    if (outcome.onFailure === 'halt') throw new PawlError('failed', `${message}\n  Nothing was rolled back.`);
    if (outcome.onFailure === 'rollback') throw await takeBack(stack, stage, outcome, message);
    await run.pause(`${message}\n  Soak again: pawl resume    Give up: pawl abort`);
  }
}

/** Carries out `onFailure: rollback`. A release goes back before those that it needs. The stack still fails. */
async function takeBack(stack: StackRun, { releases }: Stage, { back }: Failed, message: string): Promise<PawlError> {
  if (back.length > 0) stack.run.rollingBack(message);
  const failures: PawlError[] = [];
  const options = {
    needsOf: (entry: Entry): Entry[] => releases.filter((other) => needsOf(releases, other).includes(entry)),
    concurrency: stack.input.concurrency ?? stackDefaults.concurrency,
  };
  await runGraph(releases, options, async (entry) => {
    const { label, apply, outcome } = entry;
    const revision = back.find((target) => target.label === label)?.revision;
    if (revision === undefined) return true;
    const input = { ...rollbackOptionsOf(apply), revision, undoes: outcome.revision };
    const { hasStarted, failure } = await runRelease(stack, entry, `roll back ${label}`, 'rollbackRelease', input);
    if (failure) failures.push(failure);
    if (hasStarted)
      Object.assign(outcome, failure ? { outcome: 'failed' } : { outcome: 'rolled-back', rolledBackTo: revision });
    // A release may be unable to get healthy until the bad one that it needs has gone back too.
    return true;
  });

  const labels = (test: (entry: Entry) => unknown): string =>
    listed(releases.filter(test).map(({ label }) => label)).join(', ');
  const undone = labels(({ outcome }) => outcome.outcome === 'rolled-back');
  const kept = labels(({ label, outcome }) => outcome.changed && !back.some((target) => target.label === label));
  const lines = [
    message,
    undone ? `Rolled back: ${undone}` : 'Nothing was rolled back.',
    ...(kept ? [`Left as applied, for lack of onFailure: rollback or of an earlier revision: ${kept}`] : []),
    ...listed([...new Set(failures.map((failure) => `The rollback stopped: ${failure.message}`))]),
  ];
  return new PawlError(failures.some(({ kind }) => kind === 'aborted') ? 'aborted' : 'failed', lines.join('\n  '));
}
