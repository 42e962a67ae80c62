import { keepAliveMs } from '../spec/heartbeat.js';
import type { Heartbeat } from '../spec/status.js';

/** How often an attempt asks its schedule. */
export const tickMs = 400;
/** How many events in a row are sent at once. */
const maxBurst = 10;
/** One more may be sent at once after this many keep-alive intervals. */
const intervalsPerEvent = 6;
/** A number that stands alone, and so is not the ordinal in a pod's name. */
const numbers = /(?<![\w-])-?\d[\w.+-]*/g;

/**
 * Decides when an attempt sends a heartbeat. An event, such as a pod that turns Ready, is sent at once, unless they
 * never stop. A change of numbers alone, such as a gate's reading, is sent less often as the wait grows older. So an
 * hour has a bounded cost whatever the cluster does. Times are in milliseconds since the attempt began.
 */
export class HeartbeatSchedule {
  readonly keepAliveMs: number;
  private sent?: { at: number; text: string; event: string };
  private burst = maxBurst;

  constructor(timeoutMs: number) {
    this.keepAliveMs = keepAliveMs(timeoutMs);
  }

  /** Whether to send a heartbeat now. If so, or if `isForced`, it counts as sent. */
  take(now: number, report: Heartbeat, clocks: string[], isForced = false): boolean {
    const { sent } = this;
    const text = JSON.stringify([report, clocks]);
    const isChanged = text !== sent?.text;
    const event = isChanged ? [report.done, report.total, text.replace(numbers, '')].join() : sent.event;
    const quietMs = now - (sent?.at ?? 0);
    const burst = Math.min(maxBurst, this.burst + quietMs / (this.keepAliveMs * intervalsPerEvent));
    const isDue = isForced || !sent || quietMs + tickMs > this.keepAliveMs || (isChanged && quietMs >= now / 5);
    if (!isDue && (event === sent.event || burst < 1)) return false;
    this.burst = isDue ? burst : burst - 1;
    this.sent = { at: now, text, event };
    return true;
  }
}
