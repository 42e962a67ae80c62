// Runs one command of a script, under faults, and records it.
import { start } from '../support/process.js';
import { keepRunning, wasTurnedAway } from './attempts.js';
import type { Operation } from './evidence.js';
import { apiRestarted } from './faults/index.js';
import { approveWhenAsked, lookInMidRollout } from './faults/people.js';
import type { Scene } from './faults/scene.js';
import { clock } from './journal.js';
import type { Outages } from './outages.js';
import type { Rig } from './rig.js';
import type { Command, Place } from './script.js';

const commandTimeoutMs = 480_000;

const stateOnceEnded = {
  succeeded: { status: 'succeeded', watch: 'exit 0', list: 'deployed' },
  failed: { status: 'failed', watch: 'exit 1', list: 'failed' },
};

interface Setting {
  place: Place;
  /** Absent when Helm does the work. */
  rig?: Rig;
  outages: Outages;
  signal?: AbortSignal;
  onBegin?(faults: string[]): void;
  strike(scene: Scene): Promise<unknown>;
}

export async function operate(
  { place, rig, outages, signal, onBegin, strike }: Setting,
  command: Command,
  from: number,
) {
  const { cluster, namespace } = place;
  const args = () => (Array.isArray(command.args) ? command.args : command.args());
  /** Undefined if the command could not reach a server. */
  const askElsewhere = async (words: string[]) => {
    const outcome = await outages.unlessOverlapping(() => rig!.elsewhere(words).done);
    return outcome && !wasTurnedAway(outcome) && !outcome.stderr.includes('cannot reach') ? outcome : undefined;
  };
  const look = async (verb: string) => {
    const outcome = await askElsewhere([verb, ...(verb === 'list' ? [] : ['db']), '-n', namespace, '-o', 'json']);
    if (!outcome) return undefined;
    if (verb === 'watch') return `exit ${outcome.code}`;
    const { state, releases } = outcome.json();
    return String(releases?.find(({ release }: any) => release === 'db')?.state ?? state);
  };

  await command.before?.();
  let { plan } = command;
  while (command.planned && plan === undefined) {
    signal?.throwIfAborted();
    const outcome = await askElsewhere(['plan', ...args().slice(1)]);
    // The checker would take an empty plan for one that need not be read.
    if (outcome && (outcome.code !== 0 || !outcome.stdout)) throw new Error(`The plan failed:\n${outcome.stderr}`);
    plan = outcome?.stdout;
  }

  const launch = () =>
    rig ? rig[command.elsewhere ? 'elsewhere' : 'pawl']([...args(), '-o', 'json'], command.env) : start('helm', args());
  const operation: Scene['operation'] = { startedAt: clock(), faults: [], halts: [], looks: [], lateWrites: [] };
  onBegin?.(operation.faults);
  const attempts = keepRunning(launch, command.timeoutMs ?? commandTimeoutMs, outages.isOn);
  signal?.addEventListener('abort', attempts.giveUp);
  if (signal?.aborted) await attempts.giveUp();
  const forget = outages.onStart(() => {
    attempts.disturb();
    if (attempts.alive()) operation.faults.push(apiRestarted);
  });
  // What counts for "success is observed" is the moment that the command ends, though a fault may still be under way.
  const ended = attempts.done.then(async (outcome) => ({ outcome, endedAt: clock(), to: await cluster.now() }));
  if (rig) {
    const scene: Scene = { ...place, rig, command, attempts, operation, look };
    const isCalm = command.calm || command.onRelease === 'wholly';
    await Promise.all([
      !isCalm && strike(scene),
      command.approveAfter && approveWhenAsked(scene),
      command.observed && lookInMidRollout(scene),
      command.during?.(scene),
    ]).catch(async (error: unknown) => {
      await attempts.giveUp();
      throw error;
    });
  }
  const { outcome, ...end } = await ended.finally(forget);
  signal?.removeEventListener('abort', attempts.giveUp);
  signal?.throwIfAborted();
  rig?.proxy.clearRules();
  rig?.proxy.requests.splice(0);

  const wasDone = attempts.count() > 1 && outcome.code === command.codeIfDone;
  const code = wasDone ? 0 : outcome.code;
  // The released CLI is known to misreport another machine's rollout, so only today's is asked.
  if (command.onRelease === 'upgrades') rig!.upgradeCli();
  if (rig && command.leaves && command.onRelease !== 'wholly' && code === command.expectedCode) {
    const [verb, truth] = Object.entries(stateOnceEnded[command.leaves])[place.random(3)]!;
    const state = await look(verb);
    if (state) operation.looks.push({ verb, state, truth: [truth] });
  }
  const { args: given, before, during, ...intent } = command;
  const record: Operation = { ...intent, ...operation, ...end, plan, from, code, attempts: attempts.count() };
  return { record, stderr: outcome.stderr };
}
