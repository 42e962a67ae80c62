import { createReadStream } from 'node:fs';
import { beforeReading } from '../runtime/own-process.js';
import { PawlError } from '../spec/errors.js';
import { decodeText, parseYaml } from '../spec/yaml.js';

const maxFileBytes = 1024 * 1024;
const causes: Partial<Record<string, string>> = {
  ENOENT: 'no such file',
  EISDIR: 'it is a folder, not a file',
  EACCES: 'permission denied',
};

export const sourceOf = (path: string): string => (path === '-' ? 'standard input' : path);

/** Reads YAML or JSON. An empty file is an error, never a default. */
export async function readDocument(path: string): Promise<unknown> {
  const source = sourceOf(path);
  const chunks: Buffer[] = [];
  let size = 0;
  beforeReading(path);
  try {
    for await (const chunk of (path === '-' ? process.stdin : createReadStream(path)) as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > maxFileBytes) break;
    }
  } catch (error) {
    const { code = '' } = error as NodeJS.ErrnoException;
    throw new PawlError('input', `${source}: ${causes[code] ?? `cannot read it (${code})`}`);
  }
  if (size > maxFileBytes)
    throw new PawlError('input', `${source}: is larger than 1 MiB, the limit for this kind of file`);
  const document = parseYaml(decodeText(Buffer.concat(chunks), source), source);
  if (document === undefined) throw new PawlError('input', `${source}: is empty`);
  return document;
}
