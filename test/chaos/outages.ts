import { until } from '../support/until.js';

export type Outages = ReturnType<typeof trackOutages>;

/** Restarts of the API server, which all the runs on a cluster meet together. */
export function trackOutages() {
  const listeners = new Set<() => void>();
  let begun = 0;
  let ended = 0;
  return {
    count: () => begun,
    isOn: () => begun > ended,
    /** Returns the function that removes the listener. */
    onStart(listener: () => void) {
      listeners.add(listener);
      return () => void listeners.delete(listener);
    },
    async cause(restart: () => Promise<unknown>) {
      begun++;
      for (const listener of listeners) listener();
      await restart().finally(() => ended++);
    },
    /** Does the work while the API server is up. Undefined if it was restarted meanwhile. */
    async unlessOverlapping<T>(work: () => Promise<T>): Promise<T | undefined> {
      await until(() => begun === ended);
      const before = begun;
      const result = await work();
      return begun === before ? result : undefined;
    },
  };
}
