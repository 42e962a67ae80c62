// Writes the evidence of a made-up run, for the checker's own tests.
import type { Change, Evidence, Operation } from './evidence.js';

interface PodOptions {
  fault?: string;
  config?: string;
  /** Default: `healthy`. */
  until?: 'started' | 'ready' | 'healthy';
}

export type Story = ReturnType<typeof story>;

/** Begins with healthy StatefulSets on the revision `a`, and a command that is to take them to `b`. */
export function story(sets: Record<string, number> = { db: 3 }) {
  const evidence: Evidence = { changes: [], journal: [], operations: [], evicted: [], secrets: ['hush'], texts: {} };
  const live = new Map<string, any>();
  let now = 0;

  function change(type: Change['type'], object: any) {
    live.set(object.metadata.name, structuredClone(object));
    evidence.changes.push({
      type,
      object: structuredClone(object),
      at: evidence.changes.length + 1,
      seenAt: (now += 10),
    });
  }
  function edit(name: string, alter: (object: any) => unknown) {
    const object = structuredClone(live.get(name));
    alter(object);
    change('MODIFIED', object);
  }
  const note = (pod: string, event: string, detail?: string) =>
    void evidence.journal.push({ time: (now += 10), pod, uid: live.get(pod).metadata.uid, event, detail });
  const wait = (ms = 3000) => (now += ms);
  const specOf = (stamp: string, fault?: string) => ({
    containers: [{ env: [{ name: 'STAMP', value: stamp }, ...(fault ? [{ name: 'FAULT', value: fault }] : [])] }],
  });

  function start(name: string, stamp: string, { fault, config = 'first', until = 'healthy' }: PodOptions = {}) {
    const [app, ordinal] = name.split('-');
    const labels = { app, member: 'true', 'controller-revision-hash': stamp, zone: Number(ordinal) % 2 };
    change('ADDED', {
      kind: 'Pod',
      metadata: { name, uid: `${name}@${now}`, labels },
      spec: specOf(stamp, fault),
      status: {},
    });
    note(name, 'start', config);
    if (until !== 'started') edit(name, (pod) => (pod.status.conditions = [{ type: 'Ready', status: 'True' }]));
    if (until === 'healthy') note(name, 'healthy');
    wait();
  }
  function stop(name: string, detail?: string) {
    edit(name, (pod) => (pod.metadata.deletionTimestamp = 'now'));
    note(name, 'stop', detail);
    change('DELETED', live.get(name));
  }
  function evict(name: string) {
    evidence.evicted.push(live.get(name).metadata.uid);
    stop(name);
  }
  const strategy = (partition: number | 'OnDelete') =>
    partition === 'OnDelete' ? { type: partition } : { type: 'RollingUpdate', rollingUpdate: { partition } };
  const open = (app: string, to: number | 'OnDelete') => edit(app, (set) => (set.spec.updateStrategy = strategy(to)));
  function write(app: string, stamp: string, partition: number | 'OnDelete' = sets[app]!) {
    edit(app, (set) =>
      Object.assign(set.spec, { template: { metadata: {}, spec: specOf(stamp) }, updateStrategy: strategy(partition) }),
    );
    edit(app, (set) => (set.status.updateRevision = stamp));
  }
  /** Lowers the partition to the pod, which returns on the new revision. */
  function replace(name: string, options?: PodOptions, stamp = 'b') {
    const [app, ordinal] = name.split('-');
    open(app!, Number(ordinal));
    stop(name);
    start(name, stamp, options);
  }
  function roll(app = 'db', around = (name: string) => replace(name)) {
    write(app, 'b');
    for (let ordinal = sets[app]! - 1; ordinal >= 0; ordinal--) around(`${app}-${ordinal}`);
  }
  const add = (kind: string, name: string, metadata = {}, body = {}) =>
    change('ADDED', { kind, metadata: { name, uid: `${name}@${now}`, ...metadata }, ...body });
  const remove = (name: string) => change('DELETED', live.get(name));

  for (const [app, replicas] of Object.entries(sets)) {
    const spec = { replicas, template: { metadata: {}, spec: specOf('a') }, updateStrategy: strategy(0) };
    add('StatefulSet', app, {}, { spec, status: { updateRevision: 'a' } });
    for (let ordinal = 0; ordinal < replicas; ordinal++) start(`${app}-${ordinal}`, 'a');
  }
  const operation: Operation = {
    ...{ name: 'upgrade', expectedCode: 0, code: 0, attempts: 1, together: Object.keys(sets) },
    ...{ wanted: Object.fromEntries(Object.keys(sets).map((app) => [app, { stamp: 'b', config: 'first' }])) },
    ...{ from: evidence.changes.length, to: Infinity, startedAt: now, endedAt: Infinity },
    ...{ faults: [], halts: [], looks: [], lateWrites: [] },
  };
  evidence.operations.push(operation);
  return {
    ...{ evidence, operation, add, edit, remove, note, wait, start, stop, evict, open, write, replace, roll },
    now: () => now,
    intends: (intent: Partial<Operation>) => void Object.assign(operation, intent),
    fails: () => void Object.assign(operation, { code: 1, expectedCode: 1 }),
    /** What has happened so far was before the command. */
    begins: () => void (operation.from = evidence.changes.length),
  };
}
