import { setTimeout as sleep } from 'node:timers/promises';
import { buildRelease } from '../test/compat/released-build.js';
import { exampleChart } from '../test/support/images.js';
import { deleteNamespace, helm, kubectl } from '../test/support/kubectl.js';
import { pawlOk, spawnPawl } from '../test/support/pawl.js';
import { freePort } from '../test/support/ports.js';
import { releases } from '../test/support/releases.js';
import { writeFile } from '../test/support/scratch.js';
import { launchTemporal } from '../test/support/temporal.js';
import { until } from '../test/support/until.js';
import { launchWorker } from '../test/support/worker.js';
import { newNamespace, type Row } from './measure.js';

/** By then a wait has its steady rate. The sample is a multiple of each interval between heartbeats. */
const usualTiming = { settleMs: 120_000, sampleMs: 180_000 };
/** A hook's back-off grows for over three minutes. From then on it is tried every 95 s, so this is six tries. */
const backOffTiming = { settleMs: 240_000, sampleMs: 570_000 };
const hourMs = 3_600_000;
const target = 500;

interface Wait {
  name: string;
  policy: object;
  /** What the command prints once it waits, or has ended. */
  says: string;
  /** A shell expression of the second `i`, which the pod then reports as its gate's reading. */
  reading?: string;
  /** Default: a restart of a StatefulSet that Helm installed. */
  command?: (namespace: string, policy: object) => string[];
  /** For a wait that settles later, or repeats less often. */
  timing?: typeof usualTiming;
  pauses?: boolean;
  ends?: boolean;
  cli?: string;
}

const store = exampleChart('store');
const values = { replicas: 1, catchUpSeconds: 0, readinessProbe: false };
const gates = [{ metric: { port: 'http', path: '/_status/vars', name: 'ranges_underreplicated', equals: 0 } }];
const gated = { gates, gateTimeout: '2h' };

function waits(dir: string, releasedCli: string): Wait[] {
  const stack = (stage: object, given: object) => (namespace: string, rollout: object) => {
    const release = { name: 'db', chart: store, namespace, values: { ...values, ...given }, rollout };
    const file = { name: namespace, releases: [release], stages: [{ name: 'staging', ...stage }] };
    return ['run', '-f', writeFile(dir, `${namespace}-stack.yaml`, file)];
  };
  const unready = (namespace: string, policy: object) => [
    ...['apply', 'db', store, '-n', namespace, '--set', 'replicas=1,image=lab.local/busybox:1,minReadySeconds=7200'],
    ...['--timeout', '2h', '--rollout', writeFile(dir, `${namespace}.yaml`, policy)],
  ];
  const inTwoDays = new Date(Date.now() + 48 * hourMs).toUTCString().slice(0, 3);
  const windows = [{ days: [inTwoDays], from: '02:00', to: '05:00', timeZone: 'UTC' }];
  const beforePod = { exec: { command: ['sleep', '7200'], timeout: '3h' } };
  const onStart = { exec: { command: ['false'] } };
  return [
    { name: 'a gate', policy: gated, reading: '7', says: 'reports 7' },
    { name: 'a gate, with pawl 0.1.0', policy: gated, reading: '7', says: 'reports 7', cli: releasedCli },
    { name: 'a gate whose reading changes every second', policy: gated, reading: 'i + 1', says: 'reports' },
    { name: 'a gate that flaps', policy: { ...gated, stableFor: '5m' }, reading: 'i % 2', says: 'reports' },
    { name: "a release's pod to be available", policy: { podTimeout: '2h' }, command: unready, says: 'waiting' },
    { name: 'a hook', policy: { beforePod }, says: 'beforePod hook' },
    {
      name: 'a hook that keeps failing',
      policy: { onStart, podTimeout: '2h' },
      says: 'keeps failing',
      timing: backOffTiming,
    },
    { name: 'a resume', policy: gated, reading: '7', says: 'reports 7', pauses: true },
    { name: 'an approval', policy: { approveAfter: 0 }, says: 'awaiting-approval' },
    { name: 'a window', policy: { windows }, says: 'window' },
    { name: "a stack's soak", policy: { gates }, command: stack({ soak: '2h' }, {}), says: 'stay healthy' },
    { name: "a gate of a stack's release", policy: gated, command: stack({}, { fault: 'sick' }), says: 'reports 7' },
    { name: 'three pods', policy: { gates }, says: '', ends: true },
  ];
}

