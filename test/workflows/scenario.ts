// Runs the built workflow bundle on a real Temporal server, with stand-ins in place of the activities.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Context } from '@temporalio/activity';
import { type Client, WorkflowFailedError, type WorkflowHandle } from '@temporalio/client';
import { ApplicationFailure, type PayloadCodec } from '@temporalio/common';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { afterAll, beforeAll, inject } from 'vitest';
import type { ControlNote } from '../../src/spec/audit.js';
import type { LeaseContext, LeaseControls, LeaseUpdate } from '../../src/spec/lease.js';
import type { Notice } from '../../src/spec/notice.js';
import type { Control, State, Status } from '../../src/spec/status.js';
import { workflowSandbox } from '../../src/worker/workflow-sandbox.js';
import { projectRoot } from '../support/paths.js';
import { uniqueName } from '../support/scratch.js';
import { connectTemporal } from '../support/temporal.js';
import { until } from '../support/until.js';
import { defaultStandIns, type StandIns } from './stand-ins.js';

Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions: { logging: { filter: 'off' } } });

export const bundle = readFileSync(join(projectRoot, 'dist/workflow-bundle.js'), 'utf8');
const sent: (Notice & { workflowId: string })[] = [];
export const sinks = {
  outcomes: { ended: { fn: () => undefined } },
  notices: {
    send: { fn: ({ workflowId }: { workflowId: string }, notice: Notice) => void sent.push({ ...notice, workflowId }) },
  },
};

/** By the JSON of a payload. The worker begins no task that has the payload until the function has returned. */
const heldPayloads = new Map<string, () => Promise<void>>();
const holdingCodec: PayloadCodec = {
  encode: async (payloads) => payloads,
  async decode(payloads) {
    for (const { data } of payloads) await heldPayloads.get(Buffer.from(data ?? []).toString())?.();
    return payloads;
  },
};

const pollMs = 50;
/** A run calls each of these once. If its local attempt is slow, the activity that follows is a retry. */
const triedLocally = ['checkStack', 'deleteSealed', 'releaseLeases'];

/** One activity that a workflow scheduled. A retry is not another call. */
export interface Call {
  name: string;
  /** The name and what it acts on, such as `stopPod db-2`. */
  label: string;
  /** As it is in the history, and so with the released field names. */
  input: any;
  leases?: LeaseContext;
  runId: string;
}

/** One workflow with its children, their stand-ins, and the calls that those have had. */
export class Scenario {
  readonly id = uniqueName('scenario');
  readonly calls: Call[] = [];
  /** What the workflow's Lease says. A test changes it as another machine would. */
  readonly lease: LeaseControls = {};
  private readonly results = new Map<string, Promise<unknown>>();
  private readonly standIns: StandIns;

  constructor(
    readonly client: Client,
    standIns: StandIns,
  ) {
    this.standIns = { ...defaultStandIns, syncLeases: (input) => this.syncLease(input), ...standIns };
  }

  /** The ID of a release's child workflow. */
  get rolloutId(): string {
    return `${this.id}/rollout`;
  }

  handle(workflowId = this.id): WorkflowHandle {
    return this.client.workflow.getHandle(workflowId);
  }

  /** The labels of the calls so far, in order. `syncLeases` and `recordAudit` run beside the others, and are left out. */
  order(): string[] {
    return this.calls.filter(({ name }) => name !== 'syncLeases' && name !== 'recordAudit').map(({ label }) => label);
  }

  /** The same, without the waits between a rollout's steps. */
  actions(): string[] {
    return this.order().filter((label) => label !== 'awaitStep');
  }

  inputs(name: string): any[] {
    return this.calls.filter((call) => call.name === name).map(({ input }) => input);
  }

  /** What the workflow and its children have told the worker's notifier. */
  notices(): Notice[] {
    return sent.filter(({ workflowId }) => workflowId.includes(this.id));
  }

  update(control: Control, workflowId?: string, note?: ControlNote): Promise<State> {
    return this.handle(workflowId).executeUpdate<State, any>(control, { args: note ? [note] : [] });
  }

  signal(name: string, workflowId?: string): Promise<void> {
    return this.handle(workflowId).signal(name);
  }

  /** Resets to one of the workflow's completed tasks. A negative `task` counts from the last. */
  async reset(task: number, workflowId = this.id): Promise<void> {
    const { events } = await this.handle(workflowId).fetchHistory();
    await this.client.workflowService.resetWorkflowExecution({
      ...{ namespace: 'default', workflowExecution: { workflowId }, reason: 'test', requestId: uniqueName('reset') },
      workflowTaskFinishEventId: events!.filter((event) => event.workflowTaskCompletedEventAttributes).at(task)!
        .eventId,
    });
  }

  /** Keeps the workflow in a task, that of an unknown signal, until `work` has ended. */
  async duringOneTask(work: () => Promise<void>, workflowId?: string): Promise<void> {
    await new Promise<void>((resolve, reject) => {
      heldPayloads.set(JSON.stringify(this.id), () => work().then(resolve, reject));
      this.handle(workflowId).signal('unknown', this.id).catch(reject);
    }).finally(() => heldPayloads.delete(JSON.stringify(this.id)));
  }

  /** Sends a parent's signals while the workflow is busy, so that its next task gets them all. */
  signalInOneTask(names: string[], workflowId?: string): Promise<void> {
    const sendAll = async () => {
      for (const name of names) await this.handle(workflowId).signal(name, { fromParent: true });
    };
    return this.duringOneTask(sendAll, workflowId);
  }

