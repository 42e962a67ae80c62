import type { Rule } from '../../support/fault-proxy.js';
import { senderOf } from '../rig.js';
import type { Scene } from './scene.js';

/** Far more than an upgrade has writes. If one differed at every try, the command would otherwise never end. */
const maxCrashes = 500;

/**
 * Kills whoever sends a write, once before the server gets it and once after the server has acted on it. The same write
 * then passes.
 */
export function crashAtEveryWrite({ rig, attempts, operation }: Scene): void {
  const struck = new Map<string, number>();
  const identity = ({ method, path, body }: { method: string; path: string; body: string }) => {
    const volatile = ['resourceVersion', 'managedFields', 'status', ...(method === 'POST' ? ['data'] : [])];
    const essence = JSON.stringify(JSON.parse(body || '{}'), (key, value) =>
      volatile.includes(key) ? undefined : value,
    );
    // Each command stages its blobs under new IDs, so they are told apart by their size.
    const size = method === 'POST' ? Math.round(body.length / 500) : '';
    return `${method} ${path} ${size} ${essence}`.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z|\b[0-9a-f]{20,}\b/g, '');
  };
  const { proxy } = rig;
  for (const [sender, crash] of [
    [rig.sender, () => rig.engine.killWorker()],
    ['cli', () => attempts.cli().kill()],
  ] as const) {
    // Writes that the victim sent beside the fatal one are dropped, and get their own turn later.
    let dying = false;
    const verdicts = new WeakMap<object, string>();
    const verdict = (request: Parameters<NonNullable<Rule['when']>>[0]) => {
      if (senderOf(request) === sender && !verdicts.has(request)) {
        const key = identity(request);
        const moment = dying ? 'dropped' : (['before', 'after'][struck.get(key) ?? 0] ?? 'passes');
        if (moment === 'before' || moment === 'after') {
          if (operation.faults.length === maxCrashes) void attempts.giveUp();
          dying = true;
          struck.set(key, (struck.get(key) ?? 0) + 1);
          operation.faults.push(`crash ${moment} a write`);
        }
        verdicts.set(request, moment);
      }
      return verdicts.get(request);
    };
    const strike = async () => {
      await attempts.disturbing<unknown>(crash);
      dying = false;
    };
    proxy.inject({ write: true, when: (request) => verdict(request) === 'dropped', fault: 'reset' });
    proxy.inject({ write: true, when: (request) => verdict(request) === 'before', before: strike, fault: 'reset' });
    proxy.inject({ write: true, when: (request) => verdict(request) === 'after', after: strike });
  }
}
