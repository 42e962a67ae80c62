import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { digest, parseJson, stringifyJson } from '../../src/kube/json.js';

test('any 64-bit integer survives, beside text that looks like one', () => {
  const integer = fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n });
  const property = fc.property(integer, fc.string(), (big, text) => {
    const value = {
      n: Number.isSafeInteger(Number(big)) ? Number(big) : big,
      text: `${text}": ${big}`,
      f: 0.12345678901234568,
    };
    expect(stringifyJson(value)).toContain(`"n":${big},`);
    expect(parseJson(stringifyJson(value))).toEqual(value);
  });
  fc.assert(property, { seed: 1 });
});

test('a digest ignores the order of keys, and nothing else', () => {
  expect(digest({ a: 1, b: { c: 2, d: 3 }, e: undefined })).toBe(digest({ b: { d: 3, c: 2 }, a: 1 }));
  const different = [1, '1', [1, 2], [2, 1], {}, [], null, { a: null }, 2n ** 60n, 2n ** 60n + 1n];
  expect(new Set(different.map(digest)).size).toBe(different.length);
});

test('a digest spells text as JSON does, since stored digests depend on that', () => {
  const text = fc.oneof(fc.string(), fc.string({ unit: 'binary-ascii' }), fc.string({ unit: 'binary' }));
  const property = fc.property(text, text, (key, value) => {
    const json = JSON.stringify({ [key]: value });
    expect(digest({ [key]: value })).toBe(createHash('sha256').update(json).digest('hex'));
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
