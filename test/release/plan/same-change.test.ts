import { describe, expect, test } from 'vitest';
import { listsAllAdmission } from '../../../src/kube/api/admission.js';
import { appliedEntry } from '../../../src/release/plan/compare-object.js';
import { changeKeyOf, treatsAlike } from '../../../src/release/plan/same-change.js';

const make =
  (apiVersion: string, kind: string, content: (name: string) => object = () => ({})) =>
  (name: string, rest: any = {}): any => ({
    ...{ apiVersion, kind, ...content(name), ...rest },
    metadata: { name, labels: { version: '1' }, namespace: 'shop', ...rest.metadata },
  });
const workload = (selected: string, labelled = selected, selector: object = {}) => ({
  spec: {
    selector: { matchLabels: { app: selected }, ...selector },
    template: { metadata: { labels: { app: labelled } } },
  },
});
const map = make('v1', 'ConfigMap');
const service = make('v1', 'Service', (name) => ({ spec: { selector: { app: name } } }));
const deployment = make('apps/v1', 'Deployment', workload);
const role = make('rbac.authorization.k8s.io/v1', 'Role', () => ({ rules: [{ verbs: ['get'] }] }));
const binding = make('rbac.authorization.k8s.io/v1', 'RoleBinding', () => ({ roleRef: { name: 'view' } }));
const areShared = (a?: string, b?: string) => a !== undefined && a === b;

describe('new objects', () => {
  const onlyA = { matchExpressions: [{ key: 'app', operator: 'In', values: ['a'] }] };
  const ofRelease = (release: string, selected = release) =>
    deployment(`${release}-web`, {
      ...workload(selected, release),
      metadata: { labels: { 'pawl.dev/release': release } },
    });
  const [widget, claim] = [make('example.com/v1', 'Service'), make('v1', 'PersistentVolumeClaim')];
  test.each([
    ['that differ in name', map('a'), map('b'), true],
    ['whose selectors and templates repeat the name', deployment('a'), deployment('b'), true],
    ['whose Service selectors repeat the name', service('a'), service('b'), true],
    ['whose labels repeat the names of their releases', ofRelease('a'), ofRelease('b'), true],
    ["whose selector has another release's name", ofRelease('a'), ofRelease('b', 'a'), false],
    ['whose selector has its own name, and its template the release', ofRelease('a'), ofRelease('b', 'b-web'), false],
    ['with other data', map('a', { data: { a: '' } }), map('b', { data: { 'a!': '' } }), false],
    ['in other namespaces', map('a'), map('b', { metadata: { namespace: 'other' } }), false],
    ['with a name in capitals', map('a'), map('B'), false],
    ['with a name that starts with a digit', service('a'), service('1b'), false],
    ['with a name of 64 characters', service('a'), service('b'.repeat(64)), false],
    ['with a name that ends in a newline', map('a'), map('b\n'), false],
    ['whose selector matches only one template', deployment('a'), deployment('b', workload('a', 'b')), false],
    [
      'with a null where the other has its name',
      service('a'),
      service('b', { spec: { selector: { app: null } } }),
      false,
    ],
    [
      'with a selector expression',
      deployment('a', workload('a', 'a', onlyA)),
      deployment('b', workload('b', 'b', onlyA)),
      false,
    ],
    ['that repeat the name elsewhere', map('a', { data: { k: 'a' } }), map('b', { data: { k: 'b' } }), false],
    ['of a custom kind', widget('a'), widget('b'), false],
    ['of a built-in kind that is not listed', claim('a'), claim('b'), false],
  ])('%s', (_, a, b, shared) => {
    expect(areShared(changeKeyOf(a), changeKeyOf(b))).toBe(shared);
  });
});

