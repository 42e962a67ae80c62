import { randomBytes, randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, vi } from 'vitest';
import type { Kube } from '../../../src/kube/kube.js';
import type { InventoryEntry, Render } from '../../../src/release/revision/revision.js';
import { adoptedSource, textOf } from '../../../src/release/source/source.js';
import { readSource } from '../../../src/release/store/content.js';
import * as store from '../../../src/release/store/index.js';
import { startFaultProxy } from '../../support/fault-proxy.js';
import { applyObjects, kubectl, listObjects, test } from '../../support/index.js';
import { activityOn, connectKube, failureOf, holderNamed } from '../direct.js';

let kube: Kube;
beforeAll(async () => void (kube = await connectKube()));

const chart = { name: 'test', version: '1.0.0' };
const [a, b] = [holderNamed('a'), holderNamed('b')];
const renderOf = (...texts: string[]): Render => ({
  ...{ chart, crds: [], hooks: [] },
  objects: texts.map((text, i) => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: `c-${i}` },
    data: { text },
  })),
});
const large = (): Render => renderOf(randomBytes(1_200_000).toString('base64'));
const entry = (name: string): InventoryEntry => ({ apiVersion: 'v1', kind: 'ConfigMap', name, uid: randomUUID() });
const at = (namespace: string, revision = 1) => ({ namespace, release: 'demo', revision });
const secretNames = async (namespace: string): Promise<string[]> =>
  (await kube.list({ apiVersion: 'v1', kind: 'Secret', namespace, metadataOnly: true })).map(
    ({ metadata }) => metadata.name,
  );

async function record(
  namespace: string,
  revision: number,
  { holder = a, render = renderOf(`r${revision}`), on = kube, activity = activityOn(on) } = {},
) {
  const ref = at(namespace, revision);
  const content = await store.storeContent(on, ref, { source: adoptedSource({ revision }), render }, holder.runId);
  return store.createRevision(activity, on, { ...ref, holder, description: 'Install', options: {}, chart, content });
}

/** A reader that shares no cache with the writer, since it reaches the cluster by another address. */
async function otherWorker(defer: (cleanUp: () => unknown) => void) {
  const proxy = await startFaultProxy();
  defer(proxy.close);
  return { proxy, other: await connectKube(proxy.kubeconfig) };
}

test.concurrent(
  'a release of 10,000 objects and over 1 MiB compressed comes back whole, and is read once',
  async ({ namespace, defer, expect }) => {
    const render = renderOf(...Array.from({ length: 10_000 }, () => randomBytes(150).toString('base64')));
    render.objects[0]!.big = 2n ** 62n + 1n;
    const inventory = render.objects.map(({ metadata }) => entry(metadata.name));
    const head = await record(namespace, 1, { render });
    await store.updateRevision(kube, head, a, () => ({ inventory }));
    expect(await secretNames(namespace)).toContain(`pawl.demo.${head.content.render}.1`);

    const { proxy, other } = await otherWorker(defer);
    expect((await store.loadRevision(other, head)).inventory).toEqual(inventory);
    expect(await store.loadRender(other, head)).toEqual(render);
    proxy.requests.length = 0;
    await store.loadRender(other, head);
    expect(proxy.requests).toEqual([]);
  },
);

test.concurrent(
  'of rivals that create one revision at once, exactly one holds the release',
  async ({ namespace, expect }) => {
    const holders = [...'abcdef'].map(holderNamed);
    const outcomes = await Promise.allSettled(holders.map((holder) => record(namespace, 1, { holder })));
    const winners = holders.filter((_, i) => outcomes[i]!.status === 'fulfilled');
    expect((await store.listRevisions(kube, at(namespace))).map(({ holder }) => holder)).toEqual(winners);
    expect(outcomes.flatMap((it) => (it.status === 'rejected' ? it.reason.kind : []))).toEqual(
      Array(5).fill('refused'),
    );
  },
);

test.concurrent(
  'a lock that lands while the next revision is being created wins, and the revision goes',
  async ({ namespace, defer, expect }) => {
    await store.finishRevision(kube, await record(namespace, 1), a, { state: 'deployed' });
    const { proxy, other } = await otherWorker(defer);
    proxy.inject({
      method: 'POST',
      when: ({ body }) => body.includes('pawl.demo.v2'),
      before: () => store.lockRelease(activityOn(kube), kube, at(namespace), b),
    });
    expect((await failureOf(record(namespace, 2, { on: other }))).message).toContain('held by the workflow workflow-b');
    expect(await store.listRevisions(kube, at(namespace))).toMatchObject([{ revision: 1, holder: b }]);
  },
);

