import { expect, test } from 'vitest';
import { isWithinBasis, planBasis } from '../../../src/release/plan/plan-id.js';

const change = (name: string, before?: string, rest: object = {}) => ({
  ...{ action: 'configured', apiVersion: 'v1', kind: 'ConfigMap', name },
  ...{ fields: [{ path: 'data.key', before, after: 'new' }], ...rest },
});
const plan = (changes: object[], revision = 2): any => ({ revision, changes });
const many = (last: string) => plan([...Array(300).keys()].map((at) => change(`map-${at}`, at === 299 ? last : 'old')));
const secret = (liveVersion: string) => change('key', '***', { liveVersion });
const shown = plan([change('a', 'old'), change('b', 'old'), secret('7')]);

test.for([
  ['the same changes', shown, true],
  ['fewer changes', plan([change('b', 'old')]), true],
  ['a field that is only added', plan([change('c')]), true],
  ['another value to overwrite', plan([change('a', 'hotfix')]), false],
  ['another object to overwrite', plan([change('c', 'old')]), false],
  ['an object to delete', plan([change('a', undefined, { action: 'pruned', fields: [] })]), false],
  ['a Secret that has been written since', plan([secret('8')]), false],
  ['a later revision', plan([change('a', 'old')], 3), false],
] as const)("a stage's approval, and a release with %s", ([, atItsTurn, isCovered]) => {
  expect(isWithinBasis(atItsTurn, planBasis(shown))).toBe(isCovered);
});

test('the basis of a large plan is short, and still tells one value from another', () => {
  const basis = planBasis(many('old'));
  expect([basis.length < 100, isWithinBasis(many('old'), basis), isWithinBasis(many('hotfix'), basis)]).toEqual([
    true,
    true,
    false,
  ]);
});
