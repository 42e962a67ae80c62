import { spawnSync } from 'node:child_process';
import { availableParallelism } from 'node:os';

/**
 * The suite runs dozens of processes that mostly wake each other, and it is short of CPU and not of memory. All that it
 * starts inherits these settings.
 */
export function saveCpu(): void {
  // Go's programs collect their garbage less often, and keep fewer threads looking for work.
  process.env.GOGC ??= '400';
  process.env.GOMAXPROCS ??= String(Math.ceil(availableParallelism() / 2));
  // Under Linux's batch policy, a thread that wakes does not push aside one that runs. Elsewhere there is no chrt.
  spawnSync('chrt', ['--batch', '--all-tasks', '--pid', '0', String(process.pid)]);
}
