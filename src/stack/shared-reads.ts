import type { Kube } from '../kube/kube.js';
import type { LiveObject, ObjectRef } from '../kube/objects.js';
import { withOverrides } from '../kube/override.js';
import { maxGetsByName } from '../release/plan/live-objects.js';
import { type Ask, SharedAnswers } from '../runtime/shared-answers.js';
import { PawlError } from '../spec/errors.js';

/** A namespace with more of a kind than this is not listed. */
const maxListed = 500;

/**
 * What the releases of one check ask of one cluster, asked once: its version, its kinds, and the metadata of objects.
 * It ends with the check, which writes nothing.
 */
export class SharedReads {
  private readonly once = new SharedAnswers().fromNow();
  private readonly gets = new Map<string, number>();

  through(kube: Kube): Kube {
    const overrides: Partial<Kube> = {
      version: () => this.once('version', () => kube.version()),
      discover: () => this.once('discover', () => kube.discover()),
      get: <T extends LiveObject>(ref: ObjectRef, options?: { metadataOnly?: boolean }) =>
        options?.metadataOnly ? (this.metadataOf(kube, ref) as Promise<T | undefined>) : kube.get<T>(ref, options),
    };
    return withOverrides(kube, overrides);
  }

  private async metadataOf(kube: Kube, ref: ObjectRef): Promise<LiveObject | undefined> {
    const { apiVersion, kind, namespace, name } = ref;
    const group = `${apiVersion} ${kind} ${namespace}`;
    const count = (this.gets.get(group) ?? 0) + 1;
    this.gets.set(group, count);
    const listed = namespace && count > maxGetsByName ? await this.once(group, () => listAll(kube, ref)) : undefined;
    return listed ? listed.get(name) : this.once(`${group} ${name}`, () => kube.get(ref, { metadataOnly: true }));
  }
}

/**
 * For the check of a first install, whose objects are mostly absent. The releases that start together learn that from one
 * list of each kind. An object that is in the list is read by name, as usual.
 */
export function sharingLists(kube: Kube, ask: Ask): Kube {
  async function get<T extends LiveObject>(
    ref: ObjectRef,
    options?: { metadataOnly?: boolean },
  ): Promise<T | undefined> {
    const question = `${kube.context} ${kube.server} list ${ref.apiVersion} ${ref.kind} ${ref.namespace}`;
    const names = async (): Promise<Set<string> | undefined> => {
      const listed = await listAll(kube, ref);
      return listed && new Set(listed.keys());
    };
    const existing = options?.metadataOnly && ref.namespace ? await ask(question, names) : undefined;
    return existing?.has(ref.name) === false ? undefined : kube.get<T>(ref, options);
  }
  return withOverrides(kube, { get });
}

/** Undefined unless it is the whole list, since only that proves an object absent. A role may allow get and not list. */
async function listAll(
  kube: Kube,
  { apiVersion, kind, namespace }: ObjectRef,
): Promise<Map<string, LiveObject> | undefined> {
  try {
    const { items, token } = await kube.listPage({ apiVersion, kind, namespace, metadataOnly: true }, maxListed);
    return token ? undefined : new Map(items.map((item) => [item.metadata.name, item]));
  } catch (error) {
    if (error instanceof PawlError) return undefined;
    throw error;
  }
}
