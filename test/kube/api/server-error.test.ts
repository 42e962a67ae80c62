import { expect, test } from 'vitest';
import { serverError } from '../../../src/kube/api/server-error.js';

const refuse = (status: number, message: string, secret = false) =>
  serverError('it', status, JSON.stringify({ kind: 'Status', message }), secret);

test.each([
  [500, 'Internal error occurred: failed calling webhook "a.b": connection refused', 'passing'],
  [500, 'admission webhook "a.b" denied the request: no', 'failed'],
  [400, 'admission webhook "a.b" denied the request: no', 'failed'],
  [403, 'pods "a" is forbidden: status unknown for quota: q', 'passing'],
  [403, 'pods "a" is forbidden: exceeded quota: q', 'failed'],
  [504, 'Timeout', 'passing'],
  [413, 'Request entity too large', 'failed'],
])('%i %s is %s', (status, message, kind) => expect(refuse(status, message).kind).toBe(kind));

test.each([
  [
    '[a: Invalid value: "x\\": hunter2": bad, b: Invalid value: 7: worse]',
    '[a: Invalid value: bad, b: Invalid value: worse]',
  ],
  ['a: Invalid value: {"k":["hunter2: }"]}: field is immutable', 'a: Invalid value: field is immutable'],
  ['a: Invalid value: core.T{K:(*string)(nil), V:"hunter2"}: no', 'a: Invalid value: no'],
  ['.a: expected map, got &{hunter2}', '.a: expected map'],
  ['dial http://me:hunter2@proxy failed', 'dial http://***@proxy failed'],
])('the value is dropped from %s', (message, shown) => expect(refuse(422, message).message).toBe(`it: ${shown}`));

test.each([
  ['admission webhook "a.b" denied the request: exceeded quota: mine', 'denial'],
  ['Internal error occurred: failed calling webhook "a.b": connection refused', 'webhookDown'],
  ['User "alice" cannot create resource "secrets"', 'permission'],
  ['secrets "a" is forbidden: status unknown for quota: q', 'controllerLag'],
  ['secrets "a" is forbidden: exceeded quota: q', 'quota'],
  ['unable to create new content in namespace n because it is being terminated', 'terminating'],
  ['provided port is already allocated', 'addressTaken'],
  ['data[a b]: Invalid value', undefined],
])('the obstacle in "%s" is %s, also where the message is withheld', (message, obstacle) => {
  expect([refuse(403, message).obstacle, refuse(403, message, true).obstacle]).toEqual([obstacle, obstacle]);
});

test('what a webhook says about a Secret is not repeated', () => {
  expect(refuse(400, 'admission webhook "a.b" denied the request: hunter2 is weak', true).message).toBe(
    'it: the server answered 400: admission webhook "a.b" denied the request',
  );
});