test.concurrent(
  'a revision that lands while a lock is being taken wins, and the lock is given up',
  async ({ namespace, defer, expect }) => {
    await store.finishRevision(kube, await record(namespace, 1), a, { state: 'deployed' });
    const { proxy, other } = await otherWorker(defer);
    proxy.inject({ method: 'PUT', times: 1, before: () => record(namespace, 2) });
    expect((await failureOf(store.lockRelease(activityOn(other), other, at(namespace), b))).kind).toBe('refused');
    expect((await store.listRevisions(kube, at(namespace))).map(({ holder }) => holder)).toEqual([undefined, a]);
  },
);

test.concurrent(
  'a closed holder is taken over and can write no more; an unknown one is refused until it is dropped',
  async ({ namespace, expect }) => {
    await store.updateRevision(kube, await record(namespace, 1), a, () => ({ inventory: [entry('kept')] }));
    const unknown = await failureOf(
      record(namespace, 2, { holder: b, activity: activityOn(kube, { holders: { a: 'unknown' } }) }),
    );
    expect(unknown.message).toContain(`pawl abort demo -n ${namespace}`);

    const second = await record(namespace, 2, { holder: b, activity: activityOn(kube, { holders: { a: 'closed' } }) });
    expect(second.inventory).toMatchObject([{ name: 'kept' }]);
    expect((await failureOf(store.updateRevision(kube, second, a, () => ({ inventory: [] })))).kind).toBe('refused');
    await store.finishRevision(kube, second, b, { state: 'deployed' });
    await record(namespace, 3);
    expect(await store.unlockRelease(kube, second)).toBe(true);
    const heads = await store.listRevisions(kube, second);
    expect(heads.map(({ state, holder }) => holder ?? state)).toEqual(['failed', 'deployed', 'aborted']);
  },
);

test.concurrent('updates that race are all kept', async ({ namespace, expect }) => {
  const head = await record(namespace, 1);
  await Promise.all(
    [...'uvwxyz'].map((name) =>
      store.updateRevision(kube, head, a, ({ marks }) => ({ marks: { ...marks, [name]: 'done' } })),
    ),
  );
  expect(
    Object.keys((await store.loadRevision(kube, head)).marks)
      .sort()
      .join(''),
  ).toBe('uvwxyz');
});

test.concurrent(
  'a crash at any write shows no half revision, and running again leaves no second copy',
  async ({ newNamespace, defer, expect }) => {
    const render = large();
    for (let writes = 0, finished = false; !finished; writes++) {
      const namespace = await newNamespace();
      await store.finishRevision(kube, await record(namespace, 1), a, { state: 'deployed' });
      const upgrade = async (on: Kube) => {
        if (
          (await store.listRevisions(on, at(namespace))).at(-1)?.state !== 'deployed' ||
          (await store.listRevisions(on, at(namespace))).length === 1
        ) {
          await record(namespace, 2, { holder: b, render, on });
        }
        await store.finishRevision(on, at(namespace, 2), b, { state: 'deployed' });
      };
      const { proxy, other } = await otherWorker(defer);
      const crash = new AbortController();
      proxy.inject({ write: true, skip: writes, times: 1, after: () => crash.abort() });
      finished = await upgrade(other.withSignal(crash.signal)).then(
        () => true,
        () => false,
      );

      const { other: reader } = await otherWorker(defer);
      for (const head of await store.listRevisions(reader, at(namespace))) await store.loadRender(reader, head);
      await upgrade(kube);
      expect((await store.listRevisions(kube, at(namespace))).map(({ state, holder }) => holder ?? state)).toEqual([
        'superseded',
        'deployed',
      ]);
      expect(await secretNames(namespace)).toHaveLength(7);
      if (finished) expect(writes).toBe(6);
    }
  },
);

test.concurrent(
  'history is trimmed, but keeps the deployed revision and content that a later one shares',
  async ({ namespace, expect }) => {
    const first = await record(namespace, 1);
    await store.finishRevision(kube, first, a, { state: 'deployed' });
    await store.finishRevision(kube, await record(namespace, 2), a, { state: 'deployed' });
    await store.finishRevision(kube, await record(namespace, 3), a, { state: 'failed' });
    const last = await store.createRevision(activityOn(kube), kube, { ...first, revision: 4, holder: a });
    await store.finishRevision(kube, last, a, { state: 'failed', historyMax: 2 });

    const heads = await store.listRevisions(kube, first);
    expect(heads.map(({ revision }) => revision)).toEqual([2, 4]);
    const named = heads.flatMap(({ revision, content }) => [
      `v${revision}`,
      `${content.source}.0`,
      `${content.render}.0`,
    ]);
    expect(await secretNames(namespace)).toEqual(named.map((suffix) => `pawl.demo.${suffix}`).sort());
    await store.deleteRevisions(kube, first);
    expect(await secretNames(namespace)).toEqual([]);
  },
);