  /** Sends an update that must be refused, and returns the reason. */
  async refusal(control: Control, note?: ControlNote): Promise<string> {
    const answer = await this.update(control, undefined, note).catch((error: Error) => error.cause);
    if (answer instanceof ApplicationFailure && answer.type === 'refused') return answer.message;
    throw new Error(`${control} was not refused: ${String(answer)}`);
  }

  status(workflowId?: string): Promise<Status<any>> {
    return this.handle(workflowId).query<Status<any>>('status');
  }

  async untilCalled(name: string, times = 1): Promise<void> {
    await until(() => this.inputs(name).length >= times, { what: `call ${times} of ${name}`, everyMs: 10 });
  }

  untilState(state: State, workflowId?: string): Promise<Status<any>> {
    const read = async () => {
      const status = await this.status(workflowId);
      return status.state === state && status;
    };
    return until(read, { what: `the state ${state}`, everyMs: pollMs });
  }

  /** Waits until the workflow is in `state` with no task or activity pending, so that it calls nothing by itself. */
  async untilIdle(state: State, workflowId?: string): Promise<Status<any>> {
    await this.untilState(state, workflowId);
    await this.untilNothingPending(workflowId);
    return this.untilState(state, workflowId);
  }

  async untilNothingPending(workflowId?: string): Promise<void> {
    const isIdle = async () => {
      const { raw } = await this.handle(workflowId).describe();
      return !raw.pendingWorkflowTask && !raw.pendingActivities?.length;
    };
    await until(isIdle, { what: 'nothing to be pending', everyMs: pollMs });
  }

  /** The final status: the workflow's result, or the detail of its failure. */
  async outcome(): Promise<Status<any>> {
    try {
      return await this.handle().result();
    } catch (error) {
      if (!(error instanceof WorkflowFailedError && error.cause instanceof ApplicationFailure)) throw error;
      return error.cause.details![0] as Status;
    }
  }

  /** On a loaded machine an attempt can miss its heartbeat. The next one then gets the result of the same call. */
  answer(
    { activityType: name, activityId, workflowExecution, isLocal }: Context['info'],
    input: any = {},
    leases?: LeaseContext,
  ) {
    const { runId } = workflowExecution!;
    const key = `${runId}/${triedLocally.includes(name) ? name : activityId}`;
    if (!this.results.has(key)) {
      const subject = [input.stage, input.phase, input.hook, input.pod, input.step?.pod, input.candidate?.name];
      const names = input.candidates?.map((candidate: { name: string }) => candidate.name) ?? [];
      this.calls.push({ name, label: [name, ...subject, ...names].filter(Boolean).join(' '), input, leases, runId });
      this.results.set(key, (async () => this.standIns[name as keyof StandIns]!(input, this))());
      if (isLocal) this.results.get(key)!.catch(() => this.results.delete(key));
    }
    return this.results.get(key)!;
  }

  /** The default `syncLeases`. */
  syncLease({ context, update }: { context: LeaseContext; update: LeaseUpdate }): LeaseControls {
    const { lease } = this;
    // The StatefulSets of a fleet read its Lease, and write only their own.
    if (context.parent) return { paused: lease.paused, ended: lease.ended };
    if (update.resume || update.abort) lease.paused = undefined;
    if (update.pause) lease.paused = update.pause;
    if (update.abort) lease.ended = 'aborted';
    if (update.obeyed === lease.request?.id) lease.request = undefined;
    return { ...lease };
  }
}

/** An `input` that is a function is called with the scenario's ID. */
export type StartWorkflow = (type: string, input: unknown, standIns?: StandIns, carried?: unknown) => Promise<Scenario>;

/** Runs one Worker for the tests of the calling file, and returns the function with which they start workflows. */
export function useWorker(code = bundle): StartWorkflow {
  const taskQueue = uniqueName('workflows');
  const scenarios: Scenario[] = [];
  let client: Client;
  let stop: (() => Promise<void>) | undefined;

  const activity = async (input: unknown, leases?: LeaseContext) => {
    const context = Context.current();
    const scenario = scenarios.find(({ id }) => context.info.workflowExecution!.workflowId.includes(id))!;
    // A cancellation reaches an activity only in the answer to a heartbeat.
    const timer = setInterval(() => context.heartbeat(), 100);
    try {
      return await Promise.race([scenario.answer(context.info, input, leases), context.cancelled]);
    } finally {
      clearInterval(timer);
    }
  };

  beforeAll(async () => {
    const address = inject('temporalAddress');
    client = await connectTemporal(address);
    const connection = await NativeConnection.connect({ address });
    const worker = await Worker.create({
      connection,
      taskQueue,
      workflowBundle: { code },
      ...workflowSandbox,
      sinks,
      dataConverter: { payloadCodecs: [holdingCodec] },
      activities: Object.fromEntries([...Object.keys(defaultStandIns), 'syncLeases'].map((name) => [name, activity])),
      maxHeartbeatThrottleInterval: 100,
    });
    const running = worker.run();
    stop = async () => {
      worker.shutdown();
      await running;
      await connection.close();
    };
  });

  afterAll(async () => {
    // Only a failed test leaves its workflow running.
    await Promise.allSettled(scenarios.map((scenario) => scenario.handle().terminate()));
    await stop?.();
    await client?.connection.close();
  });

  return async (type, input, standIns = {}, carried) => {
    const scenario = new Scenario(client, standIns);
    scenarios.push(scenario);
    const first = typeof input === 'function' ? input(scenario.id) : input;
    const args = carried ? [first, carried] : [first];
    await client.workflow.start(type, {
      taskQueue,
      workflowId: scenario.id,
      args,
      workflowTaskTimeout: '1m',
      memo: { by: 'alice' },
    });
    return scenario;
  };
}
