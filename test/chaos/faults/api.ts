// What a bad API server does to the worker's requests.
import type { Rule, SeenRequest } from '../../support/fault-proxy.js';
import { type Fault, isFromWorker, isWork, whileRunning } from './scene.js';

/** Most requests read a gate or renew a Lease, so a fault chooses what it aims at. */
const aims: ((request: SeenRequest) => boolean)[] = [
  ({ write, path }) => write && !path.includes('/leases'),
  ({ write, path }) => write && !path.includes('/leases'),
  ({ write, upgrade }) => !write && !upgrade,
  ({ upgrade }) => upgrade,
  ({ write }) => write,
];

/** A request meets one fault, or a second would count that never happened. */
const taken = new WeakSet<SeenRequest>();

function fromTheProxy(rule: Rule): Fault {
  return {
    async strike(scene) {
      const { rig, random, attempts } = scene;
      const choices = rule.write ? [aims[0]!, aims[0]!, aims[4]!] : aims;
      const aim = choices[random(choices.length)]!;
      const times = 1 + random(3);
      const when = (request: SeenRequest) =>
        isFromWorker(scene, request) && aim(request) && !taken.has(request) && !!taken.add(request);
      const injected = rig.proxy.inject({ times, when, before: attempts.disturb, ...rule });
      const struck = await whileRunning(scene, () => injected.hits() > 0, 3000);
      if (struck) await whileRunning(scene, () => injected.hits() === times, 400);
      injected.remove();
      return struck;
    },
  };
}

export const apiFaults: Record<string, Fault> = {
  '409': fromTheProxy({ write: true, fault: 409 }),
  '429': fromTheProxy({ fault: { status: 429, retryAfter: 1 } }),
  '500': fromTheProxy({ fault: 500 }),
  'connection reset': fromTheProxy({ fault: 'reset' }),
  'request delayed': fromTheProxy({ delayMs: 800 }),
  'reply lost': fromTheProxy({ write: true, fault: 'lose-reply' }),
  'watch expired': {
    async strike(scene) {
      const { proxy } = scene.rig;
      const isWatching = () =>
        proxy.openWatches() > 0 && proxy.requests.some((each) => each.watch && isWork(scene, each));
      if (!(await whileRunning(scene, isWatching, 3000))) return false;
      proxy.expireWatches();
      return true;
    },
  },
};
