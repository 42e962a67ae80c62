// What surrounds a command: Helm's variables, a kubeconfig that another tool rewrites, and a terminal.
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { configMap } from '../release/direct.js';
import {
  chart,
  cliPath,
  getObject,
  kubectl,
  listObjects,
  pawl,
  pawlOk,
  services,
  spawnPawl,
  test,
  until,
  writeChart,
  writeFile,
} from '../support/index.js';
import { installStore, podUids } from '../support/store.js';
import { spawnOnTerminal } from '../support/terminal.js';

test.concurrent(
  'HELM_NAMESPACE and HELM_KUBECONTEXT say where a release goes',
  async ({ namespace, scratch, expect }) => {
    const facts = writeChart(scratch, { 'templates/a.yaml': configMap({ namespace: '.Release.Namespace' }) });
    const kubeconfig = writeFile(scratch, 'no-current-context', {
      ...JSON.parse(await kubectl(['config', 'view', '--flatten', '-o', 'json'])),
      'current-context': '',
    });
    const env = { KUBECONFIG: kubeconfig, HELM_NAMESPACE: namespace, HELM_KUBECONTEXT: services.context };
    await pawlOk(['apply', 'demo', facts], { env });
    expect((await getObject('configmap/facts', { namespace })).data).toEqual({ namespace });
    expect(await pawl(['delete', 'demo'], { env: { ...env, HELM_KUBEASUSER: 'viewer' } })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('HELM_KUBEASUSER is set'),
    });

    const server = await kubectl(['config', 'view', '--minify', '-o', 'jsonpath={.clusters[0].cluster.server}']);
    const warned = { code: 0, stderr: expect.stringContaining('pawl ignores HELM_KUBE') };
    const run = (more: object, ...args: string[]) => pawl(args, { env: { ...env, ...more } });
    const viewer = { HELM_KUBEASUSER: 'viewer' };
    const sameServer = { HELM_KUBEAPISERVER: `${server.trim()}/`, HELM_KUBECAFILE: 'ca.pem' };
    expect.soft(await run(sameServer, 'apply', 'demo', facts)).toMatchObject(warned);
    expect.soft(await run(viewer, 'status', 'demo')).toMatchObject(warned);
    expect
      .soft(await run(viewer, 'abort', 'demo'))
      .toMatchObject({ code: 1, stderr: expect.stringContaining('already succeeded') });
    expect.soft(await run(viewer, 'delete', 'demo', '--kubeconfig', kubeconfig)).toMatchObject(warned);
  },
);

test.concurrent(
  'a rollout outlasts a kubeconfig that is empty for a while',
  async ({ namespace, scratch, startWorker, defer, expect }) => {
    const whole = readFileSync(process.env.KUBECONFIG!);
    const kubeconfig = writeFile(scratch, 'config', whole);
    const [{ env }] = await Promise.all([startWorker({ kubeconfig }), installStore(namespace)]);
    const before = await podUids(namespace);
    const policy = writeFile(scratch, 'policy.yaml', { approveAfter: 0 });
    const roll = spawnPawl(['roll', 'sts/db', '-n', namespace, '--restart', '--rollout', policy], { env });
    defer(roll.kill);
    await until(() => roll.stderr().includes('awaiting-approval'));

    writeFileSync(kubeconfig, '');
    await pawlOk(['approve', 'sts/db', '-n', namespace], { env });
    await until(() => !roll.alive() || roll.stderr().includes('trying again: kubeconfig'));
    expect(await pawl(['list', '--kubeconfig', kubeconfig])).toMatchObject({ code: 2 });
    writeFileSync(kubeconfig, whole);
    expect(await roll.done).toMatchObject({ code: 0 });
    expect(await podUids(namespace)).not.toEqual(before);
  },
);

/** Runs pawl on a pseudo-terminal, and types `answer` if it asks. */
async function onTerminal(args: string[], answer: string): Promise<{ code: number; screen: string }> {
  const child = spawnOnTerminal([process.execPath, cliPath, ...args]);
  let screen = '';
  child.stdout.setEncoding('utf8').on('data', (text: string) => {
    if (!screen.includes('[y/N]') && (screen + text).includes('[y/N]')) child.stdin.write(answer);
    screen += text;
  });
  const [code] = await once(child, 'close');
  return { code, screen };
}

test.concurrent(
  'on a terminal, --delete-data lists what holds data and asks first',
  async ({ namespace, scratch, expect }) => {
    const claim = (name: string, annotations = {}) => ({
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: { name, annotations },
      spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
    });
    const withClaim = (name: string) =>
      writeChart(scratch, {
        'templates/a.yaml': claim(name),
        'templates/b.yaml': claim(`${name}-kept`, { 'helm.sh/resource-policy': 'keep' }),
      });
    const apply = (...args: string[]) => pawlOk(['apply', ...args, '-n', namespace, '--wait=false']);
    await Promise.all([
      apply('db', chart('store'), '--set', 'replicas=1,catchUpSeconds=0,readinessProbe=false,storage=1Gi'),
      apply('yes', withClaim('yes')),
      apply('script', withClaim('script')),
    ]);
    const claims = async () =>
      (await listObjects('pvc', { namespace }))
        .filter((it) => !it.metadata.deletionTimestamp)
        .map((it) => it.metadata.name);
    await until(async () => (await claims()).length === 5);
    const remove = (name: string) => ['delete', name, '-n', namespace, '--delete-data'];

    const [declined, interrupted] = await Promise.all([
      onTerminal(remove('db'), '\r'),
      onTerminal(remove('yes'), '\x03'),
    ]);
    expect(declined).toEqual({
      code: 1,
      screen: expect.stringContaining(`PersistentVolumeClaim ${namespace}/data-db-0`),
    });
    expect(interrupted.screen).toContain(`PersistentVolumeClaim ${namespace}/yes`);
    expect(interrupted.screen).not.toContain('yes-kept');
    expect(await claims()).toHaveLength(5);

    const [agreed, unasked] = await Promise.all([
      onTerminal(remove('db'), 'y\r'),
      onTerminal([...remove('yes'), '--yes'], 'n\r'),
      pawlOk(remove('script')),
    ]);
    expect([agreed.code, unasked.code]).toEqual([0, 0]);
    expect(await claims()).toEqual(['script-kept', 'yes-kept']);
  },
);
