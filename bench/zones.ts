import { join } from 'node:path';
import { openClusters } from '../src/kube/connection/connect.js';
import { type Pod, refOf } from '../src/kube/objects.js';
import { sandboxImages } from '../test/support/images.js';
import { deleteNamespace, helm } from '../test/support/kubectl.js';
import { pawlOk } from '../test/support/pawl.js';
import { writeFile } from '../test/support/scratch.js';
import { median, newNamespace, type Row, seconds, times, untilIdle } from './measure.js';

const replicas = 60;
const startSeconds = 5;
const zoneOf = (pod: string) => 'xyz'[Number(pod.slice('db-'.length)) % 3]!;
const imageOf = (round: number) => (round % 2 ? sandboxImages.busybox2 : sandboxImages.busybox1);

/** Each pod listens only after `startSeconds`. A startup probe, unlike a readiness probe, then costs nothing more. */
function writeChart(dir: string): string {
  const chart = join(dir, 'zones');
  const labels = { app: 'db' };
  const container = {
    ...{ name: 'db', image: '{{ .Values.image }}', imagePullPolicy: 'Never' },
    command: ['sh', '-c', `trap 'exit 0' TERM; sleep ${startSeconds}; httpd -f -p 8080 -h /tmp & wait`],
    startupProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1, failureThreshold: 600 },
  };
  const spec = { automountServiceAccountToken: false, enableServiceLinks: false, containers: [container] };
  const set = {
    ...{ apiVersion: 'apps/v1', kind: 'StatefulSet', metadata: { name: 'db' } },
    spec: {
      ...{ replicas, podManagementPolicy: 'Parallel', selector: { matchLabels: labels } },
      template: { metadata: { labels }, spec },
    },
  };
  writeFile(chart, 'Chart.yaml', { apiVersion: 'v2', name: 'zones', version: '1.0.0' });
  writeFile(chart, 'templates/db.yaml', JSON.stringify(set, null, 2));
  return chart;
}

/** The sandbox has one node, so this gives each pod the label that its node would have. It also notes each stop. */
async function watchPods(namespace: string) {
  const clusters = openClusters({});
  const kube = await clusters.connect({});
  const up = new Set<string>();
  const stops: { at: number; zonesDown: number }[] = [];
  const watch = await kube.watch<Pod>({ apiVersion: 'v1', kind: 'Pod', namespace }, ({ type, object: pod }) => {
    const { name, deletionTimestamp } = pod.metadata;
    const patch = { metadata: { labels: { zone: zoneOf(name) } } };
    // It fails only once the pod or the namespace is going.
    if (type === 'added') kube.patch(refOf(pod), 'merge', patch, { manager: 'zones' }).catch(() => {});
    const isReady = pod.status?.conditions?.some((each) => each.type === 'Ready' && each.status === 'True');
    if (isReady && !deletionTimestamp && type !== 'deleted') return void up.add(name);
    if (!up.delete(name)) return;
    const down = Array.from({ length: replicas }, (_, ordinal) => `db-${ordinal}`).filter((each) => !up.has(each));
    stops.push({ at: performance.now() / 1000, zonesDown: new Set(down.map(zoneOf)).size });
  });
  return { stops, close: () => (watch.close(), clusters.close()) };
}

type Apply = (args: string[]) => Promise<unknown>;

async function install(chart: string, apply: Apply) {
  const namespace = await newNamespace();
  const pods = await watchPods(namespace);
  const upgrade = async (round: number) => {
    pods.stops.length = 0;
    const start = performance.now();
    await apply(['db', chart, '-n', namespace, '--set', `image=${imageOf(round)}`]);
    return { time: (performance.now() - start) / 1000, stops: [...pods.stops] };
  };
  await upgrade(0);
  return { upgrade, remove: () => (pods.close(), deleteNamespace(namespace)) };
}

type Release = Awaited<ReturnType<typeof install>>;

/** Installs `count` releases for `work`, and deletes them afterwards, since every pod on the node slows the kubelet. */
async function withReleases<T>(count: number, chart: string, apply: Apply, work: (all: Release[]) => Promise<T>) {
  const all = await Promise.all(Array.from({ length: count }, () => install(chart, apply)));
  try {
    await untilIdle();
    return await work(all);
  } finally {
    await Promise.all(all.map(({ remove }) => remove()));
  }
}

/**
 * Upgrades 60 running pods in three zones. Helm's rounds mostly wait, so they run side by side. That may delay some of its
 * pods, so Helm is charged only its median time for each pod.
 */
export async function* zones(dir: string, rounds: number): AsyncGenerator<Row> {
  const chart = writeChart(dir);
  const policy = writeFile(dir, 'zones.yaml', { maxUnavailable: '100%', zoneLabel: 'zone' });
  const withPawl: Apply = (args) => pawlOk(['apply', ...args, '--rollout', policy]);
  const withHelm: Apply = (args) => helm(['upgrade', '--install', ...args, '--wait', '--timeout', '30m']);
  const pawl = await withReleases(1, chart, withPawl, async ([release]) => {
    const results = [];
    for (let round = 1; round <= rounds; round++) results.push(await release!.upgrade(round));
    return results;
  });
  const helms = await withReleases(rounds, chart, withHelm, (all) => Promise.all(all.map(({ upgrade }) => upgrade(1))));

  const time = median(pawl.map((round) => round.time));
  const measured = median(helms.map((round) => round.time));
  const gaps = helms.flatMap(({ stops }) => stops.slice(1).map(({ at }, index) => at - stops[index]!.at));
  const charged = Math.min(measured, median(gaps) * replicas);
  const restarts = [...new Set([...pawl, ...helms].map(({ stops }) => stops.length))].join(' or ');
  const zonesDown = Math.max(...pawl.flatMap(({ stops }) => stops.map((stop) => stop.zonesDown)));
  yield {
    work: `Roll ${replicas} running pods in three zones, each healthy after ${startSeconds} s`,
    pawl: `${seconds(time)}: ${restarts} restarts, ${zonesDown} zone down at most`,
    peers: `helm ${seconds(charged)} (${times(charged / time)}); ${seconds(measured)} by the clock`,
    ...{ target: 'helm 8×', met: charged / time >= 8 && zonesDown === 1 && restarts === String(replicas) },
  };
}
