import { LRUCache } from 'lru-cache';
import { KubeError } from '../../kube/errors.js';
import type { Kube, RevisionSecrets } from '../../kube/kube.js';
import type { LiveObject, ReleaseRef } from '../../kube/objects.js';
import { PawlError } from '../../spec/errors.js';
import { groupKind } from '../identity.js';
import { listHelmRecords, readHelmRecord } from '../ownership/helm-release.js';
import { secretValues } from '../plan/diff.js';
import { loadRender } from '../store/content.js';
import { decodeHead, listSecrets } from '../store/heads.js';
import { wasDeployed } from './history.js';
import type { Render } from './revision.js';

type RenderSecrets = Pick<RevisionSecrets, 'names' | 'values' | 'createdAt'>;

/** Keyed by the UID of a revision's Secret, since a revision's manifests never change. */
const cache = new LRUCache<string, RenderSecrets>({ maxSize: 16 * 2 ** 20 });

export function forgetRevisionSecrets(): void {
  cache.clear();
}

/** The secrets of every revision of a release that pawl or Helm still stores, so that old values can be masked. */
export async function readRevisionSecrets(kube: Kube, ref: ReleaseRef): Promise<RevisionSecrets[]> {
  const [own, helmRecords] = await Promise.all([listSecrets(kube, ref, 'revision'), listHelmRecords(kube, ref)]);
  const revisions: RevisionSecrets[] = [];
  // One at a time, because a render can be large.
  for (const record of [...helmRecords, ...own]) {
    try {
      revisions.push(await (own.includes(record) ? ownRevision : helmRevision)(kube, record));
    } catch (error) {
      // Skips a damaged record, as if it had been trimmed.
      if (error instanceof KubeError || !(error instanceof PawlError)) throw error;
    }
  }
  return revisions;
}

async function ownRevision(kube: Kube, record: LiveObject): Promise<RevisionSecrets> {
  const head = decodeHead(record);
  const secrets = await secretsOf(record, () => loadRender(kube, head));
  return { ...secrets, revision: head.revision, wasDeployed: wasDeployed(head) };
}

async function helmRevision(kube: Kube, record: LiveObject): Promise<RevisionSecrets> {
  const { labels } = record.metadata;
  const secrets = await secretsOf(record, async () => (await readHelmRecord(kube, record)).render);
  return { ...secrets, revision: Number(labels?.version), wasDeployed: wasDeployed({ state: labels?.status }) };
}

async function secretsOf(record: LiveObject, load: () => Promise<Render>): Promise<RenderSecrets> {
  const { uid, creationTimestamp: createdAt = '' } = record.metadata;
  const cached = cache.get(uid);
  if (cached) return cached;
  const render = await load();
  const objects = [...render.objects, ...render.hooks];
  const names = objects.filter((object) => groupKind(object) === 'Secret').map(({ metadata }) => metadata.name);
  const secrets = { names, values: secretValues(objects), createdAt };
  cache.set(uid, secrets, { size: JSON.stringify(secrets).length });
  return secrets;
}