/** The server's own count of billable actions in a namespace, by their type. */
async function countActions(metricsPort: number, namespace: string): Promise<Map<string, number>> {
  const text = await (await fetch(`http://127.0.0.1:${metricsPort}/metrics`)).text();
  const counts = new Map<string, number>();
  for (const [, labels, count] of text.matchAll(/^action(?:_total)?\{(.*)\} (\S+)$/gm)) {
    if (!labels!.includes(`namespace="${namespace}"`)) continue;
    const type = /action_type="(.*?)"/.exec(labels!)![1]!;
    counts.set(type, (counts.get(type) ?? 0) + Number(count));
  }
  if (counts.size === 0) throw new Error(`The server has counted no action in namespace ${namespace}.`);
  return counts;
}

const sum = (counts: Map<string, number>, type = '') =>
  [...counts].reduce((total, [each, count]) => total + (each.includes(type) ? count : 0), 0);

/** Counts what each kind of wait costs on a shared server. It times nothing, so it needs no idle machine. */
export async function* actions(dir: string): AsyncGenerator<Row> {
  const all = waits(dir, (await buildRelease(releases.find(({ version }) => version === '0.1.0')!)).cli);
  const metricsPort = await freePort();
  const args = ['--metrics-port', String(metricsPort), ...all.flatMap((_, index) => ['--namespace', `wait${index}`])];
  const server = await launchTemporal(dir, { args });
  const cleanUps: (() => Promise<unknown>)[] = [server.kill];

  async function begin(wait: Wait, TEMPORAL_NAMESPACE: string) {
    const { policy, reading, says, command, cli } = wait;
    const namespace = await newNamespace();
    cleanUps.push(() => deleteNamespace(namespace));
    const defaults = { TEMPORAL_NAMESPACE, PAWL_HEARTBEAT_TIMEOUT: undefined };
    const worker = await launchWorker({ temporalAddress: server.address, cli, env: defaults });
    cleanUps.push(worker.kill);
    if (!command) {
      const input = JSON.stringify({ ...values, replicas: wait.ends ? 3 : 1, catchUpSeconds: wait.ends ? 5 : 0 });
      await helm(['install', 'db', store, '-f', '-', '--wait'], { namespace, input });
    }
    if (reading) {
      const write = `echo "ranges_underreplicated $((${reading}))" >/tmp/next; mv /tmp/next /tmp/www/_status/vars`;
      const loop = `i=1; (while :; do ${write}; i=$((i + 1)); sleep 1; done) >/dev/null 2>&1 &`;
      await kubectl(['exec', 'db-0', '--', 'sh', '-c', loop], { namespace });
    }
    const subject = ['statefulset/db', '-n', namespace];
    const options = { env: { ...worker.env, TEMPORAL_NAMESPACE }, cli };
    const restart = () => ['roll', ...subject, '--restart', '--rollout', writeFile(dir, `${namespace}.yaml`, policy)];
    const follower = spawnPawl(command?.(namespace, policy) ?? restart(), options);
    cleanUps.push(follower.kill);
    await until(() => (!wait.ends && follower.stderr().includes(says)) || !follower.alive(), { what: wait.name });
    if (wait.pauses) await pawlOk(['pause', ...subject], options);
    return follower;
  }

  async function measure(wait: Wait, index: number): Promise<Row> {
    // Workers that all start at once would starve each other.
    await sleep(index * 3000);
    const follower = await begin(wait, `wait${index}`);
    const { settleMs, sampleMs } = wait.timing ?? usualTiming;
    const count = () => countActions(metricsPort, `wait${index}`);
    const failure = () => new Error(`${wait.name}: the command has ended:\n${follower.stderr()}`);
    if (wait.ends) {
      if ((await follower.done).code !== 0) throw failure();
      await sleep(settleMs);
      const pawl = String(sum(await count()));
      return { work: 'Temporal actions to restart three pods, each healthy after 5 s', pawl };
    }
    if (!follower.alive()) throw failure();
    const began = performance.now();
    await sleep(settleMs);
    // A busy server may answer long after it was asked.
    const [first, firstAt] = [await count(), performance.now() - began];
    await sleep(sampleMs);
    const [last, lastAt] = [await count(), performance.now() - began];
    if (!follower.alive()) throw failure();
    const inAnHour = (type?: string) =>
      Math.round(sum(first, type) + ((sum(last, type) - sum(first, type)) * (hourMs - firstAt)) / (lastAt - firstAt));
    const pawl = `${inAnHour()}, of which ${inAnHour('Heartbeat')} heartbeats`;
    const row = { work: `Temporal actions in an hour's wait for ${wait.name}`, pawl };
    return wait.cli ? row : { ...row, target: `under ${target}`, met: inAnHour() < target };
  }

  try {
    const outcomes = await Promise.allSettled(all.map(measure));
    for (const outcome of outcomes) if (outcome.status === 'fulfilled') yield outcome.value;
    const errors = outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason as unknown] : []));
    if (errors.length > 0) throw new AggregateError(errors);
  } finally {
    for (const cleanUp of cleanUps.reverse()) await cleanUp();
  }
}
