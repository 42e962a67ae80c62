// A command may run in the command server, which has neither the user's terminal nor the user's open files.
import { channel } from 'node:diagnostics_channel';
import { realpathSync, statSync } from 'node:fs';
import { resolve } from 'node:path';

export const ownProcessChannel = channel('pawl:own-process');

/**
 * In the command server, a command that has not started its workflow ends here, and runs again in the user's own
 * process. Anywhere else this does nothing.
 */
export function preferOwnProcess(): void {
  ownProcessChannel.publish(undefined);
}

/** Call it before reading a path that a user has named. `/dev/stdin` or a pipe is another file in each process. */
export function beforeReading(path: string): void {
  if (ownProcessChannel.hasSubscribers && !isSameForEveryProcess(path)) preferOwnProcess();
}

function isSameForEveryProcess(path: string): boolean {
  if (path === '/dev/null') return true;
  try {
    const stats = statSync(path);
    const isSpecial = [resolve(path), realpathSync(path)].some((one) => /^\/(proc|dev)\/(?!shm\/)/.test(one));
    return (stats.isFile() || stats.isDirectory()) && !isSpecial;
  } catch {
    return false;
  }
}
