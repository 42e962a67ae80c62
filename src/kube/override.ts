import type { Kube } from './kube.js';

/** The same client, with these methods in place of its own. */
export function withOverrides(kube: Kube, overrides: Partial<Kube>): Kube {
  return Object.assign(Object.create(kube) as Kube, overrides);
}
