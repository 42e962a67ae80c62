import { fleetFile, having, idle, install } from '../fleet/workloads.js';
import { startFaultProxy } from '../support/fault-proxy.js';
import {
  getObject,
  images,
  kubectl,
  listObjects,
  pawl,
  pawlOk,
  spawnPawl,
  test,
  until,
  writeChart,
} from '../support/index.js';
import { installStore, journaledStore, newImage, untilSaid } from '../support/store.js';
import { gateAfterFirstPod, installRelease, leasesIn, setLeaseDuration, startEngine, untilFirstPod } from './rig.js';

const once = { 'db-0': 1, 'db-1': 1 };

test.concurrent(
  'an apply goes on after its engine is lost, keeps the pause, and repeats no pod and no hook',
  async ({ namespace, scratch, journal, startTemporal, startWorker, expect }) => {
    const [engine, release] = await Promise.all([
      startEngine({ startTemporal, startWorker }),
      installRelease({ namespace, scratch, journal }),
    ]);
    const first = release.upgrade(engine.env);
    await untilFirstPod(journal, first);
    const migration = await getObject('configmap/migrate', { namespace });
    expect((await release.command('pause', engine.env)).code).toBe(0);
    await Promise.all([first.kill(), engine.lose()]);
    release.open();

    const second = release.upgrade();
    await untilSaid(second, 'pawl resume');
    expect(journal.stops()).toEqual(['db-1']);
    expect((await release.command('resume')).code).toBe(0);

    const { code, stderr } = await second.done;
    expect(code, stderr).toBe(0);
    expect([journal.starts(), journal.unsafeStops()]).toEqual([once, []]);
    expect((await getObject('configmap/migrate', { namespace })).metadata.uid).toBe(migration.metadata.uid);
    expect(await leasesIn(namespace)).toEqual([]);
  },
);

test.concurrent(
  'a frozen engine is waited for and replaced, and writes nothing when it wakes',
  async ({ namespace, scratch, journal, startTemporal, startWorker, defer, expect }) => {
    const proxy = await startFaultProxy();
    defer(proxy.close);
    const [engine, store] = await Promise.all([
      startEngine({ startTemporal, startWorker }, proxy.kubeconfig),
      journaledStore({ namespace, scratch, journal }, { values: { replicas: 2 } }),
    ]);
    const { gate, open } = gateAfterFirstPod(journal);
    const first = store.spawn(['--restart'], { gates: [gate] }, { ...engine.env, KUBECONFIG: proxy.kubeconfig });
    await untilFirstPod(journal, first);
    engine.worker.freeze();
    const [frozen] = await leasesIn(namespace);
    const lastFor = (seconds: number) => setLeaseDuration(namespace, frozen.metadata.name, seconds);
    // However slowly the second command starts, it meets a Lease that has not expired.
    await lastFor(3600);
    const second = store.spawn(['--restart'], { gates: [gate] });
    await untilSaid(second, 'on another Temporal server to expire, within');
    await lastFor(1);
    await until(async () => (await leasesIn(namespace))[0].spec.holderIdentity !== frozen.spec.holderIdentity);
    const seen = proxy.requests.length;
    engine.worker.thaw();

    const woken = await first.done;
    // It may read the StatefulSet's lock before it reads the Lease.
    expect([woken.code, woken.stderr]).toEqual([1, expect.stringMatching(/has lost its Lease|has taken it over/)]);
    // A renewal that was under way as it froze is refused by the server.
    expect(proxy.requests.slice(seen).filter(({ write, status }) => write && status !== 409)).toEqual([]);
    open();
    expect((await second.done).code, second.stderr()).toBe(0);
    expect([journal.starts(), journal.unsafeStops()]).toEqual([once, []]);
  },
);

test.concurrent(
  'a run that loses its Lease after its last write records no outcome',
  async ({ namespace, startWorker, defer, expect }) => {
    const proxy = await startFaultProxy();
    defer(proxy.close);
    const [worker] = await Promise.all([startWorker({ kubeconfig: proxy.kubeconfig }), installStore(namespace)]);
    const loseLeaseOnceUnlocked = async () => {
      if ((await getObject('statefulset/db', { namespace })).metadata.annotations['pawl.dev/hold']) return;
      await kubectl(['delete', 'leases', '--all'], { namespace });
    };
    proxy.inject({ path: '/statefulsets/db', write: true, after: loseLeaseOnceUnlocked });

    await pawlOk(['roll', 'statefulset/db', '-n', namespace, '--restart'], { env: worker.env });

    const reasons = (await listObjects('events', { namespace })).map(({ reason }) => reason);
    expect(reasons.filter((reason) => reason.startsWith('Rollout'))).toEqual(['RolloutStarted']);
  },
);

