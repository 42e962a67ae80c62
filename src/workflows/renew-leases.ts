import { scheduleActivity } from '@temporalio/workflow';
import { renewalTimeoutMs } from '../spec/heartbeat.js';
import type { RenewalInput } from '../spec/lease.js';
import { activityOptions, workerHeartbeatTimeoutMs } from './frame/activities.js';

/**
 * Renews the holder's Leases until the holder closes. A separate workflow adds nothing to the holder's history, and
 * survives its resets.
 */
export function renewLeases(input: RenewalInput): Promise<void> {
  const summary = `Renew the Leases of ${input.holder.workflowId}`;
  const timeoutMs = renewalTimeoutMs(input.durationMs, workerHeartbeatTimeoutMs());
  return scheduleActivity('renewLeases', [input], activityOptions(summary, timeoutMs));
}
