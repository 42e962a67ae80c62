import { asyncLocalStorage, type Context } from '@temporalio/activity';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { adapt, type Services } from '../../src/activities/adapter.js';
import { tickMs } from '../../src/activities/heartbeat-schedule.js';
import type { ActivityContext } from '../../src/runtime/activity-context.js';
import { keepAliveMs, renewalTimeoutMs, sharedHeartbeatTimeoutMs } from '../../src/spec/heartbeat.js';
import { defaultLeaseMs, renewIntervalMs } from '../../src/spec/lease.js';
import type { Heartbeat } from '../../src/spec/status.js';
import { heartbeatTimeoutMs } from '../../src/worker/heartbeat-timeout.js';

const hourMs = 3_600_000;

beforeEach(() => void vi.useFakeTimers());
afterEach(() => {
  vi.restoreAllMocks();
  vi.useRealTimers();
});

/** An activity that waits until it is stopped, on a fake clock. */
function waiting(timeoutMs = sharedHeartbeatTimeoutMs, heartbeatDetails?: Heartbeat) {
  const beats: (Heartbeat & { at: number; clocks: Record<string, number> })[] = [];
  const [cancellation, stopping] = [new AbortController(), new AbortController()];
  const server = { isCancelled: false, isDescribable: true };
  const context = {
    info: { heartbeatTimeoutMs: timeoutMs, heartbeatDetails },
    cancellationSignal: cancellation.signal,
    heartbeat(details: (typeof beats)[number]) {
      beats.push({ ...structuredClone(details), at: performance.now() });
      if (server.isCancelled) cancellation.abort();
    },
  };
  const isWanted = () => (server.isDescribable ? Promise.resolve(!server.isCancelled) : Promise.reject(new Error()));
  let activity!: ActivityContext;
  const run = adapt({ stopping: stopping.signal, isWanted } as unknown as Services, (given) => {
    activity = given;
    return new Promise((_, reject) => given.signal.addEventListener('abort', reject));
  });
  const ended = asyncLocalStorage.run(context as unknown as Context, () => run({})).catch(() => undefined);
  return { activity, beats, server, stopping, ended };
}

test.each<[string, (second: number) => Heartbeat]>([
  ['nothing changes', () => ({ waitingFor: 'db-0 to be Ready' })],
  ['a reading always changes', (second) => ({ waitingFor: `db-0 reports ${second * 1.5}` })],
  ['a gate flaps', (second) => ({ waitingFor: second % 2 ? 'db-0 reports 7' : 'the gates to hold' })],
  ['every report is new', (second) => ({ waitingFor: `request x${second} failed`, done: second })],
])("an hour's wait in a stack, with its two Leases, costs under 500 heartbeats when %s", async (_, report) => {
  const { activity, beats } = waiting();
  for (let second = 0; second < hourMs / 1000; second++) {
    activity.report(report(second));
    await vi.advanceTimersByTimeAsync(1000);
  }

  const renewals = hourMs / keepAliveMs(renewalTimeoutMs(defaultLeaseMs, sharedHeartbeatTimeoutMs));
  expect(beats.length + 2 * renewals).toBeLessThan(500);
  const gaps = beats.slice(1).map(({ at }, index) => at - beats[index]!.at);
  expect(Math.max(...gaps)).toBeLessThanOrEqual(20_000);
  expect(activity.signal.aborted).toBe(false);
});

test('an event is sent at once, however long a reading has been changing', async () => {
  const { activity, beats } = waiting();
  for (let second = 0; second < 600; second++) {
    activity.report({ waitingFor: `db-2 reports ${second} for 1m${second}s` });
    await vi.advanceTimersByTimeAsync(1000);
  }
  for (const waitingFor of ['db-1 reports 0 for 1s', 'db-0 reports 0 for 1s', 'the gates to hold']) {
    activity.report({ waitingFor });
    await vi.advanceTimersByTimeAsync(400);
    expect(beats.at(-1)!.waitingFor).toBe(waitingFor);
  }
});

test.each([
  { timeoutMs: 4000, isDescribable: true },
  { timeoutMs: 30_000, isDescribable: true },
  { timeoutMs: 30_000, isDescribable: false },
])('a cancellation arrives within a second: %o', async ({ timeoutMs, isDescribable }) => {
  const { activity, server } = waiting(timeoutMs);
  await vi.advanceTimersByTimeAsync(65_000);
  expect(activity.signal.aborted).toBe(false);

  Object.assign(server, { isCancelled: true, isDescribable });
  await vi.advanceTimersByTimeAsync(1000);
  expect(activity.signal.aborted).toBe(true);
});

test.each([
  { timeoutMs: 4000, frozenAfterMs: 0, lastSent: -2 },
  { timeoutMs: 4000, frozenAfterMs: tickMs, lastSent: -1 },
  { timeoutMs: 30_000, frozenAfterMs: 0, lastSent: -2 },
  { timeoutMs: 30_000, frozenAfterMs: tickMs, lastSent: -1 },
])('a frozen worker writes nothing past the timeout of the last heartbeat that left it: %o', async (row) => {
  const { activity, beats } = waiting(row.timeoutMs);
  await vi.advanceTimersByTimeAsync(35_000);
  for (const count = beats.length; beats.length === count;) await vi.advanceTimersToNextTimerAsync();
  await vi.advanceTimersByTimeAsync(row.frozenAfterMs);
  const { at } = beats.at(row.lastSent)!;
  const now = vi.spyOn(performance, 'now');

  now.mockReturnValue(at + row.timeoutMs - 1);
  expect(() => activity.assertActive()).not.toThrow();
  now.mockReturnValue(at + row.timeoutMs + 1);
  expect(() => activity.assertActive()).toThrow();
});

test('a worker that stops hands over the time on each clock', async () => {
  const { activity, beats, stopping, ended } = waiting();
  activity.chargeTime('gate');
  await vi.advanceTimersByTimeAsync(15_000);

  stopping.abort();
  await ended;
  expect(beats.at(-1)!.clocks).toEqual({ gate: 15_000 });
});

test('the next attempt shows the pods as the last one saw them, until it has read them', async () => {
  const pods = [{ statefulSet: 'db', name: 'db-0', revision: 'old', updated: false, ready: false, readings: [] }];
  const { beats } = waiting(4000, { pods });
  await vi.advanceTimersByTimeAsync(400);
  expect(beats.map((beat) => beat.pods)).toEqual([pods]);
});

test('the next worker renews a Lease before it expires, whatever the settings', () => {
  const retryMs = 1000;
  for (const leaseMs of [5000, 12_000, defaultLeaseMs, hourMs]) {
    for (const timeoutMs of [4000, 30_000, 600_000]) {
      const takeoverMs = renewalTimeoutMs(leaseMs, timeoutMs) + retryMs;
      expect(renewIntervalMs(leaseMs) + takeoverMs).toBeLessThanOrEqual(leaseMs);
    }
  }
});

test('the timeout is short on the background server, and a worker may choose it', () => {
  expect([heartbeatTimeoutMs(true, ''), heartbeatTimeoutMs(false, '')]).toEqual([4000, 30_000]);
  expect([heartbeatTimeoutMs(true, '2m'), heartbeatTimeoutMs(false, '4s')]).toEqual([120_000, 4000]);
  for (const text of ['3s', '11m', 'soon']) expect(() => heartbeatTimeoutMs(false, text)).toThrow('from 4s to 10m');
});
