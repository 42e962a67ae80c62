// Calls the activities with no workflow, so that a decision can be exactly as old as the test wants.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { rolloutActivities as activities } from '../../../src/activities/rollout.js';
import { updateLock } from '../../../src/rollout/lock.js';
import { decideStep, Observer } from '../../../src/rollout/observe/observer.js';
import { podsOf } from '../../../src/spec/step.js';
import { activityOn, failureOf, holderNamed } from '../../release/direct.js';
import { statefulSet, test } from '../../release/fixtures.js';
import { podsIn } from '../../release/pods.js';
import { applyObjects, images, until, writeFile } from '../../support/index.js';

const shell = (script: string) => ({ exec: { command: ['sh', '-c', script], timeout: '1m' } });
const note = (event: string, script = '') => shell(`echo "$HOSTNAME ${event}" >>/journal/events; ${script}`);

test('an old decision drains, stops and asks no pod, and a leader is asked three times', async ({
  kube,
  namespace,
  journal,
  release,
  expect,
}) => {
  const set = statefulSet('db', { replicas: 2 }, { volumeMounts: [{ name: 'journal', mountPath: '/journal' }] });
  set.spec.template.spec.volumes = [{ name: 'journal', hostPath: { path: journal.dir } }];
  const elect = (pod: string) => writeFile(journal.dir, 'leader', pod);
  const newEvents = () => {
    const events = readFileSync(join(journal.dir, 'events'), 'utf8').split('\n').filter(Boolean);
    writeFile(journal.dir, 'events', '');
    return events;
  };
  writeFile(journal.dir, 'events', '');
  elect('db-0');
  await applyObjects([set], { namespace });
  await until(async () => (await release.live(set)).status.readyReplicas === 2);

  const rollout = {
    leader: {
      when: shell('echo one; [ "$(cat /journal/leader)" = "$HOSTNAME" ]'),
      group: 'stdout',
      handOver: note('to $(SUCCESSOR)'),
    },
    beforePod: note('drain'),
    afterPod: note('undrain', '[ ! -e /journal/stuck-$HOSTNAME ]'),
  };
  const [activity, holder, startedAt] = [activityOn(kube), holderNamed('one'), new Date().toISOString()];
  const change = { images: { main: images.busybox2 } };
  const input = { targets: [{ namespace, statefulSet: 'db' }], change, rollout };
  const plan = await activities.planRollout(activity, { input, holder, startedAt });
  // The controller's writes can conflict with these, which a worker would then retry.
  const retried = <T>(work: () => Promise<T>) => until(async () => ({ result: await work() }));
  await retried(() => activities.lockTargets(activity, plan));
  await retried(() => activities.writeTemplate(activity, { plan, target: 0, change, startedAt }));
  const next = (): Promise<any> =>
    until(async () => {
      const step = decideStep(await Observer.readWithGates(await Observer.openAll(activity, plan)), plan);
      if (step.kind === 'close') await activities.closePartition(activity, { plan, target: 0 });
      return step.kind !== 'close' && step.kind !== 'wait' && step;
    });
  const runHook = (step: any) => activities.runPodHooks(activity, { plan, hook: step.hook, pods: podsOf(step) });
  const request = (step: any) => ({ plan, step, passedAt: 0, misses: 0 });
  const stop = async (step: any) => (await retried(() => activities.stopPod(activity, request(step)))).result;
  const handOver = async (step: any) => (await retried(() => activities.handOver(activity, request(step)))).result;

  const withRules = (step: any, rules: object) => ({
    ...request(step),
    plan: { ...plan, targets: plan.targets.map((target) => ({ ...target, rules: { ...target.rules, ...rules } })) },
  });

  // A Prometheus gate that has stopped passing since the decision.
  const unreadable = { prometheus: { service: `${namespace}/absent`, query: 'errors', atMost: 1 } };
  const drain = await next();
  const held = withRules(drain, { gates: [unreadable] }).plan;
  await activities.runPodHooks(activity, { plan: held, hook: 'beforePod', pods: podsOf(drain) });
  expect(newEvents()).toEqual([]);
  elect('db-1');
  await runHook(drain);
  expect([drain.pod, newEvents()]).toEqual(['db-1', []]);

  await runHook(await next());
  const follower = await next();
  elect('db-0');
  expect([follower.kind, follower.pod, await stop(follower)]).toEqual(['stop', 'db-0', false]);
  elect('db-1');
  // The step is still right, but the gates were not watched for stableFor just before it.
  expect(await activities.stopPod(activity, withRules(await next(), { stableFor: '1s' }))).toBe(false);
  // With no drain to read it for, a Prometheus gate is read again for the stop.
  const undrained = withRules(await next(), { gates: [unreadable], beforePod: undefined });
  const { generation } = (await release.live(set)).metadata;
  expect(await activities.stopPod(activity, undrained)).toBe(false);
  expect(await activities.stopBatch(activity, undrained)).toBe(0);
  expect((await release.live(set)).metadata.generation).toBe(generation);
  expect(await stop(await next())).toBe(true);
  await runHook(await next());
  expect(newEvents()).toEqual(['db-0 drain', 'db-0 undrain']);

  for (const rules of [{ stableFor: '1s' }, { gates: [unreadable] }]) {
    expect(await activities.handOver(activity, withRules(await next(), rules))).toEqual({ asked: false });
  }

  for (const tries of [0, 1, 2]) {
    const step = await next();
    // The second call is a retry, after a crash that lost the first one's result.
    expect([step.tries, await handOver(step), await handOver(step)]).toEqual([
      tries,
      { asked: true },
      { asked: false },
    ]);
  }
  expect(newEvents()).toEqual(Array(3).fill('db-1 to db-0'));
  expect((await release.client.status('statefulset/db')).pods).toMatchObject([
    { name: 'db-0', role: 'follower' },
    { name: 'db-1', role: 'leader', turn: 1 },
  ]);
  const { message } = await failureOf(activities.handOver(activity, request(await next())));
  expect(message).toContain('db-1 is still the leader after 3 requests');

  // A halt returns each drained pod of a batch to service, whichever fails.
  const hooks = Object.entries(await podsIn(namespace).uids()).map(([pod, uid]) => ({
    pod,
    uid,
    beforePod: 'finished',
  }));
  await updateLock(activity, kube, plan.targets[0], holder, (lock) => ({ ...lock, hooks }) as typeof lock);
  writeFile(journal.dir, 'stuck-db-0', '');
  expect((await failureOf(activities.undrainPods(activity, plan))).message).toContain('afterPod hook on db-0');
  expect(newEvents().sort()).toEqual(['db-0 undrain', 'db-1 undrain']);
});
