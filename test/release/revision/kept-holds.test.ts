import { expect, test } from 'vitest';
import {
  hasWindowsOf,
  holdsOfDeletion,
  holdsOfWorkloads,
  keptHolds,
  type PastRevision,
  policyWithHolds,
  withHoldsOfRelease,
} from '../../../src/release/revision/kept-holds.js';
import type { Render } from '../../../src/release/revision/revision.js';
import type { KeptHolds } from '../../../src/spec/changes.js';
import type { Policy } from '../../../src/spec/policy.js';

const render = { objects: [{ apiVersion: 'apps/v1', kind: 'StatefulSet', metadata: { name: 'db' } }] } as Render;
const daily = (from: string, to: string) => [{ from, to, timeZone: 'UTC' }];
const [night, noon, always] = [daily('02:00', '05:00'), daily('12:00', '13:00'), daily('00:00', '24:00')];
const deployed = (rollout?: Policy): PastRevision => ({ state: 'deployed', options: { rollout } });
const aborted = (rollout?: Policy): PastRevision => ({ state: 'aborted', options: { rollout } });
const preset = 'etcd';
const both: Policy = { requireApproval: true, windows: night };
const approval: KeptHolds = { requireApproval: true, statefulSets: {} };
const atNight: KeptHolds = { windows: night, statefulSets: { db: night } };

test.for<[string, PastRevision[], Policy | undefined, KeptHolds | undefined]>([
  ['keeps the policy', [deployed(both)], both, undefined],
  ['adds holds', [deployed({ preset })], both, undefined],
  ['gives a preset', [deployed(both)], { preset }, { ...approval, ...atNight }],
  ['resets the policy', [deployed(both)], undefined, { ...approval, ...atNight }],
  ['says false', [deployed({ requireApproval: true })], { requireApproval: false }, approval],
  ['follows an aborted reset', [deployed(both), aborted()], undefined, { ...approval, ...atNight }],
  ['follows an aborted install', [aborted(both), aborted()], { preset }, { ...approval, ...atNight }],
  ['widens the windows', [deployed({ windows: night })], { windows: always }, atNight],
  [
    'corrects windows that were never deployed',
    [deployed(), aborted({ windows: noon })],
    { windows: night },
    undefined,
  ],
  [
    "drops one StatefulSet's",
    [deployed({ statefulSets: { db: both } })],
    undefined,
    { requireApproval: true, statefulSets: { db: night } },
  ],
  [
    'exempts one StatefulSet',
    [deployed({ windows: night })],
    { windows: night, statefulSets: { db: { windows: always } } },
    { statefulSets: { db: night } },
  ],
])('an apply that %s', ([, past, policy, expected]) => {
  expect(keptHolds(past, policy, render)).toEqual(expected);
});

test('windows move in two applies, if the old and the new have no time in common', () => {
  expect(() => keptHolds([deployed({ windows: night })], { windows: noon }, render)).toThrow('never open together');
  const windows = [...night, ...noon];
  expect(keptHolds([deployed({ windows: night })], { windows }, render)).toEqual(atNight);
  expect(keptHolds([deployed({ windows })], { windows: noon }, render)?.windows).toEqual(windows);
});

test("a roll's own policy lifts no hold of the release", () => {
  const own = { requireApproval: false, windows: always };
  expect(withHoldsOfRelease([deployed(both), aborted()], 'db', own)).toEqual({
    requireApproval: true,
    windows: always,
    keptWindows: night,
  });
  expect(withHoldsOfRelease([deployed({ statefulSets: { other: both } })], 'db', own)).toEqual(own);
});

test("the holds of one StatefulSet hold the release's deletion, and none of its other workloads", () => {
  const past = [deployed({ statefulSets: { db: both } }), aborted()];
  expect([holdsOfDeletion(past), holdsOfWorkloads(past)]).toEqual([both, undefined]);
  expect([holdsOfDeletion([deployed({ preset })]), holdsOfWorkloads([deployed(both)])]).toEqual([undefined, both]);
});

const dbAtNoon: Policy = { statefulSets: { db: { windows: noon } } };

test.for<[string, PastRevision[], Policy | undefined, Policy | undefined]>([
  ['has no policy', [deployed()], undefined, undefined],
  ['gives a preset', [deployed(both)], { preset }, { preset, ...both }],
  ['gives other windows', [deployed(both)], { windows: noon }, both],
  ['gives a StatefulSet other windows', [deployed(both)], dbAtNoon, both],
  ['gives the first windows', [deployed()], { windows: noon }, { windows: noon }],
  ['follows an aborted change', [deployed(both), aborted({ windows: always })], { windows: always }, both],
  ["has one StatefulSet's", [deployed({ statefulSets: { db: both } })], {}, { statefulSets: { db: both } }],
  ['has both kinds', [deployed({ ...both, ...dbAtNoon })], { windows: always }, { ...both, ...dbAtNoon }],
])('a rollback that %s leaves the release its holds', ([, past, policy, expected]) => {
  expect(policyWithHolds(past, policy, render)).toEqual(expected);
});

test('windows that a rollback gives in vain are noticed', () => {
  const given = [undefined, { preset }, { windows: night }, { windows: noon }, dbAtNoon] satisfies (
    Policy | undefined
  )[];
  expect(given.map((policy) => hasWindowsOf(policy, both))).toEqual([true, true, true, false, false]);
});
