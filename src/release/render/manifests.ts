import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { digest, isMap } from '../../kube/json.js';
import { describeRef, type KubeObject, refOf, withMetadata } from '../../kube/objects.js';
import { announceObjects } from '../../runtime/heavy-work.js';
import { PawlError } from '../../spec/errors.js';
import { yamlDocuments } from '../../spec/yaml.js';
import type { YamlBudget } from '../../spec/yaml-budget.js';
import { isStatefulSet, renderedKeyOf } from '../identity.js';
import type { Render, RenderedDocument, RevisionRef } from '../revision/revision.js';

const maxObjects = 20_000;
const maxBlockingMs = 50;

/** Adds each document's text to `documents`. An object with only `generateName` has an empty name. */
export async function parseManifests(
  text: string,
  file: string,
  budget: YamlBudget,
  documents?: RenderedDocument[],
): Promise<KubeObject[]> {
  const objects: KubeObject[] = [];
  let lastYield = performance.now();
  let lastLine = 0;
  for (const { value, text: written, line } of yamlDocuments(text, file, { duplicateKeys: 'last-wins', budget })) {
    collect(value, file, objects);
    if (line !== lastLine)
      documents?.push({ path: file, text: written.replace(/^---[ \t]*\r?\n(# Source: .*\n)?/, '') });
    lastLine = line;
    if (objects.length % 100 === 0) announceObjects(objects.length);
    if (performance.now() - lastYield < maxBlockingMs) continue;
    // Lets the worker heartbeat, or Temporal would time the activity out.
    await yieldToEventLoop();
    lastYield = performance.now();
  }
  return objects;
}

function collect(value: unknown, file: string, objects: KubeObject[]): void {
  if (value === null || (isMap(value) && Object.keys(value).length === 0)) return;
  const refuse = (problem: string): PawlError =>
    new PawlError('input', `${file}: object ${objects.length + 1} ${problem}`);
  if (!isMap(value)) throw refuse('is not a map of keys and values');
  const { apiVersion, kind, metadata, items } = value;
  if (typeof kind !== 'string' || kind === '') throw refuse('has no kind');
  if (kind === 'List' || (kind.endsWith('List') && Array.isArray(items))) {
    if (items && !Array.isArray(items)) throw refuse('is a List whose items are not a list');
    // The items of a typed list, such as a ConfigMapList, may omit their kind.
    const implied = kind === 'List' ? {} : { apiVersion, kind: kind.slice(0, -'List'.length) };
    for (const item of (items ?? []) as unknown[]) collect(isMap(item) ? { ...implied, ...item } : item, file, objects);
    return;
  }
  if (typeof apiVersion !== 'string' || apiVersion === '') throw refuse(`(${kind}) has no apiVersion`);
  if (!isMap(metadata) || !(metadata.name || metadata.generateName)) throw refuse(`(${kind}) has no metadata.name`);
  if (!metadata.name && isStatefulSet({ apiVersion, kind })) {
    throw refuse(`(${kind}) has only generateName, so each revision would start on empty volumes; give it a name`);
  }
  for (const field of ['name', 'generateName', 'namespace']) {
    if (typeof (metadata[field] ?? '') !== 'string')
      throw refuse(`(${kind}): metadata.${field} must be text; put it in quotes`);
  }
  for (const field of ['labels', 'annotations']) {
    if (!isMap(metadata[field] ?? {})) throw refuse(`(${kind}): metadata.${field} must be a map of keys and values`);
  }
  objects.push((metadata.name ? value : { ...value, metadata: { ...metadata, name: '' } }) as KubeObject);
}

export interface ManifestFile {
  path: string;
  objects: KubeObject[];
  isCrd: boolean;
}

export const isHook = ({ metadata }: KubeObject): boolean => metadata.annotations?.['helm.sh/hook'] !== undefined;

/**
 * Gives an object with `generateName` a new name in each revision. The server would choose one at every attempt, so a
 * retry would create the object twice (guarantee "a crash loses nothing").
 */
function withGeneratedName(
  object: KubeObject,
  { namespace, release, revision }: RevisionRef,
  index: number,
): KubeObject {
  const suffix = BigInt(`0x${digest([namespace, release, revision, index])}`)
    .toString(36)
    .slice(-5);
  return withMetadata(object, { name: object.metadata.generateName!.slice(0, 58) + suffix });
}

/** An object that is written twice the same way counts once. */
export function groupManifests(files: ManifestFile[], ref: RevisionRef): Pick<Render, 'crds' | 'objects' | 'hooks'> {
  const { namespace } = ref;
  let unnamed = 0;
  const groups: ReturnType<typeof groupManifests> = { crds: [], objects: [], hooks: [] };
  const seen = new Map<string, { object: KubeObject; path: string }>();
  // Templates come first: where crds/ has the same object, Helm leaves the template's in the cluster too.
  for (const { path, objects, isCrd } of files.toSorted((a, b) => Number(a.isCrd) - Number(b.isCrd))) {
    for (const written of objects) {
      const object = written.metadata.name ? written : withGeneratedName(written, ref, unnamed++);
      if (!isCrd && isHook(object)) {
        groups.hooks.push(object);
        continue;
      }
      const key = renderedKeyOf(object, namespace);
      const first = seen.get(key);
      if (first && (isCrd || isDeepStrictEqual(first.object, object))) continue;
      if (first)
        throw new PawlError('input', `${describeRef(refOf(object))} is written twice, in ${first.path} and ${path}`);
      seen.set(key, { object, path });
      groups[isCrd ? 'crds' : 'objects'].push(object);
    }
  }
  if (seen.size > maxObjects)
    throw new PawlError('input', `the release has ${seen.size} objects, and the limit is ${maxObjects}`);
  return groups;
}
