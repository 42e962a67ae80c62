import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { SeenRequest } from '../../support/fault-proxy.js';
import { writeFile } from '../../support/scratch.js';
import type { Attempts } from '../attempts.js';
import type { Note, Operation } from '../evidence.js';
import { clock } from '../journal.js';
import { type Rig, senderOf } from '../rig.js';
import type { Command, Place } from '../script.js';

/** What a fault can reach while one command runs. */
export interface Scene extends Place {
  rig: Rig;
  command: Command;
  attempts: Attempts;
  /** The record of the command, which faults add to. */
  operation: Pick<Operation, 'startedAt' | 'faults' | 'halts' | 'looks' | 'lateWrites' | 'approvedAt'>;
  /** Runs `status`, `list` or `watch` on another machine. Undefined if it could not reach a server. */
  look(verb: string): Promise<string | undefined>;
}

export interface Fault {
  /** Default: it suits every command. */
  suits?(scene: Scene): unknown;
  /** Gives true if it struck while the command ran. One that found no moment to is not counted. */
  strike(scene: Scene): Promise<boolean>;
}

/** False if the command ended first, or the time ran out. */
export async function whileRunning({ attempts }: Scene, condition: () => unknown, timeoutMs = Infinity) {
  for (const deadline = Date.now() + timeoutMs; attempts.alive() && Date.now() < deadline; await sleep(40)) {
    if (condition()) return true;
  }
  return false;
}

export const isFromWorker = ({ rig }: Scene, request: SeenRequest) => senderOf(request) === rig.sender;

/** A Lease is renewed, and read by a command that waits for it, whether or not anything moves. */
export const isWork = (scene: Scene, request: SeenRequest) =>
  isFromWorker(scene, request) && !request.path.includes('/leases');

/** Waits for the next request that matches. */
export async function atRequest(scene: Scene, when: (request: SeenRequest) => boolean, timeoutMs?: number) {
  let arrived!: (value: true) => void;
  const arrival = new Promise<true>((resolve) => (arrived = resolve));
  const rule = scene.rig.proxy.inject({ when, times: 1, [scene.random(2) ? 'before' : 'after']: () => arrived(true) });
  const came = await Promise.race([arrival, whileRunning(scene, () => rule.hits() > 0, timeoutMs)]);
  rule.remove();
  return came && scene.attempts.alive();
}

/** Waits for a new line of the journal that matches, and gives it. */
export async function atNote(scene: Scene, matches: (note: Note) => boolean, timeoutMs?: number) {
  const known = scene.journal.notes().length;
  const find = () => scene.journal.notes().slice(known).find(matches);
  return (await whileRunning(scene, find, timeoutMs)) ? find() : undefined;
}

/** Waits until the worker is at work, as it may not be after the last fault, and then for a moment by the seed. */
export async function atSomeMoment(scene: Scene): Promise<boolean> {
  if (!(await atRequest(scene, (request) => isWork(scene, request) && (request.write || request.upgrade))))
    return false;
  const moments = [
    () => sleep(scene.random(2000)),
    () => atRequest(scene, (request) => isWork(scene, request) && request.write, 4000),
    () => atNote(scene, ({ event }) => ['stop', 'drain', 'hand-over'].includes(event), 4000),
  ];
  await moments[scene.random(moments.length)]!();
  return scene.attempts.alive() && scene.attempts.cli().alive();
}

const isRolled = ({ command }: Scene, { pod }: Note) => command.rolls!.includes(pod.replace(/-\d+$/, ''));

/** Waits until a pod has just started, when the rollout is certain to have a wait and another read ahead of it. */
export async function asAPodStarts(scene: Scene): Promise<Note | undefined> {
  for (;;) {
    const note = await atNote(scene, (each) => each.event === 'start' && isRolled(scene, each));
    if (!note || clock() - note.time < 1000) return note;
  }
}

/** Does the work in mid-rollout: pawl has just stopped a pod, whose replacement does not catch up meanwhile. */
export async function inMidRollout(scene: Scene, work: () => Promise<unknown>): Promise<boolean> {
  const isOurs = (note: Note) => note.event === 'stop' && isRolled(scene, note) && !scene.evicted.includes(note.uid);
  const stop = await atNote(scene, isOurs);
  if (!stop) return false;
  writeFile(scene.dir, 'hold', '');
  try {
    const hasStarted = () => scene.journal.notes().findLast(({ pod }) => pod === stop.pod)!.event === 'start';
    // A pod that is scaled away does not return.
    if (!(await whileRunning(scene, hasStarted, 8000))) return false;
    await work();
    return true;
  } finally {
    rmSync(join(scene.dir, 'hold'));
  }
}
