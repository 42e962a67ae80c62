// What happens to the CLI, the worker, Temporal and the workflows. A command meets these one after another.
import { randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { connectTemporal } from '../../support/temporal.js';
import { lostItsServer } from '../attempts.js';
import { frozenMs } from '../engines.js';
import { senderOf } from '../rig.js';
import { atNote, atRequest, atSomeMoment, type Fault, isWork, type Scene, whileRunning } from './scene.js';

const workflowTaskCompleted = 7;
const unlockingActivities = ['finishTargets', 'haltTargets', 'finishRelease', 'abandonRelease', 'forgetRelease'];

function anyTime(strike: (scene: Scene) => Promise<unknown>): Fault['strike'] {
  return async (scene) =>
    (await atSomeMoment(scene)) && (await scene.attempts.disturbing(() => strike(scene))) !== false;
}

/** A workflow that 0.1.0 started has no Lease, and is promised only what 0.1.0 promised. */
export const hasLease = ({ command }: Scene) => !command.onRelease;

type Which = 'any' | 'top';

/** Acts on one of the command's running workflows. False if it had ended by then. */
async function onAWorkflow(scene: Scene, which: Which, act: (client: Client, workflowId: string) => Promise<unknown>) {
  const client = await connectTemporal(scene.rig.engine.address());
  try {
    return await client.connection.withDeadline(Date.now() + 30_000, async () => {
      const ids: string[] = [];
      for await (const { workflowId, type } of client.workflow.list({ query: 'ExecutionStatus = "Running"' })) {
        if (type === 'renewLeases') continue;
        if (which === 'any' || !(await client.workflow.getHandle(workflowId).describe()).parentExecution)
          ids.push(workflowId);
      }
      if (ids.length === 0) return false;
      await act(client, ids.sort()[scene.random(ids.length)]!);
      return true;
    });
  } catch {
    return false;
  } finally {
    await client.connection.close();
  }
}

export function terminate(scene: Scene, which: Which = 'any'): Promise<boolean> {
  return scene.attempts.holdBack(async () => {
    const struck = await onAWorkflow(scene, which, (client, id) => client.workflow.getHandle(id).terminate('chaos'));
    if (struck) scene.attempts.end();
    return struck;
  });
}

/** Takes a workflow back to any of its earlier decisions. */
export function reset(scene: Scene): Promise<boolean> {
  const act = async (client: Client, workflowId: string) => {
    const { runId } = await client.workflow.getHandle(workflowId).describe();
    const run = client.workflow.getHandle(workflowId, runId);
    const { events } = await run.fetchHistory();
    const { status } = await run.describe();
    const decisions = events!.filter(({ eventType }) => eventType === workflowTaskCompleted);
    // A reset of a workflow that has ended would start it again after its command, as a command of its own.
    if (status.name !== 'RUNNING' || !scene.attempts.cli().alive()) throw new Error('It has ended.');
    const next = await client.workflowService.resetWorkflowExecution({
      ...{ namespace: 'default', workflowExecution: { workflowId, runId }, reason: 'chaos', requestId: randomUUID() },
      workflowTaskFinishEventId: decisions[scene.random(decisions.length)]!.eventId,
    });
    const undone = (await run.fetchHistory()).events!;
    // No reset gives back a lock that the workflow has let go of. It then fails, and the command is run again.
    const activities = undone.map((event) => event.activityTaskScheduledEventAttributes?.activityType?.name ?? '');
    if (activities.some((name) => unlockingActivities.includes(name))) scene.attempts.end();
    if (undone.at(-1)!.workflowExecutionTerminatedEventAttributes) return;
    scene.attempts.end();
    await client.workflow.getHandle(workflowId, next.runId).terminate('chaos');
    throw new Error('It ended just before the reset.');
  };
  return scene.attempts.holdBack(() => onAWorkflow(scene, 'any', act));
}

/** False if the CLI was running the command itself, as it does until a server is up. */
async function killCommandServer(scene: Scene): Promise<boolean> {
  const cli = scene.attempts.cli();
  if (!(await scene.rig.engine.killCommandServer!())) return false;
  await whileRunning(scene, () => lostItsServer(cli.stderr()), 5000);
  return lostItsServer(cli.stderr());
}

/** With the background engine, this is a CI runner that is killed: the CLI, the worker, the server and PAWL_HOME. */
export function loseDisk({ rig, attempts }: Scene): Promise<void> {
  return attempts.holdBack(async () => {
    if (!rig.shared) await rig.killCommands();
    await rig.engine.loseDisk();
  });
}

async function freezeWorker({ rig: { engine, shared } }: Scene) {
  const thaw = engine.freezeWorker();
  await Promise.all([shared?.addWorker(), sleep(frozenMs)]).finally(thaw);
  // It wakes after the other has had time to go on, and is given time to do harm.
  await sleep(1500);
  await shared?.endEarlierWorkers();
}

/** The whole engine sleeps, the command goes on with another, and the first wakes. */
async function replaceEngine(scene: Scene) {
  const { rig, attempts, operation } = scene;
  const { engine, sender } = rig;
  const thaw = engine.freezeWorker();
  await attempts.holdBack(() => Promise.all([attempts.cli().kill(), rig.replaceEngine()]));
  const isReplaced = await atRequest(
    scene,
    (request) => isWork(scene, request) && request.write && /statefulsets/.test(request.path),
  );
  const asleep = rig.proxy.requests.length;
  if (isReplaced) thaw();
  await sleep(isReplaced ? 4000 : 0);
  await engine.close();
  const late = rig.proxy.requests.slice(asleep).filter((request) => senderOf(request) === sender && request.write);
  operation.lateWrites.push(...late.filter(({ status = 500 }) => status < 300).map((it) => `${it.method} ${it.path}`));
}

async function emptyKubeconfig({ rig: { kubeconfig } }: Scene) {
  const content = readFileSync(kubeconfig);
  writeFileSync(kubeconfig, '');
  await sleep(3000);
  writeFileSync(kubeconfig, content);
}

export const engineFaults: Record<string, Fault> = {
  'CLI killed': { suits: hasLease, strike: anyTime(({ attempts }) => attempts.cli().kill()) },
  'command server killed': { suits: ({ rig }) => !rig.shared, strike: anyTime(killCommandServer) },
  'worker killed': { strike: anyTime(({ rig }) => rig.engine.killWorker()) },
  'worker frozen': { strike: anyTime(freezeWorker) },
  'Temporal killed': { strike: anyTime(({ rig }) => rig.engine.killTemporal()) },
  "Temporal's disk lost": { suits: (scene) => hasLease(scene) && scene.rig.shared, strike: anyTime(loseDisk) },
  'engine and PAWL_HOME lost': { suits: ({ rig }) => !rig.shared, strike: anyTime(loseDisk) },
  'engine frozen and replaced': {
    suits: (scene) => hasLease(scene) && scene.rig.shared && scene.command.rolls,
    strike: anyTime(replaceEngine),
  },
  'workflow terminated': { suits: hasLease, strike: anyTime(terminate) },
  'workflow reset': { suits: hasLease, strike: anyTime(reset) },
  'kubeconfig emptied': { suits: hasLease, strike: anyTime(emptyKubeconfig) },
};

/** Once the released worker has stopped a pod, today's takes its place. */
export const upgradeWorker: Fault = {
  async strike(scene) {
    await atNote(scene, ({ event, uid }) => event === 'stop' && !scene.evicted.includes(uid));
    await sleep(scene.random(2000));
    const wasRunning = scene.attempts.alive();
    await scene.rig.shared!.upgradeWorker(scene.random(2) ? 'SIGTERM' : 'SIGKILL');
    return wasRunning;
  },
};
