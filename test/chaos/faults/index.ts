import { setTimeout as sleep } from 'node:timers/promises';
import { apiFaults } from './api.js';
import { engineFaults, upgradeWorker } from './engine.js';
import { peopleFaults } from './people.js';
import { podFaults } from './pods.js';
import type { Fault, Scene } from './scene.js';

/** These go on side by side. `share` is a track's part of `--faults`, or of `--api-faults`. */
const tracks = [
  { faults: { ...engineFaults, ...peopleFaults }, share: 1, gapMs: 0 },
  { faults: podFaults, share: 0.5, gapMs: 0 },
  { faults: apiFaults, share: 0.5, gapMs: 1500 },
  { faults: apiFaults, share: 0.5, gapMs: 1500 },
];

export const workerUpgraded = 'released worker replaced';
export const apiRestarted = 'API server restarted';
export const faultNames = [
  ...new Set(tracks.flatMap(({ faults }) => Object.keys(faults))),
  workerUpgraded,
  apiRestarted,
];

/** Gives the function that strikes one command. Over a run, the kinds that have been tried least go first. */
export function faultsOfRun(count: number, kinds = faultNames, apiCount = count * 3) {
  const tries = new Map<string, number>();

  function choose(scene: Scene, faults: Record<string, Fault>): string | undefined {
    const names = Object.keys(faults).filter((name) => {
      const { suits } = faults[name]!;
      return kinds.includes(name) && (!suits || suits(scene));
    });
    const least = Math.min(...names.map((name) => tries.get(name) ?? 0));
    const rarest = names.filter((name) => (tries.get(name) ?? 0) === least);
    return rarest[scene.random(rarest.length)];
  }

  async function play(scene: Scene, { faults, share, gapMs }: (typeof tracks)[number]) {
    const { attempts, operation, command, random } = scene;
    const isFirstTrack = faults === tracks[0]!.faults;
    if (isFirstTrack && command.onRelease === 'upgrades' && (await upgradeWorker.strike(scene)))
      operation.faults.push(workerUpgraded);
    for (let left = Math.floor((faults === apiFaults ? apiCount : count) * share); left > 0 && attempts.alive();) {
      const name = choose(scene, faults);
      if (!name) return;
      const struck = await faults[name]!.strike(scene);
      if (struck) operation.faults.push(name);
      // One that the end of the command has cut short keeps its turn.
      if (struck || attempts.alive()) tries.set(name, (tries.get(name) ?? 0) + (struck ? 1 : 0.5));
      if (struck) left--;
      await Promise.race([sleep(100 + random(gapMs)), attempts.done]);
    }
  }

  return (scene: Scene) => Promise.all(tracks.map((track) => play(scene, track)));
}