describe('existing objects', () => {
  const labelled = (object: any, labels: object) => ({
    ...object,
    metadata: { ...object.metadata, labels: { ...object.metadata.labels, ...labels } },
  });
  const bump = (object: any) => labelled(object, { version: '2' });

  /** The key of a change to an object that pawl applied, and that `since` has happened to. */
  function keyOf(before: any, after = bump(before), since: (metadata: any) => unknown = () => {}) {
    const owned = Object.fromEntries(Object.keys(before.metadata.labels).map((name) => [`f:${name}`, {}]));
    const fieldsV1 = { 'f:data': {}, 'f:metadata': { 'f:labels': owned } };
    const managedFields = [{ manager: 'pawl', operation: 'Apply', fieldsV1 }];
    const live = structuredClone({ ...before, metadata: { ...before.metadata, uid: 'u', managedFields } });
    const entry = appliedEntry(before, live);
    since(live.metadata);
    return changeKeyOf(after, entry, live);
  }
  const b = map('b');
  const immutable = (value: string) => map('b', { immutable: true, data: { k: value } });

  test.each([
    ['with other data', keyOf(map('a', { data: { a: '1' } })), keyOf(map('b', { data: { b: '2' } })), true],
    ['with other labels that stay', keyOf(map('a')), keyOf(labelled(b, { tier: 'db' })), true],
    ['with other selectors', keyOf(deployment('a')), keyOf(deployment('b')), true],
    ["with someone else's label", keyOf(map('a')), keyOf(b, bump(b), (live) => (live.labels.theirs = 'x')), true],
    ['with the same rules', keyOf(role('a')), keyOf(role('b')), true],
    ['that gain a label', keyOf(map('a'), labelled(map('a'), { x: 'y' })), keyOf(b, labelled(b, { x: 'y' })), true],
    ['that get other values', keyOf(map('a')), keyOf(b, labelled(b, { version: 'not valid' })), false],
    ['that get a number for a value', keyOf(map('a')), keyOf(b, labelled(b, { version: 2 })), false],
    ['of which one gets a second label', keyOf(map('a')), keyOf(b, labelled(bump(b), { '!': '' })), false],
    ['of which one changes its data', keyOf(immutable('1')), keyOf(immutable('1'), bump(immutable('2'))), false],
    ['of which one has an unknown field', keyOf(map('a')), keyOf(map('b', { dta: {} })), false],
    [
      'of which one has drifted',
      keyOf(map('a')),
      keyOf(b, bump(b), (live) => delete live.managedFields[0].fieldsV1['f:data']),
      false,
    ],
    ['of which one was made again', keyOf(map('a')), keyOf(b, bump(b), (live) => (live.uid = 'v')), false],
    [
      'of which one is being deleted',
      keyOf(map('a')),
      keyOf(b, bump(b), (live) => (live.deletionTimestamp = 'now')),
      false,
    ],
    ['in other namespaces', keyOf(map('a')), keyOf(map('b', { metadata: { namespace: 'other' } })), false],
    ['with other rules', keyOf(role('a')), keyOf(role('b', { rules: [{ verbs: ['*'] }] })), false],
    ['bound to other roles', keyOf(binding('a')), keyOf(binding('b', { roleRef: { name: 'admin' } })), false],
    ['of which one is new', keyOf(map('a')), changeKeyOf(bump(b)), false],
  ])('%s', (_, a, b, shared) => {
    expect(a).toBeDefined();
    expect(areShared(a, b)).toBe(shared);
  });

  test("an object's first label of its own counts as a new label", () => {
    const before = { ...b, metadata: { name: 'b', namespace: 'shop', labels: { version: '1' } } };
    expect(keyOf(before, labelled(b, { x: 'y' }))).toBe(keyOf(b, labelled(b, { x: 'y' })));
  });

  test('an object that pawl has no record of shares nothing', () => {
    expect(changeKeyOf(bump(b), undefined, b)).toBeUndefined();
  });
});

describe("the cluster's rules", () => {
  const group = 'rbac.authorization.k8s.io';
  const roles = { apiVersion: `${group}/v1`, kind: 'Role', plural: 'roles' };
  const admin = [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }];
  const rule = { apiGroups: [group], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['roles'] };

  test.each([
    [{}, false],
    [{ operations: ['CREATE'] }, false],
    [{ operations: ['*'], apiGroups: ['*'], resources: ['*'] }, false],
    [{ resources: ['*/*'] }, false],
    [{ resources: ['roles/*'] }, false],
    [{ apiVersions: ['v1beta1'] }, false],
    [{ operations: ['DELETE', 'CONNECT'] }, true],
    [{ apiGroups: ['example.com'] }, true],
    [{ resources: ['rolebindings', 'roles/status', '*/scale'] }, true],
  ])('an admission rule with %j', (change, alike) => {
    expect(treatsAlike(roles, { admission: [{ ...rule, ...change }], access: admin })).toBe(alike);
  });

  const may = (verbs: string, resourceNames?: string[]) => ({
    apiGroups: [group],
    resources: ['roles'],
    verbs: verbs.split(' '),
    resourceNames,
  });
  test.each([
    ['every verb in two rules', [may('get create'), may('patch update', [])], true],
    ['patch for one name', [may('get create update'), may('patch', ['a'])], false],
    ['no update', [may('get create patch')], false],
    ['escalate for one name', [may('get create patch update'), may('escalate', ['a'])], false],
    ['a named rule that adds nothing', [...admin, may('*', ['a'])], true],
    ['another resource', [{ ...may('*'), resources: ['rolebindings'] }], false],
  ])('permissions with %s', (_, access, alike) => {
    expect(treatsAlike(roles, { admission: [], access })).toBe(alike);
  });

  test('rules that could not be read allow no sharing', () => {
    expect([treatsAlike(roles, { access: admin }), treatsAlike(roles, { admission: [] })]).toEqual([false, false]);
  });

  test.each([
    ['v1.34.3', true],
    ['v1.35.0-gke.1', true],
    ['v1.36.0', false],
    ['v2.0.0', false],
    ['', false],
  ])('a server of version %j lists all its admission rules: %s', (version, expected) => {
    expect(listsAllAdmission(version)).toBe(expected);
  });
});
