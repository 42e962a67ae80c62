import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startFaultProxy } from '../../support/fault-proxy.js';
import { applyObjects, chart, getObject, images, pawl, test, until, writeFile } from '../../support/index.js';
import { startStandInKubelet, unscheduledStatefulSet } from '../../support/stand-in-kubelet.js';
import { caughtUp, journaledStore, newImage, untilSaid } from '../../support/store.js';

const shell = (script: string) => ({ exec: { command: ['sh', '-c', script], timeout: '1m' } });
const linesOf = (file: string) => (existsSync(file) ? readFileSync(file, 'utf8').split('\n').filter(Boolean) : []);

test.concurrent(
  'follows a leader that moves after the decision, and hands over once through a kill of the worker',
  async ({ namespace, scratch, journal, startWorker, defer, expect }) => {
    const values = { catchUpSeconds: 0 };
    const [proxy, store] = await Promise.all([
      startFaultProxy(),
      journaledStore({ namespace, scratch, journal }, { values }),
    ]);
    defer(proxy.close);
    const elect = (pod: string) => writeFileSync(join(journal.dir, 'leader'), pod);
    const requests = () => linesOf(join(journal.dir, 'requests'));
    const leader = {
      when: shell('[ "$(cat /journal/leader)" = "$HOSTNAME" ]'),
      handOver: shell('echo "$HOSTNAME to $(SUCCESSOR)" >>/journal/requests; sleep 2'),
    };
    elect('db-2');
    const chartValues = { ...values, journalDir: journal.dir, podManagementPolicy: 'Parallel', image: images.busybox2 };
    const files = ['-f', store.file(chartValues), '--rollout', store.file({ leader })];
    const [worker, plan] = await Promise.all([
      startWorker({ kubeconfig: proxy.kubeconfig }),
      pawl(['plan', 'db', chart('store'), '-n', namespace, '--adopt', ...files]),
    ]);
    expect(plan.stdout, plan.stderr).toContain('this order needs OnDelete');
    expect(plan.stdout).toMatch(
      /1\. db-1 \(follower\)\s+2\. db-0 \(follower\)\s+3\. db-2 \(leader\), after it has handed/,
    );

    // db-1 is chosen, and is the leader by the time that it would be deleted.
    proxy.inject({ write: true, when: ({ body }) => body.includes('OnDelete'), times: 1, after: () => elect('db-1') });
    const rollout = store.spawn(newImage, { leader }, { ...worker.env, KUBECONFIG: proxy.kubeconfig });
    await until(() => journal.stops().length > 0 || !rollout.alive());
    await until(() => journal.stops().length > 1 || !rollout.alive());
    await until(() => requests().length > 0 || !rollout.alive(), { everyMs: 50 });
    await worker.restart();
    await untilSaid(rollout, 'leadership to move from db-1');
    expect(journal.stops()).toEqual(['db-2', 'db-0']);
    elect('db-0');

    const { code, stderr } = await rollout.done;
    expect(code, stderr).toBe(0);
    expect([journal.stops(), journal.unsafeStops()]).toEqual([['db-2', 'db-0', 'db-1'], []]);
    expect(requests()).toEqual(['db-1 to db-0']);
  },
);

