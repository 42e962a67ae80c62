import type { Kube } from '../kube/kube.js';
import { withOverrides } from '../kube/override.js';
import { storeManager } from '../spec/names.js';

/**
 * `write` changes an object, and `record` one of pawl's own records. `command` runs something in a pod, which a gate does
 * too.
 */
type Guard = (act: 'write' | 'record' | 'command') => Promise<void>;

/** The same cluster, with `guard` awaited before everything that may change it. */
export function guarded(kube: Kube, guard: Guard): Kube {
  const write = async <T>(
    options: { dryRun?: boolean; manager?: string } | undefined,
    send: () => Promise<T>,
  ): Promise<T> => {
    if (!options?.dryRun) await guard(options?.manager === storeManager ? 'record' : 'write');
    return send();
  };
  const overrides: Partial<Kube> = {
    withSignal: (signal) => guarded(kube.withSignal(signal), guard),
    confinedTo: (limits) => guarded(kube.confinedTo(limits), guard),
    withRevisionReader: (reader) => guarded(kube.withRevisionReader(reader), guard),
    apply: (object, options) => write(options, () => kube.apply(object, options)),
    create: (object, options) => write(options, () => kube.create(object, options)),
    replace: (object, options) => write(options, () => kube.replace(object, options)),
    patch: (ref, type, patch, options) => write(options, () => kube.patch(ref, type, patch, options)),
    delete: (ref, options) => write(options, () => kube.delete(ref, options)),
    async exec(pod, request) {
      await guard('command');
      return kube.exec(pod, request);
    },
    async http(pod, request) {
      if (request.method !== 'GET') await guard('command');
      return kube.http(pod, request);
    },
  };
  return withOverrides(kube, overrides);
}
