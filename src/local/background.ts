import { existsSync } from 'node:fs';
import { PawlError, transient } from '../spec/errors.js';
import { build } from '../tools/build.js';
import { hash, homePath, openHome, readRecord, writeRecord } from '../tools/home.js';
import { withFileLock } from '../tools/lock.js';
import { isRunning } from '../tools/processes.js';
import { commandServerLog, readCommandServer, stopCommandServer } from './command-server.js';
import { stopDaemon } from './daemon.js';
import { currentSettings, describeDifferences } from './environment.js';
import {
  addressOf,
  readServer,
  serverLog,
  type ServerRecord,
  serves,
  startServer,
  uiOf,
  untilServing,
} from './server.js';
import {
  isWorkerReady,
  kubeconfigPaths,
  readWorker,
  readWorkers,
  removeWorker,
  startWorker,
  workerLog,
  type WorkerQueue,
  type WorkerRecord,
} from './workers.js';

export interface Background {
  address: string;
  ui: string;
}

export interface BackgroundOptions {
  taskQueue: string;
  temporalNamespace: string;
  kubeconfig?: string;
  backgroundWorker?: boolean;
  /**
   * A dead server or worker is always restarted. This says when a live worker is replaced too:
   * - unset, as a command begins: if its build differs.
   * - `start`, before a new workflow: if its build or its environment differs.
   * - `follow`: never, so that two commands that follow workflows do not keep replacing each other's worker.
   */
  purpose?: 'start' | 'follow';
  onNotice?: (notice: string) => void;
  isBusy: (address: string, queue: WorkerQueue) => Promise<boolean>;
  prepare: (address: string) => Promise<void>;
}

export interface BackgroundStatus {
  home: string;
  server?: Background & { running: boolean; pid: number; log: string };
  workers: (WorkerQueue & { running: boolean; pid: number; log: string })[];
  commandServer?: { running: boolean; pid: number; log: string };
}

/** `temporal server start-dev` listens only on TCP, with no TLS and no authorizer, so its ports cannot be closed. */
export const openPortsWarning =
  'every user of this machine can reach the background server, and act with your kubeconfig through it; ' +
  'on a shared machine, set TEMPORAL_ADDRESS to a server with authentication';

/** A workflow's input never names a kubeconfig, so each kubeconfig gets its own task queue and worker. */
export function localTaskQueue(base: string, kubeconfig: string | undefined): string {
  return `${base}-${hash(kubeconfigPaths(kubeconfig)).slice(0, 8)}`;
}

/** If the server and its workers already run, this only reads a few small files. */
export async function ensureBackground(options: BackgroundOptions): Promise<Background> {
  const { taskQueue, temporalNamespace, onNotice } = options;
  const own: WorkerQueue = { taskQueue, temporalNamespace, kubeconfigs: kubeconfigPaths(options.kubeconfig) };
  if (options.purpose === 'follow' && !existsSync(homePath('server.json'))) {
    throw new PawlError('failed', `${homePath()} is gone, and the background server's records with it`);
  }
  openHome();
  const known = readServer();
  // A worker that is not ready cannot answer yet, so wait for the lock of the command that is starting it.
  const isReady = options.backgroundWorker === false || isWorkerReady(own);
  if (isReady && serves(known, temporalNamespace) && queuesToRestart(own, known, options).length === 0)
    return addresses(known);

  const restart = async (): Promise<Background> => {
    if (options.purpose === 'follow' && readRecord<{ stopped: boolean }>('state.json')?.stopped) {
      throw new PawlError(transient, 'the background server was stopped by `pawl local down`');
    }
    writeRecord('state.json', { stopped: false });
    let server = readServer();
    if (!serves(server, temporalNamespace)) {
      onNotice?.(`starting a background Temporal server in ${homePath()}; stop it with \`pawl local down\``);
      onNotice?.(`warning: ${openPortsWarning}`);
      server = await startServer(temporalNamespace, onNotice);
      await startBeside(server, own, options);
    }
    const address = addressOf(server);
    for (const queue of queuesToRestart(own, server, options)) {
      if (queue !== own && !(await options.isBusy(address, queue))) {
        await removeWorker(queue);
        continue;
      }
      const worker = readWorker(queue);
      if (worker && isRunning(worker)) {
        onNotice?.(`replacing the background worker: ${whyStale(worker, address, options) ?? 'it is out of date'}`);
      }
      await startWorker(queue, address);
    }
    return addresses(server);
  };
  return withFileLock('local', restart, onNotice);
}

/** Each takes about a second, so a worker that is not running starts at the same time as the server. */
async function startBeside(server: ServerRecord, own: WorkerQueue, options: BackgroundOptions): Promise<void> {
  const needsWorker = options.backgroundWorker !== false && !isRunning(readWorker(own));
  const serving = untilServing(server, options.prepare).catch(async (error: unknown) => {
    if (needsWorker) await stopDaemon(readWorker(own));
    throw error;
  });
  // If the worker fails, perhaps because it came too early, the caller starts it again and reports that.
  await Promise.allSettled([serving, needsWorker && startWorker(own, addressOf(server))]);
  await serving;
}

/** The queues that need a new worker: the caller's own, and any other whose worker has died. */
function queuesToRestart(own: WorkerQueue, server: ServerRecord, options: BackgroundOptions): WorkerQueue[] {
  const alive = (worker?: WorkerRecord): worker is WorkerRecord =>
    isRunning(worker) && worker.address === addressOf(server);
  const ownWorker = readWorker(own);
  const isUsable =
    options.backgroundWorker === false || (alive(ownWorker) && !whyStale(ownWorker, addressOf(server), options));
  const others = readWorkers().filter((worker) => workerLog(worker) !== workerLog(own) && !alive(worker));
  return isUsable ? others : [own, ...others];
}

function whyStale(worker: WorkerRecord, address: string, { purpose }: BackgroundOptions): string | undefined {
  if (worker.address !== address) return 'the Temporal server has a new address';
  if (purpose !== 'follow' && worker.build !== build().id) return 'it runs another build of pawl';
  if (purpose !== 'start') return undefined;
  const differences = describeDifferences(worker.settings ?? {}, currentSettings(worker.kubeconfigs));
  return differences && `${differences} changed since it started`;
}

/** Running workflows stay in the database, and continue after the next command. */
export async function stopBackground(): Promise<void> {
  if (!existsSync(homePath('server.json'))) return;
  openHome();
  await withFileLock('local', async () => {
    writeRecord('state.json', { stopped: true });
    // Workers go first, because they hand their work back to the server.
    await Promise.all([stopCommandServer(), ...readWorkers().map(stopDaemon)]);
    await stopDaemon(readServer());
  });
}

export function backgroundStatus(): BackgroundStatus {
  if (existsSync(homePath())) openHome();
  const server = readServer();
  const commands = readCommandServer();
  return {
    home: homePath(),
    server: server && { ...addresses(server), running: isRunning(server), pid: server.pid, log: serverLog() },
    workers: readWorkers().map((worker) => {
      const { taskQueue, temporalNamespace, kubeconfigs, pid } = worker;
      return { taskQueue, temporalNamespace, kubeconfigs, pid, running: isRunning(worker), log: workerLog(worker) };
    }),
    commandServer: commands && { running: isRunning(commands), pid: commands.pid, log: commandServerLog() },
  };
}

function addresses(server: ServerRecord): Background {
  return { address: addressOf(server), ui: uiOf(server) };
}
