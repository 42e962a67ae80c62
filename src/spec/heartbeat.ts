// An activity that sends no heartbeat for its timeout is given to another worker. Temporal Cloud bills each heartbeat,
// so the timeout is a trade between cost and the time of a takeover.

/** On the background server, for brief activities, and for workflows that pawl 0.1.0 started. */
export const quickHeartbeatTimeoutMs = 4000;

export const sharedHeartbeatTimeoutMs = 30_000;

/** The global variable in which a worker gives its workflows the heartbeat timeout of the activities they schedule. */
export const heartbeatTimeoutVariable = 'pawlHeartbeatTimeoutMs';

/** The longest time between two heartbeats. The rest of the timeout allows for a busy worker or a slow server. */
export function keepAliveMs(timeoutMs: number): number {
  return Math.max(timeoutMs / 4, timeoutMs - Math.max(3000, timeoutMs / 3));
}

/** Short enough that the next worker renews a Lease before it expires (guarantee "one writer"). */
export function renewalTimeoutMs(leaseMs: number, heartbeatTimeoutMs: number): number {
  return Math.min(leaseMs * 0.75, Math.max(leaseMs / 2, heartbeatTimeoutMs * 1.5));
}
