import { LRUCache } from 'lru-cache';
import type { Kube } from '../../kube/kube.js';
import type { ObjectRef } from '../../kube/objects.js';
import type { StoredSecret } from './format.js';

/**
 * The revision Secrets that this process has just read or written. One may be out of date, so it serves only as the
 * basis of a write that has its resourceVersion as a precondition.
 */
const secrets = new LRUCache<string, StoredSecret>({
  maxSize: 8 * 2 ** 20,
  sizeCalculation: ({ data }) => (data?.data?.length ?? 0) + 5000,
  ttl: 10_000,
});

const keyOf = (kube: Kube, { namespace, name }: Pick<ObjectRef, 'namespace' | 'name'>): string =>
  `${kube.server} ${namespace} ${name}`;

export function noteSeen(kube: Kube, secret: StoredSecret): void {
  secrets.set(keyOf(kube, secret.metadata), secret);
}

export function lastSeen(kube: Kube, ref: ObjectRef): StoredSecret | undefined {
  return secrets.get(keyOf(kube, ref));
}
