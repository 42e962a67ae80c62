import { createHash, randomUUID } from 'node:crypto';

// Node 20's JSON has no bigint, so one is encoded as a string with a prefix that no input can contain.
const marker = `bigint-${randomUUID()}:`;
const markedInteger = new RegExp(`"${marker}(-?\\d+)"`, 'g');
const sixteenDigits = new RegExp('\\d'.repeat(16));
const mayHoldLargeInteger = /(?:^|[:,[\s])-?\d{16}/;
const stringOrNumber = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** As `JSON.parse`, but an integer too large for a number becomes a bigint (guarantee "what you wrote is applied"). */
export function parseJson(text: string): unknown {
  // The first test only saves time: it is several times quicker than the second.
  if (!sixteenDigits.test(text) || !mayHoldLargeInteger.test(text)) return JSON.parse(text);
  const marked = text.replace(stringOrNumber, (token) =>
    /^-?[1-9]\d{15,19}$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${marker}${token}"` : token,
  );
  if (marked.length === text.length) return JSON.parse(text);
  return JSON.parse(marked, (_, value: unknown) =>
    typeof value === 'string' && value.startsWith(marker) ? BigInt(value.slice(marker.length)) : value,
  );
}

/** As `JSON.stringify`, but a bigint is written with all its digits. */
export function stringifyJson(value: unknown, indent?: number): string {
  try {
    // A replacer is several times slower, and few objects need one.
    return JSON.stringify(value, undefined, indent);
  } catch {
    const mark = (_: string, item: unknown): unknown => (typeof item === 'bigint' ? `${marker}${item}` : item);
    return JSON.stringify(value, mark, indent).replace(markedInteger, '$1');
  }
}

/** The SHA-256 of a JSON value, in hex. The order of keys does not count. */
export function digest(value: unknown): string {
  return createHash('sha256').update(canonical(value)).digest('hex');
}

function canonical(value: unknown): string {
  if (typeof value === 'string') return quoted(value);
  if (typeof value === 'bigint') return String(value);
  if (typeof value !== 'object' || value === null) return JSON.stringify(value ?? null);
  if (Array.isArray(value)) return `[${value.map(canonical).join()}]`;
  const map = value as Record<string, unknown>;
  const fields: string[] = [];
  for (const key of Object.keys(map).sort()) {
    if (map[key] !== undefined) fields.push(`${quoted(key)}:${canonical(map[key])}`);
  }
  return `{${fields.join()}}`;
}

/** The same as `JSON.stringify`, which is slow to call for each short string. */
const quoted = (text: string): string => (/^[ !#-[\]-~]*$/.test(text) ? `"${text}"` : JSON.stringify(text));

export const isMap = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);