test('staging that no revision names is left for an hour, and then removed', async ({ namespace, defer, expect }) => {
  const staged = await store.storeContent(kube, at(namespace), {
    source: adoptedSource(),
    render: renderOf('abandoned'),
  });
  await store.finishRevision(kube, await record(namespace, 1), a, { state: 'deployed' });
  expect((await secretNames(namespace)).join()).toContain(staged.render);

  const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 3_700_000);
  defer(() => clock.mockRestore());
  await store.finishRevision(kube, await record(namespace, 2), a, { state: 'deployed' });
  expect((await secretNames(namespace)).join()).not.toContain(staged.render);
  expect(await secretNames(namespace)).toHaveLength(6);
});

test.concurrent(
  'a chunk that was changed or deleted is named, and nothing is read from it',
  async ({ namespace, defer, expect }) => {
    const head = await record(namespace, 1, { render: large() });
    const name = `pawl.demo.${head.content.render}.1`;
    const { metadata, ...chunk } = (await listObjects('secrets', { namespace })).find(
      (secret) => secret.metadata.name === name,
    );
    const { other } = await otherWorker(defer);
    await kubectl(['delete', 'secret', name], { namespace });
    expect((await failureOf(store.loadRender(other, head))).message).toContain(
      `${name} is damaged: it has been deleted`,
    );
    await applyObjects([{ ...chunk, metadata: { name, annotations: metadata.annotations }, data: { data: 'AAAA' } }], {
      namespace,
    });
    expect((await failureOf(store.loadRender(other, head))).message).toContain('do not match their checksum');
  },
);

test.concurrent('format 1 is read, and a newer format is refused by name', async ({ namespace, expect }) => {
  await applyObjects(readFileSync(join(import.meta.dirname, 'fixtures/format-1.json'), 'utf8'), { namespace });
  const ref = { namespace, release: 'orders', revision: 2 };
  expect((await store.listRevisions(kube, { namespace })).map(({ revision, state }) => [revision, state])).toEqual([
    [1, 'superseded'],
    [2, 'deployed'],
  ]);
  const revision = await store.loadRevision(kube, ref);
  expect(revision).toMatchObject({
    chart: { name: 'orders', version: '1.0.0' },
    options: { rollout: { stableFor: '5s' } },
    inventory: [{ kind: 'ConfigMap', name: 'orders', uid: expect.any(String) }],
  });
  expect(await store.loadRender(kube, ref)).toMatchObject({
    objects: [{ data: { greeting: 'second' } }],
    notes: 'Revision 2',
  });
  const source = await readSource(kube, ref, revision.content.source);
  expect(source.values.sets).toEqual([{ flag: 'set', text: 'greeting=second' }]);
  expect(textOf(source.files[0]!)).toContain('name: orders');

  await kubectl(['annotate', 'secret', 'pawl.orders.v2', 'pawl.dev/format=2', '--overwrite'], { namespace });
  for (const read of [
    () => store.loadRevision(kube, ref),
    () => store.listRevisions(kube, ref),
    () => store.deleteRevisions(kube, ref),
  ]) {
    expect(await failureOf(read())).toMatchObject({
      kind: 'refused',
      message: expect.stringContaining('pawl.orders.v2 is in storage format 2'),
    });
  }
});

test.concurrent(
  'a write needs no read after the last one, and never trusts that nobody has written since',
  async ({ namespace, defer, expect }) => {
    const { proxy, other } = await otherWorker(defer);
    const head = await record(namespace, 1, { on: other });
    const mark = (on: Kube, name: string) =>
      store.updateRevision(on, head, a, ({ marks }) => ({ marks: { ...marks, [name]: 'yes' } }));
    await mark(other, 'first');
    proxy.requests.length = 0;
    await mark(other, 'second');
    expect(proxy.requests.map(({ method }) => method)).toEqual(['PUT']);

    await mark(kube, 'elsewhere');
    expect(Object.keys((await mark(other, 'third')).marks)).toEqual(['first', 'second', 'elsewhere', 'third']);

    // By what this worker has last seen, it has the lock and there is nothing to write.
    await store.unlockRelease(kube, head);
    expect((await failureOf(mark(other, 'third'))).message).toContain('lost the lock');
  },
);