test.concurrent(
  'a batch that is cut short restarts each pod once, with each hook once, in the zone of its node',
  async ({ namespace, scratch, journal, startWorker, defer, expect }) => {
    const values = { replicas: 4, catchUpSeconds: 0 };
    const [proxy, store] = await Promise.all([
      startFaultProxy(),
      journaledStore({ namespace, scratch, journal }, { values }),
    ]);
    defer(proxy.close);
    const policy = {
      ...{ gates: [caughtUp], maxUnavailable: '100%', zoneLabel: 'kubernetes.io/hostname' },
      beforePod: shell('echo "before $HOSTNAME" >>/journal/hooks'),
      afterPod: shell('echo "after $HOSTNAME" >>/journal/hooks'),
    };
    const [worker, refused, check] = await Promise.all([
      startWorker({ kubeconfig: proxy.kubeconfig }),
      store.roll(newImage, { zoneLabel: 'example.com/rack' }),
      pawl(['check', 'statefulset/db', '-n', namespace, '-o', 'json', '--rollout', store.file(policy)]),
    ]);
    expect([refused.code, refused.stderr]).toEqual([2, expect.stringContaining('has the label example.com/rack')]);
    expect(check.json().pods.map(({ turn, zone }: any) => zone && turn)).toEqual([2, 2, 2, 1]);

    proxy.inject({ method: 'DELETE', path: '/pods/db-1', times: 1, fault: 500 });
    const outcome = await store.roll([...newImage, '-o', 'json'], policy, {
      ...worker.env,
      KUBECONFIG: proxy.kubeconfig,
    });

    expect(outcome.json(), outcome.stderr).toMatchObject({ state: 'succeeded', result: { replaced: 4 } });
    const [first, second, third, last] = journal.stops();
    expect([first, [second, third].sort(), last]).toEqual(['db-3', ['db-0', 'db-2'], 'db-1']);
    expect(journal.unsafeStops().filter((stop) => /^db-[13] /.test(stop))).toEqual([]);
    const once = ['after', 'before'].flatMap((hook) => [0, 1, 2, 3].map((ordinal) => `${hook} db-${ordinal}`));
    expect(linesOf(join(journal.dir, 'hooks')).sort()).toEqual(once);
    expect(Object.values(journal.starts())).toEqual([1, 1, 1, 1]);
  },
);

test.concurrent(
  'a zone stops together, within its budget, and never beside another',
  async ({ namespace, scratch, defer, expect }) => {
    const zoneOf = (pod: string) => 'xyz'[Number(pod.slice(3)) % 3];
    // One pod, the rest of zone z, all of y, and as much of x as its budget allows. The budget covers only x, so its
    // status cannot lag behind an earlier batch. A batch's pods stay down until the whole batch has stopped.
    const stopsAfterTurn = [1, 6, 12, 16];
    const untilStarted = () => {
      const due = stopsAfterTurn.find((stops) => stops >= kubelet.outages.length) ?? 0;
      const isDue = () => kubelet.outages.length === 0 || kubelet.outages.length >= due;
      return until(isDue, { everyMs: 50 }).catch(() => undefined);
    };
    const kubelet: Awaited<ReturnType<typeof startStandInKubelet>> = await startStandInKubelet(namespace, undefined, {
      untilStarted,
      zoneOf,
    });
    defer(kubelet.close);
    const spec = { minAvailable: 2, selector: { matchLabels: { zone: 'x' } } };
    const budget = { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { name: 'db' }, spec };
    await applyObjects([unscheduledStatefulSet('db', 18), budget], { namespace });
    await until(async () => (await getObject('statefulset/db', { namespace })).status.readyReplicas === 18);
    await until(async () => (await getObject('pdb/db', { namespace })).status.disruptionsAllowed === 4);
    kubelet.made.length = 0;

    const policy = writeFile(scratch, 'policy.yaml', { maxUnavailable: '100%', zoneLabel: 'zone' });
    const outcome = await pawl(['roll', 'statefulset/db', '-n', namespace, '--image', 'db=db:2', '--rollout', policy]);

    expect(outcome.code, outcome.stderr).toBe(0);
    expect([kubelet.made.length, new Set(kubelet.made).size]).toEqual([18, 18]);
    expect(kubelet.outages.filter((down) => new Set(down.map(zoneOf)).size > 1)).toEqual([]);
    const podsDown = kubelet.outages.map((down) => down.length);
    expect(podsDown.slice(0, 17)).toEqual([1, ...[1, 2, 3, 4, 5], ...[1, 2, 3, 4, 5, 6], ...[1, 2, 3, 4], 1]);
    expect((await getObject('statefulset/db', { namespace })).spec.updateStrategy.type).toBe('RollingUpdate');
  },
);
