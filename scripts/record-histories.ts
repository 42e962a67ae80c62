// Records this version's workflow histories for test/workflows/replay.workflow.test.ts. See docs/upgrading.md.
import { rmSync } from 'node:fs';
import { hostname, tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { sandboxImages as images } from '../test/support/images.js';
import { applyObjects, createNamespace, deleteNamespace, getObject, kubectl } from '../test/support/kubectl.js';
import { projectRoot } from '../test/support/paths.js';
import { pawl } from '../test/support/pawl.js';
import { output } from '../test/support/process.js';
import { releases } from '../test/support/releases.js';
import { type Files, writeChart, writeFile, writeFiles } from '../test/support/scratch.js';
import { setStage } from '../test/support/stage.js';
import { connectTemporal } from '../test/support/temporal.js';
import { until } from '../test/support/until.js';
import { launchWorker } from '../test/support/worker.js';
import { historiesDir, version } from '../test/workflows/histories.js';

if (releases.some((release) => release.version === version)) {
  console.error(
    `${version} is listed in releases.json, so its histories are final. Raise the version in package.json.`,
  );
  process.exit(2);
}

const { services, cleanUp } = await setStage({ worker: false });
const temporal = await connectTemporal(services.temporalAddress);
const namespace = await createNamespace();
const cluster = (await getObject('namespace/kube-system')).metadata.uid;
const files: Files = {};
let fileCount = 0;
const file = (content: object) => writeFile(services.dir, `input-${fileCount++}.json`, content);

function workload(kind: string, name: string, container: string, image: string, replicas = 2) {
  const labels = { app: name };
  const containers = [{ name: container, image, command: ['sleep', '9999'] }];
  const template = { metadata: { labels }, spec: { terminationGracePeriodSeconds: 0, containers } };
  const spec = { replicas, selector: { matchLabels: labels }, template };
  return { apiVersion: 'apps/v1', kind, metadata: { name }, spec };
}

function chartWith(name: string, image: string): string {
  const settings = (suffix: string, annotations = {}) => ({
    ...{ apiVersion: 'v1', kind: 'ConfigMap' },
    metadata: { name: `${name}-${suffix}`, annotations },
  });
  return writeChart(services.dir, {
    'templates/set.yaml': workload('StatefulSet', name, 'db', image),
    'templates/web.yaml': workload('Deployment', `${name}-web`, 'web', image, 0),
    'templates/pruned.yaml': settings(image.at(-1)!),
    'templates/hook.yaml': settings('hook', {
      'helm.sh/hook': 'pre-upgrade,post-upgrade,pre-rollback,pre-delete,test',
    }),
  });
}

async function run(expectedCode: number, ...args: string[]): Promise<void> {
  const { code, stderr } = await pawl([...args, '-n', namespace]);
  if (code !== expectedCode) throw new Error(`pawl ${args.join(' ')} ended with ${code}:\n${stderr}`);
}

/** Keeps the latest run's history, and the part of it that a worker would have found halfway. */
async function keep(name: string, workflowId: string, { halfway = true } = {}): Promise<void> {
  const text = await output('temporal', ['workflow', 'show', '--workflow-id', workflowId, '--output', 'json']);
  const { events } = JSON.parse(text, (key, value) => (key === 'stackTrace' ? undefined : anonymous(key, value)));
  const pack = (some: unknown[]) => gzipSync(JSON.stringify({ events: some }, null, 1), { level: 9 });
  // A local activity's marker has a `data` too, which is a list of payloads.
  const isPayload = (key: string, value: unknown) => key === 'data' && typeof value === 'string';
  const decoded = JSON.stringify(events, (key, value) => (isPayload(key, value) ? atob(value) : value));
  const local = [projectRoot, services.dir, `${tmpdir()}/`, `@${hostname()}`].find((word) => decoded.includes(word));
  if (local) throw new Error(`The history of ${name} holds ${local}.`);
  files[`${name}.json.gz`] = pack(events);

  // A history only grows, so its start is what it was at that time. This one ends as a step is set off.
  const waits = events.flatMap(({ eventType }: { eventType: string }, index: number) =>
    /ACTIVITY_TASK_SCHEDULED|CHILD_WORKFLOW_EXECUTION_INITIATED/.test(eventType) ? [index + 1] : [],
  );
  if (halfway) files[`${name}.mid-flight.json.gz`] = pack(events.slice(0, waits[Math.floor(waits.length / 2)]));
  console.log(`${name}: ${events.length} events`);
}

/** A worker's identity holds its machine's name, and so does the name of its own task queue. */
function anonymous(key: string, value: { kind?: string } | null): unknown {
  if (key === 'identity') return 'worker';
  return value?.kind === 'TASK_QUEUE_KIND_STICKY' ? { ...value, name: 'sticky' } : value;
}

async function control(workflowId: string, state: string, ...updates: string[]): Promise<void> {
  const handle = temporal.workflow.getHandle(workflowId);
  await until(async () => (await handle.query<{ state: string }>('status')).state === state);
  for (const update of updates) await handle.executeUpdate(update);
}

const releaseId = (name: string) => `release/${cluster}/${namespace}/${name}`;
const passes = { exec: { command: ['true'] } };

async function lifeOfARelease(): Promise<void> {
  const id = releaseId('orders');
  await run(0, 'apply', 'orders', chartWith('orders', images.busybox1));
  await keep('applyRelease.install', id, { halfway: false });

  const policy = file({ gates: [passes], beforePod: passes, afterPod: passes, approveAfter: 1 });
  await Promise.all([
    run(0, 'apply', 'orders', chartWith('orders', images.busybox2), '--rollout', policy),
    control(id, 'awaiting-approval', 'pause', 'resume').then(() => control(id, 'awaiting-approval', 'approve')),
  ]);
  await keep('applyRelease.upgrade', id);
  await keep('rollStatefulSets.approved', `${id}/rollout`);

  await run(0, 'rollback', 'orders', '--rollout', file({ gates: [] }));
  await keep('rollbackRelease', id);

  await run(0, 'test', 'orders');
  await keep('testRelease', id);

  await kubectl(['set', 'image', 'deployment/orders-web', `web=${images.busybox3}`], { namespace });
  const workflowId = `repair/${cluster}/${namespace}/orders`;
  const args = [{ namespace, release: 'orders' }];
  await temporal.workflow.execute('repairRelease', { workflowId, taskQueue: services.taskQueue, args });
  await keep('repairRelease', workflowId);

  await run(0, 'delete', 'orders');
  await keep('deleteRelease', id);
}

async function failures(): Promise<void> {
  await run(1, 'install', 'queue', chartWith('queue', 'Not/An-Image:4'), '--atomic', '--timeout', '30s');
  await keep('applyRelease.removed', releaseId('queue'));

  await run(0, 'apply', 'cache', chartWith('cache', images.busybox1));
  const back = file({ onFailure: 'rollback', podTimeout: '30s' });
  const absent = 'Not/An-Image:4';
  await run(1, 'apply', 'cache', chartWith('cache', absent), '--rollout', back);
  await keep('applyRelease.rolled-back', releaseId('cache'));

  const id = `statefulset/${cluster}/${namespace}/cache`;
  await run(1, 'roll', 'statefulset/cache', '--image', `db=${absent}`, '--rollout', back);
  await keep('rollStatefulSets.rolled-back', id);
  await Promise.all([
    run(1, 'roll', 'statefulset/cache', '--restart', '--rollout', file({ approveAfter: 0 })),
    control(id, 'awaiting-approval', 'abort'),
  ]);
  await keep('rollStatefulSets.aborted', id, { halfway: false });
}

async function stackInStages(): Promise<void> {
  const production = await createNamespace();
  const stages = [
    { name: 'staging', soak: '1s' },
    { name: 'production', namespace: production, requireApproval: true },
  ];
  const releases = [
    { name: 'inbox', chart: chartWith('inbox', images.busybox1) },
    { name: 'mail', chart: chartWith('mail', images.busybox1), needs: ['inbox'] },
  ];
  const id = `stack/${namespace}`;
  await Promise.all([
    run(0, 'run', '-f', file({ name: namespace, releases, stages })),
    control(id, 'awaiting-approval', 'pause', 'resume').then(() => control(id, 'awaiting-approval', 'approve')),
  ]).finally(() => deleteNamespace(production));
  await keep('applyStack', id);
}

await applyObjects(
  ['Deployment', 'StatefulSet'].map((kind) => workload(kind, kind.toLowerCase(), 'agent', images.busybox1, 1)),
  { namespace },
);
const fleet = { name: namespace, select: { namespaces: [namespace] }, container: 'agent', image: images.busybox2 };
const startup = file({ ...fleet, canary: 1, approveAfterCanary: true, stableFor: '0s' });
const worker = await launchWorker({ taskQueue: services.taskQueue, args: ['--startup', startup] });

async function fleetAtStartUp(): Promise<void> {
  const id = `fleet/${cluster}/${namespace}`;
  await control(id, 'awaiting-approval', 'approve');
  const { workflowId } = await temporal.workflow.getHandle(`startup/${id}`).result();
  await temporal.workflow.getHandle(workflowId).result();
  await keep('upgradeFleet', id);
  const { raw } = await temporal.workflow.getHandle(id).describe();
  const renewer = `lease/${id}/${raw.workflowExecutionInfo?.firstRunId}`;
  await temporal.workflow.getHandle(renewer).result();
  await keep('renewLeases', renewer);
  await keep('startUp', workflowId);
  await keep('keepRecord', `startup/${id}`, { halfway: false });
}

try {
  await Promise.all([lifeOfARelease(), failures(), fleetAtStartUp(), stackInStages()]);
  rmSync(join(historiesDir, version), { recursive: true, force: true });
  writeFiles(join(historiesDir, version), files);
} finally {
  await worker.kill();
  await Promise.all([deleteNamespace(namespace), temporal.connection.close()]);
  await cleanUp();
}
