// Policies that change the order of a rollout, or add steps to it.
import { setTimeout as sleep } from 'node:timers/promises';
import { writeFile } from '../../support/scratch.js';
import { isMember, ordinalOf } from '../checks/world.js';
import { pathOf } from '../cluster.js';
import { fallBehind } from '../faults/pods.js';
import { atNote, type Scene } from '../faults/scene.js';
import { endpoint, programPath } from '../member.js';
import { clusterGate, type Command, impatient, metricGate, object, type Subject, writing } from '../script.js';

/** One application in two contexts and namespaces, whose gate fails everywhere while any pod is down. */
export const regions: Subject = {
  script(stage) {
    const { namespace, otherNamespace, file } = stage;
    const { create, stampPatch } = writing(stage);
    const places = { east: namespace, west: otherNamespace };
    const together = Object.keys(places);
    const members = together.flatMap((name) => [`${name}-0`, `${name}-1`]);
    const targets = Object.entries(places).map(([name, where]) => ({
      context: name,
      namespace: where,
      statefulSet: name,
    }));
    const sets = targets.map((target) => ({
      name: target.statefulSet,
      namespace: target.namespace,
      stamp: 'a',
      replicas: 2,
      members,
    }));
    const run = (name: string, stamp: string, fault = ''): Command => {
      const rollout = { gates: [clusterGate] };
      return {
        ...{ name, subject: `rollout/${namespace}`, together, expectedCode: fault ? 1 : 0 },
        ...{ wanted: { east: { stamp }, west: { stamp } }, rolls: fault ? undefined : together },
        args: ['run', '-f', file({ name: namespace, targets, change: { patch: stampPatch(stamp, fault) }, rollout })],
      };
    };
    return [
      { ...run('roll', 'b'), before: () => create(...sets), releasedCan: true },
      run('crash in the second region', 'c', 'crash-west'),
      { ...run('fix', 'd'), scalable: true },
    ];
  },
};

export const hooks: Subject = {
  script(stage) {
    const { apply, upgrade, failing } = writing(stage);
    const draining = (args: string[] = [], timeout?: string) => ({
      beforePod: { exec: { command: [programPath, 'drain', ...args], timeout } },
      afterPod: { exec: { command: [programPath, 'undrain'] } },
    });
    const commands: Command[] = [
      apply('install', { stamp: 'a' }, draining()),
      { ...upgrade('upgrade', { stamp: 'b' }, draining()), releasedCan: true },
      { ...upgrade('second upgrade', { stamp: 'c' }, draining()), scalable: true },
      { ...failing('slow drain', { stamp: 'd' }, { ...draining(['12'], '6s'), podTimeout: '20s' }), calm: true },
      { ...failing('failed drain', { stamp: 'd' }, draining(['0.3', '1'])), calm: true },
      failing('failed drain, under faults', { stamp: 'd' }, draining(['0.3', '1'])),
      upgrade('fix', { stamp: 'd' }, draining()),
    ];
    return commands.map((command) => ({ ...command, drains: true }));
  },
};

export const leader: Subject = {
  isNew: true,
  script(stage) {
    const { apply, upgrade, roll } = writing(stage);
    const policy = {
      leader: { when: { http: endpoint('role') }, handOver: { http: endpoint('step-down?$(SUCCESSOR)') } },
    };
    writeFile(stage.dir, 'leader', `db-${stage.random(3)}\n`);
    return [
      apply('install', { stamp: 'a' }, policy),
      { ...upgrade('upgrade', { stamp: 'b' }, policy), leads: true, planned: true },
      { ...upgrade('second upgrade', { stamp: 'c' }, policy), leads: true, scalable: true },
      { ...roll('roll with no policy', 'db', 'd', null), leads: true },
    ];
  },
};

/** Even pods are in one zone and odd ones in another. The sandbox has one node, so the run labels the pods. */
export const zones: Subject = {
  isNew: true,
  script(stage) {
    const { cluster } = stage;
    const { apply, upgrade } = writing(stage);
    cluster.onChange(({ type, object: pod }) => {
      if (type !== 'ADDED' || !isMember(pod)) return;
      const labels = { zone: ordinalOf(pod) % 2 ? 'odd' : 'even' };
      cluster.call('PATCH', pathOf(pod), { metadata: { labels } }).catch(() => undefined);
    });
    const policy = { zoneLabel: 'zone', maxUnavailable: 2 };
    const pods = { replicas: 5 };
    return [
      apply('install', { stamp: 'a', pods }),
      { ...upgrade('upgrade', { stamp: 'b', pods }, policy), batch: 2, planned: true },
      { ...upgrade('second upgrade', { stamp: 'c', pods }, policy), batch: 2, scalable: true },
    ];
  },
};

