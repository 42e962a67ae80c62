// Temporal's client is slow to load, so nothing here imports it before the background processes have been started.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { type Background, type BackgroundOptions, ensureBackground, localTaskQueue } from '../../local/background.js';
import { defaultTaskQueue } from '../../spec/names.js';
import { type TemporalSettings, temporalSettings } from './settings.js';

export interface ConnectionOptions {
  /** Default: KUBECONFIG, or else ~/.kube/config. */
  kubeconfig?: string;
  /** Default: PAWL_TASK_QUEUE, or else `pawl`. */
  taskQueue?: string;
  /** A Temporal client of your own, which pawl does not close. Default: one made from Temporal's standard variables. */
  temporal?: Client;
  /** False starts the background server without its worker, for a caller that is a worker itself. */
  backgroundWorker?: boolean;
  /** Called when pawl does something slow by itself, such as starting the background server. */
  onNotice?: (notice: string) => void;
}

export interface Endpoint {
  taskQueue: string;
  /** Undefined when the caller passed its own client. */
  settings?: TemporalSettings;
  background?: Background;
}

/** By default the development server deletes a closed workflow after a day. */
const retention = '90 days';
const retryTimeoutMs = 15_000;

/** Where Temporal is: the server that the settings name, or else the background one, which this starts. */
export async function findTemporal(options: ConnectionOptions): Promise<Endpoint> {
  const queue = options.taskQueue ?? (process.env.PAWL_TASK_QUEUE || defaultTaskQueue);
  if (options.temporal) return { taskQueue: queue };
  const settings = temporalSettings();
  if (settings.address) return { taskQueue: queue, settings };
  const taskQueue = localTaskQueue(queue, options.kubeconfig);
  return { taskQueue, settings, background: await openBackground(options, settings, taskQueue) };
}

/** Runs `ensureBackground` with the two steps that need a Temporal client, which src/local may not import. */
export function openBackground(
  options: ConnectionOptions,
  settings: TemporalSettings,
  taskQueue: string,
  purpose?: BackgroundOptions['purpose'],
): Promise<Background> {
  const { namespace } = settings;
  return ensureBackground({
    ...options,
    taskQueue,
    purpose,
    temporalNamespace: namespace,
    prepare: (address) =>
      callWithRetry({ ...settings, address }, async ({ workflowService }) => {
        const config = { workflowExecutionRetentionTtl: (await import('./client.js')).msToTs(retention) };
        await workflowService.updateNamespace({ namespace, config });
      }),
    isBusy: (address, queue) =>
      callWithRetry({ ...settings, address, namespace: queue.temporalNamespace }, async ({ workflow }) => {
        const query = `ExecutionStatus = "Running" AND WorkflowType != "renewLeases" AND TaskQueue = ${JSON.stringify(queue.taskQueue)}`;
        return (await workflow.count(query)).count > 0;
      }),
  });
}

/** Retries every error, because a server that has just started accepts connections before it can answer. */
async function callWithRetry<T>(settings: TemporalSettings, work: (client: Client) => Promise<T>): Promise<T> {
  const { explainTemporalError, temporalClient } = await import('./client.js');
  const client = temporalClient(settings);
  try {
    for (const deadline = Date.now() + retryTimeoutMs; ; await sleep(30)) {
      try {
        return await client.withDeadline(deadline, () => work(client));
      } catch (error) {
        if (Date.now() >= deadline) throw explainTemporalError(error, client);
      }
    }
  } finally {
    await client.connection.close();
  }
}
