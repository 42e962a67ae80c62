// Revisions that pawl 0.1.0 stored have a rollback's target and cause only in their description. So both are parsed
// back out of it, here and nowhere else, and its wording must not change.
import { PawlError } from '../../spec/errors.js';
import { isRepair } from '../../spec/names.js';
import type { RevisionHead } from './revision.js';

/** `undoes` is the failed revision that triggered `onFailure: rollback`. */
export function describeRollback(to: number, undoes?: number): string {
  return `Rollback to ${to}${undoes === undefined ? '' : ` after revision ${undoes} failed`}`;
}

/** The revision that this one undid, if it is an automatic rollback. */
export function undoneBy({ description }: { description: string }): number | undefined {
  const [, revision] = /^Rollback to \d+ after revision (\d+) failed$/.exec(description) ?? [];
  return revision === undefined ? undefined : Number(revision);
}

/**
 * An apply that is reset in the middle of its own rollback finds that revision locked in its name. Finishing it as if
 * it were the upgrade would end in success on the old chart (guarantee "success is observed").
 */
export function assertNotUndoing(own: Pick<RevisionHead, 'namespace' | 'release' | 'description'>): void {
  const failed = undoneBy(own);
  if (failed === undefined) return;
  throw new PawlError(
    'failed',
    `revision ${failed} of release ${own.namespace}/${own.release} failed, and the workflow was reset during its rollback\n` +
      `  Go back: pawl rollback ${own.release} -n ${own.namespace}`,
  );
}

/** The target of a rollback that still has the lock. */
export function interruptedTarget(latest: RevisionHead | undefined): number | undefined {
  const target = latest?.holder && !isRepair(latest.holder) && /^Rollback to (\d+)/.exec(latest.description)?.[1];
  return target ? Number(target) : undefined;
}
