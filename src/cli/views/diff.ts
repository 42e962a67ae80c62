import type { RevisionDiff } from '../../client/diff.js';
import { type DeletionPlan, describeCounts, type FieldChange } from '../../spec/changes.js';
import { escaped, type Paint } from '../terminal.js';
import { formatField } from './plan.js';
import { actionStyles, describeChange } from './release.js';

const verbs: Partial<Record<string, string>> = { created: '+ add', configured: '~ change', pruned: '- remove' };

export function formatDiff(
  { namespace, release, from, to, changed, changes, policy }: RevisionDiff,
  paint: Paint,
): string[] {
  const indented = (fields: FieldChange[]): string[] =>
    fields.flatMap((field) => formatField(field, paint)).map((line) => `    ${line}`);
  const side = ({ revision, chart }: RevisionDiff['from']): string => `${revision} (${chart.name} ${chart.version})`;
  const objects = changes.length === 1 ? '1 object differs' : `${changes.length} objects differ`;
  const title = `Release ${namespace}/${release}, revision ${side(from)} to ${side(to)}`;
  return [
    ...changes.flatMap((change) => [
      paint(actionStyles[change.action], `${verbs[change.action]} ${describeChange(change)}`),
      ...indented(change.fields),
    ]),
    ...(policy.length > 0 ? [paint('yellow', '~ change the policy'), ...indented(policy)] : []),
    `${paint('bold', title)}: ${!changed ? 'no differences' : changes.length > 0 ? objects : 'only the policy differs'}`,
  ];
}

export function formatDeletionPlan(
  { namespace, release, counts, changes, hooks, waitsFor = [] }: DeletionPlan,
  paint: Paint,
): string[] {
  const summary = describeCounts(counts).replace('pruned', 'to delete').replace('kept', 'to keep');
  return [
    ...changes.map((change) =>
      paint(
        actionStyles[change.action],
        `${change.action === 'kept' ? '= keep' : '- delete'} ${describeChange(change)}`,
      ),
    ),
    ...hooks.map(({ phase, kind, name }) => escaped(`> run ${phase} hook ${kind} ${name}`)),
    ...waitsFor.map((hold) => escaped(`waits for ${hold}`)),
    `${paint('bold', `Release ${namespace}/${release}`)}: ${summary}`,
  ];
}
