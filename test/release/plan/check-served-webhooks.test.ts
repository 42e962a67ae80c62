import { expect, test } from 'vitest';
import { blocksOwnService } from '../../../src/release/plan/check-served-webhooks.js';

const service = { apiVersion: 'v1', kind: 'Service', metadata: { namespace: 'ops', name: 'hook', labels: { a: 'b' } } };
const rule = (change: object = {}) => ({
  rules: [{ operations: ['CREATE'], apiGroups: [''], resources: ['services'], ...change }],
});
const behind = (namespace: string, name: string) => ({ clientConfig: { service: { namespace, name } } });
const webhook = (change: object): any => ({ ...behind('ops', 'hook'), ...rule(), ...change });

test.for([
  [{}, true],
  [rule({ operations: ['*'], apiGroups: ['*'], resources: ['*/*'] }), true],
  [{ objectSelector: { matchLabels: { a: 'b' } }, namespaceSelector: { matchLabels: { team: 'ops' } } }, true],
  [rule({ resources: ['services/*'] }), true],
  [{ failurePolicy: 'Ignore' }, false],
  [behind('ops', 'other'), false],
  [behind('other', 'hook'), false],
  [{ clientConfig: { url: 'https://hook.example.com' } }, false],
  [{ objectSelector: { matchLabels: { a: 'c' } } }, false],
  [{ namespaceSelector: { matchExpressions: [{ key: 'team', operator: 'NotIn', values: ['ops'] }] } }, false],
  [rule({ operations: ['UPDATE'] }), false],
  [rule({ apiGroups: ['serving.knative.dev'] }), false],
  [rule({ resources: ['pods', 'services/status'] }), false],
  [rule({ resources: ['*'], scope: 'Cluster' }), false],
] as const)('whether a webhook with %j blocks the Service that serves it: %s', ([change, blocks]) => {
  expect(blocksOwnService(webhook(change), service, { team: 'ops' })).toBe(blocks);
});

test('a namespace whose labels cannot be read counts as selected', () => {
  expect(blocksOwnService(webhook({ namespaceSelector: { matchLabels: { team: 'web' } } }), service)).toBe(true);
});
