// What the subjects' scripts are written with.
import type { Env } from '../support/environment.js';
import { sandboxImages as images } from '../support/images.js';
import { writeChart } from '../support/scratch.js';
import { until } from '../support/until.js';
import { headOf, healthOf, isReady } from './checks/world.js';
import { type Cluster, pathOf } from './cluster.js';
import type { Intent } from './evidence.js';
import type { Scene } from './faults/scene.js';
import type { Journal } from './journal.js';
import { endpoint, type Member, memberSet, podSpec } from './member.js';

/** Who does the work. All but the first are there to be caught. */
export type Tool = 'pawl' | 'released' | 'ungated' | 'helm';

/** Where a run takes place. */
export interface Place {
  /** The folder that the pods share. */
  dir: string;
  namespace: string;
  cluster: Cluster;
  journal: Journal;
  evicted: string[];
  /** A whole number below `limit`, from the run's seed. */
  random(limit: number): number;
  /** Writes a new file, and gives its path. */
  file(content: object): string;
  leader(): string;
}

export interface Command extends Intent {
  args: string[] | (() => string[]);
  /** Its name for `status` and the controls. */
  subject: string;
  env?: Env;
  /** The StatefulSets that it rolls through to the end, whose pods may be disturbed. */
  rolls?: string[];
  scalable?: boolean;
  /** It meets no faults, because what it tests is counted or timed. */
  calm?: boolean;
  timeoutMs?: number;
  /** It runs on the other machine. */
  elsewhere?: boolean;
  /** The other machine looks in mid-rollout. */
  observed?: boolean;
  /** The release's state afterwards, if the other machine is to be asked. */
  leaves?: 'succeeded' | 'failed';
  /** Its plan is read first. */
  planned?: boolean;
  /** 0.1.0 can do this and all before it without a fault, so a run may upgrade pawl in the middle of it. */
  releasedCan?: boolean;
  /** Set by the run: 0.1.0 starts it, and with `upgrades` today's worker takes over. */
  onRelease?: 'wholly' | 'upgrades';
  /** The exit code of an attempt that finds that the one before has finished the work. */
  codeIfDone?: number;
  before?(): Promise<unknown>;
  during?(scene: Scene): Promise<unknown>;
}

export interface Stage extends Place {
  tool: Tool;
  /** The context's own namespace, which is also the second region. */
  otherNamespace: string;
  passwords: [string, string];
  /** The fault of a revision that turns Ready and never healthy. */
  badRevision: 'sick' | 'mute';
  defer(cleanUp: () => unknown): void;
}

export interface Subject {
  /** Its policy has keys that 0.1.0 does not know. */
  isNew?: boolean;
  script(stage: Stage): Command[];
}

export interface Revision {
  stamp: string;
  release?: string;
  config?: string;
  password?: string;
  /** Default: one, with the release's name. */
  sets?: Partial<Member>[];
  /** What all its StatefulSets have. */
  pods?: Partial<Member>;
  more?: object[];
}

export const metricGate = { metric: { ...endpoint('metrics'), name: 'behind', equals: 0 } };
export const clusterGate = { http: endpoint('cluster') };
/** For a revision that will never pass. */
export const impatient = { gateTimeout: '6s' };

export const object = (apiVersion: string, kind: string, name: string, body: object, metadata = {}) => ({
  ...{ apiVersion, kind, metadata: { name, ...metadata } },
  ...body,
});

const busybox = (command: string[], more = {}) => [
  { name: 'db', image: images.busybox1, imagePullPolicy: 'Never', command, ...more },
];

export function job(name: string, command: string, hook?: string, spec = {}) {
  const template = { spec: { ...podSpec, restartPolicy: 'Never', containers: busybox([command]) } };
  const annotations = hook && {
    'helm.sh/hook': hook,
    'helm.sh/hook-delete-policy': 'before-hook-creation,hook-succeeded',
  };
  return object('batch/v1', 'Job', name, { spec: { backoffLimit: 0, template, ...spec } }, { annotations });
}

export function deployment(name: string, stamp: string) {
  const labels = { app: name };
  const containers = busybox(['sleep', '9999999'], { env: [{ name: 'STAMP', value: stamp }] });
  const template = { metadata: { labels }, spec: { ...podSpec, terminationGracePeriodSeconds: 1, containers } };
  return object('apps/v1', 'Deployment', name, { spec: { replicas: 1, selector: { matchLabels: labels }, template } });
}

