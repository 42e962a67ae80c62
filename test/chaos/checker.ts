// Judges a run against the guarantees, from its evidence alone. Neither it nor `checks/` imports anything of pawl's.
import { checkObjects } from './checks/objects.js';
import { checkOutcome } from './checks/outcome.js';
import { checkPolicy } from './checks/policy.js';
import { checkRevisions } from './checks/revisions.js';
import { checkStops } from './checks/stops.js';
import { type Case, keyOf, type World } from './checks/world.js';
import type { Change, Evidence } from './evidence.js';

export interface Violation {
  guarantee: string;
  what: string;
}

export function check(evidence: Evidence): Violation[] {
  const violations: Violation[] = [];
  const world: World = new Map();
  const apply = ({ type, object }: Change) =>
    type === 'DELETED' ? world.delete(keyOf(object)) : world.set(keyOf(object), object);
  evidence.changes.filter(({ at }) => at <= (evidence.operations[0]?.from ?? 0)).forEach(apply);

  for (const operation of evidence.operations) {
    const it: Case = {
      ...{ evidence, operation, world },
      changes: evidence.changes.filter(({ at }) => at > operation.from && at <= operation.to),
      notes: evidence.journal.filter(({ time }) => time >= operation.startedAt && time <= operation.endedAt),
      report: (guarantee, what) => violations.push({ guarantee, what: `${operation.name}: ${what}` }),
    };
    const checks = [checkStops, checkRevisions, checkPolicy, checkObjects, checkOutcome].map((start) => start(it));
    for (const change of it.changes) {
      for (const each of checks) each.onChange?.(change, world.get(keyOf(change.object)));
      apply(change);
    }
    for (const each of checks) each.atEnd?.();
  }

  const forms = evidence.secrets.flatMap((secret) => [secret, Buffer.from(secret).toString('base64')]);
  for (const [place, text] of Object.entries(evidence.texts)) {
    if (forms.some((form) => text.includes(form)))
      violations.push({ guarantee: 'secrets stay in the cluster', what: `a password is in ${place}` });
  }
  return violations;
}
