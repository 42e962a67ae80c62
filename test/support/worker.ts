import type { Env } from './environment.js';
import { spawnPawl } from './pawl.js';
import type { Outcome, Running } from './process.js';
import { uniqueName } from './scratch.js';
import { untilTemporal } from './temporal.js';

export interface WorkerOptions {
  /** Default: a new one. Give another worker's to make a second worker on that queue. */
  taskQueue?: string;
  /** Default: the run's server. */
  temporalAddress?: string;
  /** Default: the run's cluster. */
  kubeconfig?: string;
  /** Flags for `pawl worker`. */
  args?: string[];
  env?: Env;
  /** The path of another build's CLI. Default: this checkout's. */
  cli?: string;
  /** See `RunOptions`. Default: true. */
  urgent?: boolean;
}

export interface TestWorker {
  taskQueue: string;
  /** Sends a command to this worker: `pawl(args, { env: worker.env })`. */
  env: { PAWL_TASK_QUEUE: string; TEMPORAL_ADDRESS: string };
  /** The present process. */
  process(): Running;
  /** All that the worker has printed, across restarts. */
  log(): string;
  /** Default: SIGKILL. */
  kill(signal?: NodeJS.Signals): Promise<Outcome>;
  /** SIGSTOP and SIGCONT. */
  freeze(): void;
  thaw(): void;
  /** Kills the worker if it runs, starts another, and waits until that one polls. */
  restart(): Promise<void>;
}

const workflowQueue = 1;

/** Starts `pawl worker` and waits until it polls. The caller kills it. */
export async function launchWorker(options: WorkerOptions = {}): Promise<TestWorker> {
  const { taskQueue = uniqueName('test'), temporalAddress = process.env.TEMPORAL_ADDRESS! } = options;
  const env = { PAWL_TASK_QUEUE: taskQueue, TEMPORAL_ADDRESS: temporalAddress };
  // A worker that watched the whole cluster would repair other tests' releases.
  const PAWL_NO_WATCH = String(!options.args?.includes('--watch-namespace'));
  // Many tests kill their worker, and would wait for a shared server's timeout.
  const PAWL_HEARTBEAT_TIMEOUT = '4s';
  const workerEnv = {
    ...env,
    PAWL_NO_WATCH,
    PAWL_HEARTBEAT_TIMEOUT,
    KUBECONFIG: options.kubeconfig ?? process.env.KUBECONFIG,
    ...options.env,
  };
  const lives: Running[] = [];
  const current = () => lives.at(-1)!;
  const log = () => lives.map((life) => life.stdout() + life.stderr()).join('');

  const restart = async () => {
    await lives.at(-1)?.kill();
    const worker = spawnPawl(['worker', ...(options.args ?? [])], {
      env: workerEnv,
      cli: options.cli,
      urgent: options.urgent ?? true,
    });
    lives.push(worker);
    try {
      await untilTemporal(temporalAddress, `a worker to poll ${taskQueue}`, async (client) => {
        if (!worker.alive()) return true;
        const { pollers } = await client.workflowService.describeTaskQueue({
          namespace: options.env?.TEMPORAL_NAMESPACE ?? 'default',
          taskQueue: { name: taskQueue },
          taskQueueType: workflowQueue,
        });
        // Temporal lists dead pollers for minutes, so look for this process.
        return pollers.some((poller) => poller.identity?.includes(String(worker.pid)));
      });
      if (!worker.alive()) throw new Error('It exited.');
    } catch (cause) {
      await worker.kill();
      throw new Error(`The worker did not start:\n${log()}`, { cause });
    }
  };

  await restart();
  return {
    taskQueue,
    env,
    process: current,
    log,
    kill: (signal) => current().kill(signal),
    freeze: () => current().signal('SIGSTOP'),
    thaw: () => current().signal('SIGCONT'),
    restart,
  };
}
