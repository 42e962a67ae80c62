import { setMaxListeners } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import type { Worker } from '@temporalio/worker';
import { pino } from 'pino';
import type { Services } from '../activities/adapter.js';
import { Session } from '../client/session.js';
import { openClusters } from '../kube/connection/connect.js';
import { useSigningKeys } from '../release/store/signature.js';
import { messageOf } from '../spec/errors.js';
import { build } from '../tools/build.js';
import type { WorkerOptions } from './context.js';
import { watchForDrift } from './drift/release-index.js';
import { serveHealth } from './health.js';
import { heartbeatTimeoutMs } from './heartbeat-timeout.js';
import { metrics } from './metrics.js';
import { openNotifier } from './notify/notifier.js';
import { limitedConnect, temporalServices } from './services.js';
import { signingKeys } from './signing-keys.js';
import { runStartupFiles } from './startup/run-files.js';
import { createWorker } from './temporal-worker.js';

/** These start once the worker polls. A failure in one is logged, and does not stop the worker. */
const backgroundTasks = { startup: runStartupFiles, drift: watchForDrift };

export async function runWorker(options: WorkerOptions): Promise<void> {
  const { kubeconfig, context, namespace, taskQueue, limits, signal, readyFile } = options;
  const formatters = { level: (label: string) => ({ level: label }) };
  const log = pino({ level: options.logLevel, formatters, timestamp: pino.stdTimeFunctions.isoTime }, process.stderr);
  const notifier = openNotifier(options.notifyUrlFile, log);
  const keys = signingKeys((problem) => log.warn(problem));
  useSigningKeys(keys.map(({ secret }) => secret));
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  if (signal.aborted) return;
  signal.addEventListener('abort', () => stop.abort());

  const onNotice = (notice: string): void => log.info(notice);
  const session = new Session({ kubeconfig, context, namespace, taskQueue, backgroundWorker: false, onNotice });
  const clusters = openClusters({ kubeconfig, waitForFiles: true });
  const temporal = await session.temporal();
  let worker: Worker | undefined;
  const assertReady = async (): Promise<void> => {
    await temporal.call(({ workflowService }) => workflowService.getSystemInfo({}), 2000);
    if (worker?.getState() !== 'RUNNING') throw new Error(stop.signal.aborted ? 'stopping' : 'starting');
  };
  const health = options.listen && (await serveHealth(options.listen, assertReady));
  const heartbeatTimeout = heartbeatTimeoutMs(!!(readyFile ?? temporal.background));
  const services: Services = {
    limits,
    stopping: stop.signal,
    connect: limitedConnect(clusters, limits, context),
    ...temporalServices(temporal),
    onSpent: (clock, ms) => metrics.spent(clock, ms),
  };

  try {
    worker = await createWorker(temporal, services, { heartbeatTimeout, log, notifier });
    if (!worker || stop.signal.aborted) return;
    const running = worker.run();
    stop.signal.addEventListener('abort', () => {
      if (worker?.getState() !== 'RUNNING') return;
      log.info('stopping; running steps go to another worker');
      worker.shutdown();
    });
    const { address } = temporal.background ?? temporal.settings!;
    const about = { version: build().version, address, taskQueue: temporal.taskQueue, notifies: !!notifier };
    log.info({ ...about, limits, signingKeys: keys.map(({ id }) => id), listen: health?.address() }, 'worker ready');
    if (readyFile) {
      writeFileSync(readyFile, '');
      setInterval(() => existsSync(readyFile) || stop.abort(), 2000).unref();
    }
    // The log field is named `duty` because a released version logs that name.
    for (const [duty, run] of Object.entries(backgroundTasks)) {
      run({ session, services, options, log: log.child({ duty }) }).catch((error: unknown) => {
        if (!stop.signal.aborted) log.error({ duty, error: messageOf(error) }, 'background task failed');
      });
    }
    await running.catch((error: unknown) => {
      // Shutdown fails while Temporal is unreachable. The activities then time out, as they do after a kill.
      if (!stop.signal.aborted) throw error;
      log.warn({ error: messageOf(error) }, 'stopped without handing every step over');
    });
    log.info('worker stopped');
  } finally {
    stop.abort();
    health?.close();
    clusters.close();
    await Promise.all([session.close(), notifier?.close()]);
  }
}
