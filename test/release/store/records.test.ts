import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type Revision, revisionStates } from '../../../src/release/revision/revision.js';
import { decodeRevision, encodeRevision } from '../../../src/release/store/heads.js';
import { signedDigest } from '../../../src/release/store/signature.js';
import { PawlError } from '../../../src/spec/errors.js';

const text = fc.string({ unit: 'binary' });
const revisions: fc.Arbitrary<Revision> = fc.record(
  {
    namespace: fc.constant('db'),
    release: fc.constantFrom('orders', 'a.v1', 'v2'),
    revision: fc.integer({ min: 1, max: 999_999 }),
    state: fc.constantFrom(...revisionStates),
    createdAt: text,
    updatedAt: text,
    description: text,
    chart: fc.record({ name: text, version: text }),
    drift: fc.boolean(),
    content: fc.constant({ source: 'a'.repeat(20), render: 'b'.repeat(20) }),
    options: fc.record({ drift: fc.boolean() }),
    marks: fc.dictionary(fc.stringMatching(/^[a-z]+$/), text),
    inventory: fc.array(fc.record({ apiVersion: text, kind: text, name: text, uid: fc.uuid() })),
  },
  { noNullPrototype: true },
);

test('a revision comes back from its Secret as it went in', () =>
  fc.assert(
    fc.asyncProperty(revisions, async (revision) => {
      expect(await decodeRevision((await encodeRevision(revision)) as any)).toEqual(revision);
    }),
    { seed: 1 },
  ));

test('a Secret that is cut short anywhere is called damaged', () =>
  fc.assert(
    fc.asyncProperty(revisions, fc.nat(), fc.boolean(), async (revision, cut, inData) => {
      const secret: any = await encodeRevision(revision);
      const [holder, key] = inData ? [secret.data, 'data'] : [secret.metadata.annotations, 'pawl.dev/head'];
      holder[key] = holder[key].slice(0, cut % (holder[key].length - 4));
      const error = await decodeRevision(secret).catch((thrown) => thrown);
      expect(error).toBeInstanceOf(PawlError);
      expect(error.message).toContain('is damaged');
    }),
    { seed: 2 },
  ));

test('revisions that share a decoded inventory share nothing else', async () => {
  const [revision] = fc.sample(revisions, { seed: 3, numRuns: 1 });
  const secret: any = await encodeRevision(revision!);
  const first = await decodeRevision(secret);
  expect(signedDigest(first)).toBe(signedDigest(revision!));
  first.marks.Changed = 'yes';
  expect(signedDigest(first)).not.toBe(signedDigest(revision!));
  const second = await decodeRevision(secret);
  expect(second.inventory).toBe(first.inventory);
  expect(signedDigest(second)).toBe(signedDigest(revision!));
  expect(signedDigest({ ...second, release: 'other' })).not.toBe(signedDigest(revision!));
});
