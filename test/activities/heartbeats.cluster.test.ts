import { pawlOk, test, until } from '../support/index.js';
import { journaledStore, untilSaid } from '../support/store.js';

// With ten minutes no heartbeat falls due during the test, so only a worker that asks Temporal learns of a control.
test.concurrent.for([
  { timeout: undefined, seconds: 30 },
  { timeout: '10m', seconds: 600 },
])(
  'a wait with a heartbeat timeout of $seconds s is shown, paused, resumed and aborted',
  async ({ timeout, seconds }, { namespace, scratch, journal, startWorker, temporal, defer, expect }) => {
    const [{ env }, store] = await Promise.all([
      startWorker({ env: { PAWL_HEARTBEAT_TIMEOUT: timeout } }),
      journaledStore({ namespace, scratch, journal }, { values: { replicas: 1, catchUpSeconds: 0 } }),
    ]);
    await store.sicken('db-0');
    const rollout = store.spawn(['--restart'], {}, env);
    defer(rollout.kill);
    await untilSaid(rollout, 'reports 7');
    const handle = temporal.workflow.getHandle((await store.status(env)).workflowId);
    const pending = async () => (await handle.describe()).raw.pendingActivities!;
    // Once the workflow knows the reason, the wait that follows is the long one.
    const untilLongWait = async () => {
      await until(async () => (await handle.query<any>('status')).waitingFor.includes('reports 7'));
      return until(async () => (await pending()).find(({ lastHeartbeatTime }) => lastHeartbeatTime));
    };
    const control = (verb: string) => pawlOk([verb, 'statefulset/db', '-n', namespace], { env });

    const wait = await untilLongWait();
    expect(Number(wait.activityOptions!.heartbeatTimeout!.seconds)).toBe(seconds);
    await control('pause');
    await until(async () => (await pending()).length === 0, { what: 'the pause to end the wait' });
    await control('resume');
    await untilLongWait();
    await control('abort');

    expect((await rollout.done).code).toBe(1);
    expect(journal.stops()).toEqual([]);
  },
);