export function writing(stage: Stage) {
  const { dir, namespace, cluster, journal, tool, file } = stage;
  const chart = writeChart(dir, {
    'templates/all.yaml': '{{- range .Values.objects }}\n---\n{{ toJson . }}\n{{- end }}\n',
  });

  /** The chart's objects, and what the checker is to find once they are applied. */
  function render({ stamp, release = 'db', config = 'first', password = stage.passwords[0], ...revision }: Revision) {
    const members = (revision.sets ?? [{}]).map((set) => ({
      name: release,
      namespace,
      release,
      stamp,
      ...revision.pods,
      ...set,
    }));
    const from = [{ podSelector: { matchLabels: { app: stamp } } }];
    const all: any[] = [
      object('v1', 'ConfigMap', `${release}-config`, { data: { value: config } }),
      object('v1', 'ConfigMap', `${release}-only-${stamp}`, { data: { mode: '0644', on: 'no' } }),
      object('v1', 'Secret', release, { stringData: { password } }),
      object('networking.k8s.io/v1', 'NetworkPolicy', release, { spec: { podSelector: {}, ingress: [{ from }] } }),
      ...members.map((member) => memberSet(dir, member)),
      ...(revision.more ?? []),
    ];
    const labelled = (metadata: object) => ({ ...metadata, namespace: undefined, labels: { chart: release } });
    const objects = JSON.parse(JSON.stringify(all.map((each) => ({ ...each, metadata: labelled(each.metadata) }))));
    const kept = (objects as any[]).filter(({ kind }) => kind !== 'Job');
    return {
      objects: objects as any[],
      manifests: kept.map((each) => ({ ...each, metadata: { ...each.metadata, namespace } })),
      wanted: Object.fromEntries(members.map((member) => [member.name, { stamp: member.stamp, config }])),
      together: members.map(({ name }) => name),
    };
  }

  const policyFlags = (policy: object = {}) => [
    '--rollout',
    file({ gates: tool === 'ungated' ? [] : [metricGate], ...policy }),
  ];

  /** With `null` for the policy it gives none. */
  function apply(name: string, revision: Revision, policy: object | null = {}, flags: string[] = []): Command {
    const { objects, ...intent } = render(revision);
    const release = revision.release ?? 'db';
    const common = [release, chart, '-f', file({ objects }), '-n', namespace, ...flags];
    const args =
      tool === 'helm'
        ? ['upgrade', '--install', '--wait', ...common]
        : ['apply', ...common, ...(policy ? policyFlags(policy) : [])];
    return { name, args, subject: release, expectedCode: 0, inherits: !policy, ...intent };
  }

  /** A command that rolls every pod, and may meet every fault. */
  const upgrade = (...given: Parameters<typeof apply>): Command => {
    const command = apply(...given);
    return { ...command, rolls: command.together, leaves: 'succeeded' };
  };
  const failing = (...given: Parameters<typeof apply>): Command => ({
    ...apply(...given),
    expectedCode: 1,
    leaves: 'failed',
  });

  /** It names the revision, so that it means the same when it is run again. */
  function rollback(to: Revision, policy?: object): Command {
    let revision: string | undefined;
    // A crash may come before the one before it is marked as superseded.
    const deployed = () => cluster.objects('Secret').findLast((secret) => headOf(secret)?.state === 'deployed');
    const args = () => {
      revision ??= deployed().metadata.name.split('.v').at(-1);
      return ['rollback', 'db', revision!, '-n', namespace, ...policyFlags(policy)];
    };
    return { ...apply('rollback', to), args, leaves: 'succeeded' };
  }

  const stampPatch = (stamp: string, fault = '') => {
    const env = Object.entries({ STAMP: stamp, FAULT: fault }).map(([name, value]) => ({ name, value }));
    return { spec: { template: { spec: { containers: [{ name: 'db', env }] } } } };
  };

  function roll(name: string, statefulSet: string, stamp: string, policy: object | null = {}, fault = ''): Command {
    const subject = `statefulset/${statefulSet}`;
    const args = ['roll', subject, '-n', namespace, '--patch', file(stampPatch(stamp, fault))];
    return {
      ...{ name, subject, expectedCode: fault ? 1 : 0, wanted: { [statefulSet]: { stamp } }, inherits: !policy },
      ...{ args: [...args, ...(policy ? policyFlags(policy) : [])], rolls: fault ? undefined : [statefulSet] },
    };
  }

  const find = (kind: string, name: string) => cluster.objects(kind).find(({ metadata }) => metadata.name === name);
  const isServing = (pod: any) => pod && isReady(pod) && healthOf(journal.notes(), pod);

  /** Makes StatefulSets without pawl. */
  async function create(...members: Member[]) {
    for (const member of members) await cluster.create(memberSet(dir, member));
    const names = members.flatMap(({ name, replicas = 3 }) =>
      Array.from({ length: replicas }, (_, at) => `${name}-${at}`),
    );
    await until(() => names.every((name) => isServing(find('Pod', name))));
  }

  /** Deletes an object behind pawl's back. */
  async function remove(kind: string, name: string, options = {}) {
    const doomed = find(kind, name);
    const { uid } = doomed.metadata;
    stage.evicted.push(uid);
    await cluster.call('DELETE', pathOf(doomed), { preconditions: { uid }, ...options });
    await until(() => cluster.changes().some(({ type, object }) => type === 'DELETED' && object.metadata.uid === uid));
  }

  /** Evicts a pod, and waits until its replacement has shown what it is. */
  async function evict(name: string) {
    await remove('Pod', name);
    await until(() => isServing(find('Pod', name)) || find('Pod', name).status.containerStatuses[0].restartCount > 0);
  }

  return { chart, render, apply, upgrade, failing, rollback, roll, stampPatch, create, remove, evict };
}
