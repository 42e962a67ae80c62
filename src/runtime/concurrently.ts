/** Enough to keep every connection busy, and few enough that no request goes stale in the queue. */
const maxInFlight = 32;

/** After a failure it starts no more items, but waits for those running, so that the caller knows of every write. */
export async function concurrently<Item, Result>(
  items: Item[],
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const failures: unknown[] = [];
  const results = new Array<Result>(items.length);
  let next = 0;
  // A queue such as p-limit's would hold several promises for every item that is still waiting.
  async function takeItems(): Promise<void> {
    try {
      while (next < items.length && failures.length === 0) {
        const index = next++;
        results[index] = await work(items[index]!);
      }
    } catch (error) {
      failures.push(error);
    }
  }
  await Promise.all(Array.from({ length: Math.min(maxInFlight, items.length) }, takeItems));
  if (failures.length > 0) throw failures[0];
  return results;
}

/** Like `Promise.all`, but throws the first failure only once all the work has ended. */
export async function allToTheEnd<Result>(work: Promise<Result>[]): Promise<Result[]> {
  return (await Promise.allSettled(work)).map((outcome) => {
    if (outcome.status === 'rejected') throw outcome.reason;
    return outcome.value;
  });
}
