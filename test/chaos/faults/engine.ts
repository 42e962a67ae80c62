// What happens to the CLI, the worker, Temporal and the workflows. A command meets these one after another.
import { randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { connectTemporal } from '../../support/temporal.js';
import { frozenMs } from '../engines.js';
import { senderOf } from '../rig.js';
import { atNote, atRequest, atSomeMoment, type Fault, isWork, type Scene } from './scene.js';

const workflowTaskCompleted = 7;

function anyTime(strike: (scene: Scene) => Promise<unknown>): Fault['strike'] {
  return async (scene) =>
    (await atSomeMoment(scene)) && (await scene.attempts.disturbing(() => strike(scene))) !== false;
}

/** A workflow that 0.1.0 started has no Lease, and is promised only what 0.1.0 promised. */
export const hasLease = ({ command }: Scene) => !command.onRelease;

/** Acts on one of the command's running workflows, which may be a child. False if it had ended by then. */
async function onAWorkflow(scene: Scene, act: (client: Client, workflowId: string) => Promise<unknown>) {
  const client = await connectTemporal(scene.rig.engine.address());
  try {
    return await client.connection.withDeadline(Date.now() + 15_000, async () => {
      const ids: string[] = [];
      for await (const { workflowId, type } of client.workflow.list({ query: 'ExecutionStatus = "Running"' }))
        if (type !== 'renewLeases') ids.push(workflowId);
      await act(client, ids.sort()[scene.random(ids.length)]!);
      return true;
    });
  } catch {
    return false;
  } finally {
    await client.connection.close();
  }
}

export function terminate(scene: Scene): Promise<boolean> {
  return scene.attempts.holdBack(async () => {
    const struck = await onAWorkflow(scene, (client, id) => client.workflow.getHandle(id).terminate('chaos'));
    if (struck) scene.attempts.end();
    return struck;
  });
}

/** Takes a workflow back to any of its earlier decisions. */
export function reset(scene: Scene): Promise<boolean> {
  return onAWorkflow(scene, async (client, workflowId) => {
    const { runId } = await client.workflow.getHandle(workflowId).describe();
    const { events } = await client.workflow.getHandle(workflowId, runId).fetchHistory();
    const { status } = await client.workflow.getHandle(workflowId, runId).describe();
    const decisions = events!.filter(({ eventType }) => eventType === workflowTaskCompleted);
    // A reset of a workflow that has ended would start it again after its command, as a command of its own.
    if (status.name !== 'RUNNING' || !scene.attempts.cli().alive()) throw new Error('It has ended.');
    await client.workflowService.resetWorkflowExecution({
      ...{ namespace: 'default', workflowExecution: { workflowId, runId }, reason: 'chaos', requestId: randomUUID() },
      workflowTaskFinishEventId: decisions[scene.random(decisions.length)]!.eventId,
    });
  });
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
  'command server killed': {
    suits: ({ rig }) => !rig.shared,
    strike: anyTime(({ rig }) => rig.engine.killCommandServer!()),
  },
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
