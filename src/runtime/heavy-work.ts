import { channel } from 'node:diagnostics_channel';

/** The `pawl` program listens, and tunes V8 for long work. A program that uses the library keeps its own settings. */
export const heavyWorkChannel = channel('pawl:heavy-work');

const manyObjects = 500;

export function announceObjects(count: number): void {
  if (count >= manyObjects) heavyWorkChannel.publish(undefined);
}
