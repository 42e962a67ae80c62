import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  DefaultLogger,
  makeTelemetryFilterString,
  NativeConnection,
  Runtime,
  TransportError,
  Worker,
} from '@temporalio/worker';
import type { WorkflowInfo } from '@temporalio/workflow';
import type { Logger } from 'pino';
import type { Services } from '../activities/adapter.js';
import { createActivities } from '../activities/index.js';
import { payloadCodec } from '../client/temporal/codec.js';
import type { TemporalConnection } from '../client/temporal/connection.js';
import { isTransient } from '../spec/errors.js';
import type { State } from '../spec/status.js';
import { build, builtFile } from '../tools/build.js';
import { withHeartbeatTimeout } from './heartbeat-timeout.js';
import { metrics } from './metrics.js';
import type { Notifier } from './notify/notifier.js';
import { workflowSandbox } from './workflow-sandbox.js';

const levels = { TRACE: 'trace', DEBUG: 'debug', INFO: 'debug', WARN: 'warn', ERROR: 'error' } as const;

interface WorkerSettings {
  /** In milliseconds, for the activities that this worker's workflows schedule. */
  heartbeatTimeout: number;
  log: Logger;
  notifier?: Notifier;
}

/** Waits for Temporal, which may start after the worker. Returns undefined if the worker is stopped first. */
export async function createWorker(
  temporal: TemporalConnection,
  services: Services,
  { heartbeatTimeout, log, notifier }: WorkerSettings,
): Promise<Worker | undefined> {
  const filter = makeTelemetryFilterString({ core: 'WARN', other: 'ERROR' });
  const telemetryOptions = { logging: { filter, forward: {} } };
  // Drops task tokens, and everything of an error but its message.
  const logger = new DefaultLogger('TRACE', ({ level, message, meta: { error, taskToken, ...fields } = {} }) => {
    const cause: unknown = error instanceof Error ? error.message : error;
    log[levels[level]]({ ...fields, error: cause }, message);
  });
  Runtime.install({ logger, shutdownSignals: [], telemetryOptions });
  let connection: NativeConnection | undefined;
  for (let attempt = 0; !connection; attempt++) {
    if (services.stopping.aborted) return undefined;
    try {
      await temporal.pollers();
      const { address, tls, apiKey, metadata } = { ...temporal.settings, ...temporal.background };
      connection = await NativeConnection.connect({ address, tls, apiKey, metadata });
    } catch (error) {
      // A `TransportError` means that the server went down between the two calls.
      if (!(error instanceof TransportError || isTransient(error))) throw error;
      if (attempt % 30 === 0) log.warn({ error: error.message }, 'waiting for Temporal');
      // The background server starts together with its worker.
      await sleep(attempt < 10 ? 20 : 500);
    }
  }

  const onEnd = ({ workflowType, workflowId, runId }: WorkflowInfo, state: State): void => {
    if (metrics.ended(workflowType, state, runId)) log.info({ workflowType, workflowId, state }, 'workflow ended');
  };
  const { namespace, keys } = temporal.settings!;
  const encrypts = keys.length > 0;
  const bundle = readFileSync(builtFile(encrypts ? 'workflow-bundle-encrypting.js' : 'workflow-bundle.js'), 'utf8');
  return Worker.create({
    connection,
    namespace,
    taskQueue: temporal.taskQueue,
    activities: createActivities(services),
    identity: `${process.pid}@${hostname()}`,
    buildId: `pawl-${build().version}-${build().id}`,
    workflowBundle: { code: withHeartbeatTimeout(bundle, heartbeatTimeout) },
    ...workflowSandbox,
    dataConverter: {
      payloadCodecs: [payloadCodec(keys)],
      failureConverterPath: encrypts ? builtFile('failure-converter.cjs') : undefined,
    },
    sinks: { outcomes: { ended: { fn: onEnd } }, notices: { send: { fn: notifier?.send ?? (() => undefined) } } },
    // A killed worker's workflows go to another worker after this long (guarantee "a crash loses nothing").
    stickyQueueScheduleToStartTimeout: '1s',
    // Activities ration their own heartbeats. One that they send has news or fetches a cancellation, and must not wait.
    maxHeartbeatThrottleInterval: 300,
    defaultHeartbeatThrottleInterval: 300,
    // Most activities only wait, and one that is queued for a slot would be reported as a missing worker.
    maxConcurrentActivityTaskExecutions: 1000,
    maxCachedWorkflows: 300,
    shutdownGraceTime: '3s',
    shutdownForceTime: '6s',
  });
}