test.concurrent(
  'an engine elsewhere keeps its Lease through a worker restart, refuses a rival, and obeys every control from here',
  async ({ namespace, scratch, journal, startTemporal, startWorker, expect }) => {
    const [engine, store] = await Promise.all([
      startEngine({ startTemporal, startWorker }),
      journaledStore({ namespace, scratch, journal }, { values: { replicas: 2 } }),
    ]);
    const { gate } = gateAfterFirstPod(journal);
    const rollout = store.spawn(newImage, { gates: [gate], approveAfter: 0 }, engine.env);
    await untilSaid(rollout, 'pawl approve');
    const control = async (verb: string) => {
      const { code, stdout, stderr } = await store.command(verb);
      return code === 0 ? stdout : `exit ${code}: ${stderr}`;
    };

    expect(await control('pause')).toMatch(/^statefulset\/db: paused/);
    await engine.worker.restart();
    const renewal = async () => (await leasesIn(namespace))[0].spec.renewTime;
    const before = await renewal();
    await until(async () => (await renewal()) !== before);
    const rival = await store.roll(newImage);
    expect([rival.code, rival.stderr]).toEqual([1, expect.stringContaining('is running on another Temporal server')]);
    expect((await store.status(engine.env)).state).toBe('paused');
    expect(await control('approve')).toMatch(/^exit 1: .*resume it first/);
    expect(await control('resume')).toMatch(/^statefulset\/db: awaiting-approval/);
    expect(journal.stops()).toEqual([]);
    expect(await control('approve')).toMatch(/^statefulset\/db: running/);
    await untilFirstPod(journal, rollout);
    expect(await control('abort')).toMatch(/^statefulset\/db: aborted/);

    expect((await rollout.done).code).toBe(1);
    expect([journal.stops(), await leasesIn(namespace)]).toEqual([['db-1'], []]);
  },
);

test.concurrent(
  'a fleet, a rollback and a delete each wait for the Lease of a lost engine, and go on',
  async ({ namespace, scratch, startTemporal, startWorker, expect }) => {
    const where = ['-n', namespace];
    const metadata = (name: string, more = '') =>
      `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: "${name}"${more}}\n`;
    const chart = writeChart(scratch, {
      'templates/value.yaml': `${metadata('{{ .Release.Name }}')}data: {value: "{{ .Values.value }}"}`,
      'templates/slow.yaml': `{{ if .Values.slow }}${metadata('{{ .Release.Name }}-slow', ', finalizers: [test.pawl.dev/wait]')}{{ end }}`,
    });
    const apply = (name: string, values: string) => pawlOk(['apply', name, chart, ...where, '--set', values]);
    const [engine] = await Promise.all([
      startEngine({ startTemporal, startWorker }),
      apply('back', 'value=good').then(() => apply('back', 'value=bad,slow=true')),
      apply('gone', 'slow=true'),
      install(namespace, [idle('a'), idle('b')], 0),
    ]);
    const fleet = fleetFile(scratch, namespace, { concurrency: 1 });
    await kubectl(['scale', 'deployment/a', '--replicas=1'], { namespace });
    const slowFleet = fleetFile(scratch, namespace, { concurrency: 1, stableFor: '1h' }, 'slow.yaml');
    const commands = [
      ['rollback', 'back', ...where],
      ['delete', 'gone', ...where],
    ];
    const lost = [...commands, ['upgrade', '-f', slowFleet]].map((args) => spawnPawl(args, { env: engine.env }));
    const get = (name: string) => getObject(`configmap/${name}`, { namespace });
    for (const name of ['back-slow', 'gone-slow'])
      await until(async () => (await get(name)).metadata.deletionTimestamp);
    await until(async () => (await having(namespace, images.busybox2)).length > 0);
    await Promise.all([engine.lose(), ...lost.map((command) => command.kill())]);
    for (const name of ['back-slow', 'gone-slow']) {
      await kubectl(['patch', `configmap/${name}`, '--type=merge', '-p', '{"metadata":{"finalizers":null}}'], {
        namespace,
      });
    }

    const outcomes = await Promise.all([...commands, ['upgrade', '-f', fleet]].map((args) => pawl(args)));

    expect(outcomes.map(({ code, stderr }) => code && stderr)).toEqual([0, 0, 0]);
    expect([(await get('back')).data.value, await get('gone')]).toEqual(['good', undefined]);
    expect([await having(namespace, images.busybox2), await leasesIn(namespace)]).toEqual([['a', 'b'], []]);
  },
);

test.concurrent(
  'a worker that may not write Leases still rolls, and says what that costs',
  async ({ namespace, scratch, journal, startWorker, defer, expect }) => {
    const proxy = await startFaultProxy();
    defer(proxy.close);
    proxy.inject({ path: '/leases', fault: 403 });
    const [worker, store] = await Promise.all([
      startWorker({ kubeconfig: proxy.kubeconfig }),
      journaledStore({ namespace, scratch, journal }, { values: { replicas: 1 } }),
    ]);

    const { code, stderr } = await store.roll(newImage, {}, { ...worker.env, KUBECONFIG: proxy.kubeconfig });

    expect([code, stderr]).toEqual([0, expect.stringContaining('may not write Leases')]);
    expect(journal.stops()).toEqual(['db-0']);
  },
);
