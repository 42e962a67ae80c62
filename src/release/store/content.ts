import { createHash, randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import * as z from 'zod';
import { unlessAlreadyExists } from '../../kube/errors.js';
import { digest } from '../../kube/json.js';
import type { Kube } from '../../kube/kube.js';
import type { KubeObject, ObjectRef, ReleaseRef } from '../../kube/objects.js';
import type { Render, RevisionHead, RevisionRef } from '../revision/revision.js';
import { type Source, sourceSchema } from '../source/source.js';
import {
  assertFormat,
  bytesOf,
  chunkBytes,
  damaged,
  maxRecordBytes,
  pack,
  secretRef,
  type StoredSecret,
  storeKeys,
  storeSecret,
  storeWrite,
  unpack,
} from './format.js';
import { loadRevision } from './heads.js';

/** Its values are shared, and must not be changed. Sizes are bytes of JSON, about half of the memory used. */
const cache = new LRUCache<string, { value: unknown }>({ maxSize: 48 * 2 ** 20 });

const cacheKey = (kube: Kube, ref: ReleaseRef, id: string): string =>
  [kube.server, ref.namespace, ref.release, id].join(' ');
const sha256 = (data: Buffer | string): string => createHash('sha256').update(data).digest('hex');

export function blobRef(ref: ReleaseRef, id: string, chunk = 0): ObjectRef {
  return secretRef(ref, `${id}.${chunk}`);
}

type PackedBlob = { id: string; write(kube: Kube): Promise<void> };

/** The same writer and value give the same ID, so a retried write leaves no second copy. */
async function packBlob(ref: ReleaseRef, writer: string, value: object): Promise<PackedBlob> {
  const { bytes, size } = await pack(value);
  const checksum = sha256(bytes);
  const id = sha256(`${writer} ${checksum}`).slice(0, 20);
  const chunks = Math.ceil(bytes.length / chunkBytes);

  async function write(kube: Kube): Promise<void> {
    for (let chunk = 0; chunk < chunks; chunk++) {
      const secret = storeSecret(ref, `${id}.${chunk}`, 'blob', {
        labels: { [storeKeys.blob]: id },
        annotations: { [storeKeys.chunks]: String(chunks), [storeKeys.sha256]: checksum },
        data: bytes.subarray(chunk * chunkBytes, (chunk + 1) * chunkBytes),
      });
      await kube.create({ ...secret, immutable: true }, storeWrite).catch(unlessAlreadyExists);
    }
    cache.set(cacheKey(kube, ref, id), { value }, { size });
  }
  return { id, write };
}

async function readBlob(kube: Kube, ref: ReleaseRef, id: string): Promise<unknown> {
  const cached = cache.get(cacheKey(kube, ref, id));
  if (cached) return cached.value;

  async function readChunk(chunk: number): Promise<StoredSecret> {
    const secret = await kube.get<StoredSecret>(blobRef(ref, id, chunk));
    if (!secret) throw damaged(blobRef(ref, id, chunk), 'it has been deleted');
    assertFormat(secret);
    return secret;
  }

  const first = await readChunk(0);
  const { [storeKeys.chunks]: count, [storeKeys.sha256]: checksum } = first.metadata.annotations ?? {};
  const chunks = Number(count);
  if (!Number.isInteger(chunks) || chunks < 1 || chunks > maxRecordBytes / chunkBytes) {
    throw damaged(blobRef(ref, id), 'it has no valid chunk count');
  }
  const rest = await Promise.all(Array.from({ length: chunks - 1 }, (_, i) => readChunk(i + 1)));
  const bytes = Buffer.concat([first, ...rest].map(bytesOf));
  if (sha256(bytes) !== checksum) throw damaged(blobRef(ref, id), 'its chunks do not match their checksum');
  const { value, size } = await unpack(bytes, blobRef(ref, id));
  cache.set(cacheKey(kube, ref, id), { value }, { size });
  return value;
}

export function forgetBlob(kube: Kube, ref: ReleaseRef, id: string): void {
  cache.delete(cacheKey(kube, ref, id));
}

export function forgetBlobs(): void {
  cache.clear();
}

const basisSchema = z.object({ digest: z.string(), revision: z.int(), upgrade: z.boolean() });

export interface StoredRender {
  render: Render;
  /** The render's input, which decides whether it can be reused. Absent from a render that pawl did not make. */
  basis?: z.infer<typeof basisSchema> & { proxy?: string };
}

const isKubeObject = (value: unknown): boolean => {
  const { apiVersion, kind, metadata } = (value ?? {}) as Partial<KubeObject>;
  return [apiVersion, kind, metadata?.name].every((field) => typeof field === 'string');
};
const objects = z.custom((list) => Array.isArray(list) && list.every(isKubeObject));
const chartSchema = z.object({ name: z.string(), version: z.string() });
const renderSchema = z.object({
  render: z.object({ chart: chartSchema, crds: objects, objects, hooks: objects }),
  basis: basisSchema.optional(),
});

/** Each part is either a value to store, or the ID of one that is stored. */
export interface Content extends Pick<StoredRender, 'basis'> {
  source: Source | string;
  render: Render | string;
}

type BlobIds = RevisionHead['content'];
type PackedContent = { ids: BlobIds; write(kube: Kube): Promise<void> };

export async function packContent(
  ref: ReleaseRef,
  { source, render, basis }: Content,
  writer: string = randomUUID(),
): Promise<PackedContent> {
  const stored = (id: string): PackedBlob => ({ id, write: () => Promise.resolve() });
  const blobs = await Promise.all([
    typeof source === 'string' ? stored(source) : packBlob(ref, writer, source),
    typeof render === 'string' ? stored(render) : packBlob(ref, writer, { render, basis } satisfies StoredRender),
  ]);
  async function write(kube: Kube): Promise<void> {
    // Waits for both before throwing, so that no write lands after the caller has cleaned up.
    const writes = blobs.map((blob) => blob.write(kube));
    await Promise.allSettled(writes);
    await Promise.all(writes);
  }
  return { ids: { source: blobs[0].id, render: blobs[1].id }, write };
}

/** Nothing reads stored content until a revision or a workflow's input refers to it. */
export async function storeContent(kube: Kube, ref: ReleaseRef, content: Content, writer?: string): Promise<BlobIds> {
  const packed = await packContent(ref, content, writer);
  await packed.write(kube);
  return packed.ids;
}

export function isStoredRender(value: unknown): value is StoredRender {
  return renderSchema.safeParse(value).success;
}

export async function readRender(kube: Kube, ref: ReleaseRef, id: string): Promise<StoredRender> {
  const value = await readBlob(kube, ref, id);
  if (!isStoredRender(value)) throw damaged(blobRef(ref, id), 'it contains no rendered objects');
  return value;
}

export async function readSource(kube: Kube, ref: ReleaseRef, id: string): Promise<Source> {
  const parsed = sourceSchema.safeParse(await readBlob(kube, ref, id));
  if (!parsed.success) throw damaged(blobRef(ref, id), 'it contains no chart and values');
  return parsed.data;
}

/** The result is cached and shared, and must not be changed. */
export async function loadRender(kube: Kube, ref: RevisionRef | RevisionHead): Promise<Render> {
  const head = 'content' in ref ? ref : await loadRevision(kube, ref);
  const { render } = await readRender(kube, ref, head.content.render);
  // Evicts a wrong blob, so that a later read sees the right one if someone restores it.
  if (!isRenderOf(head, render)) forgetBlob(kube, ref, head.content.render);
  assertRenderOf(head, render);
  return render;
}

const renderDigests = new WeakMap<Render, string>();

export function renderDigestOf(render: Render): string {
  if (!renderDigests.has(render)) renderDigests.set(render, digest(render));
  return renderDigests.get(render)!;
}

export function assertRenderOf(head: RevisionHead, render: Render): void {
  if (isRenderOf(head, render)) return;
  throw damaged(blobRef(head, head.content.render), `it is not the render that revision ${head.revision} recorded`);
}

function isRenderOf({ renderDigest }: RevisionHead, render: Render): boolean {
  return renderDigest === undefined || renderDigest === renderDigestOf(render);
}
