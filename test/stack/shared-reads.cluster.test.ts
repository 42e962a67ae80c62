import { SharedAnswers } from '../../src/runtime/shared-answers.js';
import { SharedReads, sharingLists } from '../../src/stack/shared-reads.js';
import { connectKube } from '../release/direct.js';
import { test } from '../release/fixtures.js';
import { applyObjects } from '../support/index.js';

test.concurrent(
  'many reads of one kind share a list, unless it is forbidden or cut short',
  async ({ namespace, proxy, expect }) => {
    const kube = await connectKube(proxy.kubeconfig);
    const kind = { apiVersion: 'v1', kind: 'ConfigMap' };
    const names = [...'abcdefgh'];
    await applyObjects(
      ['a', 'g', 'h'].map((name) => ({ ...kind, metadata: { name } })),
      { namespace },
    );
    const read = async () => {
      proxy.requests.length = 0;
      const shared = new SharedReads();
      const found = await Promise.all(
        names.map((name) => shared.through(kube).get({ ...kind, namespace, name }, { metadataOnly: true })),
      );
      const requests = proxy.requests.filter(({ path }) => path.includes('/configmaps')).length;
      return [found.flatMap((object) => object?.metadata.name ?? []).join(''), requests];
    };

    expect(await read()).toEqual(['agh', 5]);
    proxy.inject({ path: /configmaps$/, times: 1, fault: 403 });
    expect(await read()).toEqual(['agh', 9]);
    proxy.inject({ path: /configmaps$/, times: 1, before: ({ query }) => query.set('limit', '1') });
    expect(await read()).toEqual(['agh', 9]);
  },
);

test.concurrent(
  'first installs that start together share a list, and a later one sees what has been created since',
  async ({ namespace, proxy, expect }) => {
    const [kube, answers] = [await connectKube(proxy.kubeconfig), new SharedAnswers()];
    const kind = { apiVersion: 'v1', kind: 'ConfigMap' };
    const begin = () => {
      const own = sharingLists(kube, answers.fromNow());
      return async (name: string) => !!(await own.get({ ...kind, namespace, name }, { metadataOnly: true }));
    };
    const [first, second] = [begin(), begin()];

    expect([await first('a'), await second('b')]).toEqual([false, false]);
    expect(proxy.requests.filter(({ path }) => path.includes('/configmaps'))).toHaveLength(1);
    await applyObjects([{ ...kind, metadata: { name: 'a' } }], { namespace });
    expect(await begin()('a')).toBe(true);
    proxy.inject({ path: /configmaps$/, times: 1, fault: 403 });
    expect(await begin()('a')).toBe(true);
  },
);