/** Gates that are slow, hang or mislead, and policies that must be refused. */
export const gates: Subject = {
  script(stage) {
    const { apply, upgrade, failing } = writing(stage);
    const at = (stamp: string) => ({ stamp, pods: { replicas: 2 } });
    const commented = { http: { ...endpoint('health'), expect: 'body != "" // whatever the status' } };
    const slow = { http: { ...endpoint('slow'), timeout: '30s' } };
    const hanging = { exec: { command: [programPath, 'hang'], timeout: '1s' } };
    const runaway = {
      exec: {
        command: ['echo', `${'word '.repeat(14)}!`],
        timeout: '1s',
        expect: 'stdout.matches("^(\\\\w+\\\\s?)+$")',
      },
    };
    // A second reading of the slow gate is the last before a stop. Tools differ in how many readings come before those.
    const lagBehindSlowGate = async (scene: Scene) => {
      const reading = () => atNote(scene, ({ pod, event }) => pod === 'db-0' && event === 'slow');
      for (let turn = 0; turn < 2; turn++) {
        const second = (await reading()) && (await reading());
        if (!second) break;
        await sleep(1000);
        await fallBehind(scene, second, 9000);
        scene.operation.faults.push('pod fell behind');
      }
      if (!scene.operation.faults.includes('pod fell behind')) throw new Error('No pod fell behind the slow gate.');
    };
    const budget = object('policy/v1', 'PodDisruptionBudget', 'single', {
      spec: { minAvailable: 1, selector: { matchLabels: { app: 'single' } } },
    });
    const single = (stamp: string) => ({ stamp, release: 'single', pods: { replicas: 1 }, more: [budget] });
    // 0.1.0 never ends some of these.
    const timeoutMs = stage.tool === 'released' ? 90_000 : undefined;
    const refused = { idle: 'refused', calm: true, timeoutMs, manifests: undefined } as const;
    return [
      apply('install', at('a')),
      upgrade('upgrade', at('b'), { gates: [commented] }),
      { ...apply('a slow gate', at('c'), { gates: [metricGate, slow] }), calm: true, during: lagBehindSlowGate },
      failing('a gate that hangs', at('d'), { gates: [hanging], ...impatient }),
      { ...upgrade('fix', at('d')), scalable: true },
      failing(
        'a comment in expect',
        { stamp: 'e', pods: { replicas: 2, fault: 'sick' } },
        { gates: [commented], ...impatient },
      ),
      { ...apply('gates for no StatefulSet', { stamp: 'a', release: 'plain', sets: [] }), expectedCode: 2, ...refused },
      { ...apply('install with a budget', single('a')), manifests: undefined },
      { ...apply('a budget that allows nothing', single('b')), expectedCode: 1, ...refused },
      {
        ...failing('a runaway expression', at('f'), { gates: [runaway], gateTimeout: '2s' }),
        calm: true,
        timeoutMs: 90_000,
      },
    ];
  },
};

/** Two StatefulSets with approvals, which a colleague has installed and keeps an eye on. */
export const team: Subject = {
  script(stage) {
    const { namespace } = stage;
    const { apply, upgrade, roll } = writing(stage);
    const at = (stamp: string, replicas = 2, first = stamp) => ({
      stamp,
      sets: [
        { replicas: 1, stamp: first },
        { name: 'logs', replicas },
      ],
    });
    const install = apply('install with HELM_NAMESPACE', at('a'));
    const args = (install.args as string[]).filter((word) => !['-n', namespace].includes(word));
    const canary = (pods: number) => ({ statefulSets: { logs: { approveAfter: pods } } });
    return [
      // 0.1.0 looks in the wrong namespace, so the next command installs again.
      { ...install, args, env: { HELM_NAMESPACE: namespace }, elsewhere: true, calm: true },
      { ...apply('install', at('a')), elsewhere: true, calm: true },
      { ...upgrade('upgrade', at('b')), calm: true, observed: true },
      { ...upgrade('a canary in the second', at('c'), canary(1)), approveAfter: { statefulSet: 'logs', pods: 1 } },
      {
        ...upgrade('more replicas, after approval', at('d', 3, 'c'), canary(0)),
        ...{ approveAfter: { statefulSet: 'logs', pods: 0 }, planned: true, rolls: ['logs'] },
      },
      {
        ...{ name: 'rollback to a typo', subject: 'db', args: ['rollback', 'db', '99', '-n', namespace] },
        ...{ expectedCode: 2, wanted: {}, idle: 'refused', leaves: 'succeeded', calm: true, elsewhere: true },
      },
      roll('roll with no policy', 'logs', 'e', null),
      { ...roll('halted roll', 'logs', 'f', impatient, 'sick'), leaves: 'failed' },
    ];
  },
};
