// What other people do with pawl while a command runs.
import { setTimeout as sleep } from 'node:timers/promises';
import { clock } from '../journal.js';
import { hasLease, loseDisk, reset, terminate } from './engine.js';
import { atSomeMoment, type Fault, inMidRollout, type Scene, whileRunning } from './scene.js';

/** Longer than a pod takes to return and catch up, so a rollout that goes on will stop another. */
const haltMs = 5000;

const control = ({ rig, command, namespace }: Scene, verb: string) =>
  rig.pawl([verb, command.subject, '-n', namespace]).done;

/** A question is not printed again after a stall. */
function isAskingFor({ attempts }: Scene, verb: string): boolean {
  const lines = attempts.cli().stderr().split('\n');
  const progress = lines.filter((line) => !/^(stalled: |moving again|warning: |starting a background)/.test(line));
  return progress.slice(-4).join().includes(`pawl ${verb}`);
}

/** Does another fault too, if the seed says so. */
async function perhaps(scene: Scene, faults: Record<string, (scene: Scene) => Promise<unknown>>) {
  const [name, strike] = Object.entries(faults)[scene.random(3)] ?? [];
  const struck = strike && scene.attempts.alive() && (await scene.attempts.disturbing(() => strike(scene))) !== false;
  if (struck) scene.operation.faults.push(name!);
  return struck;
}

/** A pause must hold after a reset, and through the loss of its workflow. */
async function pause(scene: Scene): Promise<boolean> {
  if (!(await atSomeMoment(scene))) return false;
  await perhaps(scene, { 'workflow reset': reset });
  const { code } = await control(scene, 'pause');
  const from = clock();
  if (code === 0) {
    const lost = scene.rig.shared ? "Temporal's disk lost" : 'engine and PAWL_HOME lost';
    const paused = scene.attempts.cli();
    // A release whose rollout is terminated fails, and that ends its pause.
    const isGone = await perhaps(scene, { 'workflow terminated': () => terminate(scene, 'top'), [lost]: loseDisk });
    // The next attempt must get as far as the pause, or it would have no chance to ignore it.
    if (isGone)
      await whileRunning(scene, () => scene.attempts.cli() !== paused && isAskingFor(scene, 'resume'), 60_000);
    await whileRunning(scene, () => false, haltMs);
    scene.operation.halts.push({ from, to: clock() });
  }
  // A pause that has exited 1 may still have been recorded. One that outlasts its command would hold the next.
  for (let isOwed = code === 0; isOwed || scene.attempts.alive(); isOwed = false) {
    const resumed = await control(scene, 'resume');
    if (resumed.code === 0) break;
    // A command that waits for a lost engine's Lease has yet to find the pause in it.
    const mayFindIt = () => whileRunning(scene, () => isAskingFor(scene, 'resume'), code === 0 ? 30_000 : 0);
    if (resumed.stderr.includes('not paused') && !(await mayFindIt())) break;
    await sleep(1000);
  }
  return code === 0;
}

async function abort(scene: Scene): Promise<boolean> {
  const { attempts, operation } = scene;
  if (!(await atSomeMoment(scene))) return false;
  await perhaps(scene, { 'workflow reset': reset });
  return attempts.holdBack(async () => {
    attempts.end();
    const { code } = await control(scene, 'abort');
    const from = clock();
    if (code !== 0) return false;
    await sleep(haltMs);
    operation.halts.push({ from, to: clock() });
    return true;
  });
}

async function rival(scene: Scene): Promise<boolean> {
  const { rig, command, namespace, file } = scene;
  const patch = file({ spec: { template: { metadata: { annotations: { rival: 'yes' } } } } });
  const args = ['roll', `statefulset/${command.rolls![0]}`, '-n', namespace, '--patch', patch];
  // The last stop of a workflow that has just been ended does not show that the next one has the lock.
  if (scene.operation.faults.some((name) => /lost|terminated|replaced/.test(name) && name !== 'reply lost'))
    await whileRunning(scene, () => false, haltMs);
  let hasTried = false;
  await inMidRollout(scene, async () => {
    const intruder = rig.pawl(args);
    // One that was let in would wait for the pod that is held. One that is only slow must not outlast the rollout.
    const timer = setTimeout(() => intruder.signal('SIGKILL'), 150_000);
    const { code, stderr } = await intruder.done.finally(() => clearTimeout(timer));
    // Any other error came before it had met the lock.
    hasTried = !code || /is being rolled by|a different rollout is running|running on another/.test(stderr);
  });
  return hasTried;
}

const isControllable = (scene: Scene) => hasLease(scene) && scene.command.rolls;

export const peopleFaults: Record<string, Fault> = {
  paused: { suits: isControllable, strike: pause },
  // After an abort, `approveAfter` starts its count again.
  aborted: { suits: (scene) => isControllable(scene) && !scene.command.approveAfter, strike: abort },
  // A reset may halt the rollout and start another. In between the StatefulSet is free, as it is between a release's
  // check and its rollout. That keeps "one writer": the halted rollout stops no more pods, and if a rival takes the lock,
  // the next one is refused before its first write. But the checker could not tell that rival from one that broke in.
  rival: {
    suits: (scene) => isControllable(scene) && !scene.operation.faults.includes('workflow reset'),
    strike: rival,
  },
};

/** Not a fault: another machine asks how things stand. */
export async function lookInMidRollout(scene: Scene): Promise<void> {
  await inMidRollout(scene, async () => {
    const verb = scene.random(2) ? 'status' : 'list';
    const state = await scene.look(verb);
    if (state) scene.operation.looks.push({ verb, state, truth: [verb === 'list' ? 'pending' : 'running'] });
  });
}

/** Not a fault: someone approves whenever the command asks. */
export async function approveWhenAsked(scene: Scene): Promise<void> {
  const isAsking = () => isAskingFor(scene, 'approve');
  while (await whileRunning(scene, isAsking)) {
    // A rollout that asks and goes on all the same has time to show it.
    if (scene.operation.approvedAt === undefined) await sleep(2000);
    scene.operation.approvedAt ??= clock();
    await control(scene, 'approve');
    await whileRunning(scene, () => !isAsking(), 8000);
  }
}
