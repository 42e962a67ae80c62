import { parseDuration } from '../spec/duration.js';
import { PawlError } from '../spec/errors.js';
import { heartbeatTimeoutVariable, quickHeartbeatTimeoutMs, sharedHeartbeatTimeoutMs } from '../spec/heartbeat.js';

const maxTimeoutMs = 600_000;

export function heartbeatTimeoutMs(isBackground: boolean, text = process.env.PAWL_HEARTBEAT_TIMEOUT): number {
  if (!text) return isBackground ? quickHeartbeatTimeoutMs : sharedHeartbeatTimeoutMs;
  const ms = parseDuration(text);
  if (ms !== undefined && ms >= quickHeartbeatTimeoutMs && ms <= maxTimeoutMs) return ms;
  throw new PawlError('input', 'PAWL_HEARTBEAT_TIMEOUT must be a duration from 4s to 10m, such as 30s');
}

/**
 * The SDK has no way to give workflows a worker's setting, so this adds it to the end of their code. Workers may differ
 * in it, because a replay does not compare an activity's timeouts.
 */
export function withHeartbeatTimeout(bundle: string, timeoutMs: number): string {
  const end = bundle.lastIndexOf('\n//# sourceMappingURL=');
  return `${bundle.slice(0, end)}\n;globalThis.${heartbeatTimeoutVariable} = ${timeoutMs};${bundle.slice(end)}`;
}
