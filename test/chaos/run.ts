import { randomBytes } from 'node:crypto';
import { chmodSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { makeScratch, uniqueName, writeFile } from '../support/scratch.js';
import { openCluster } from './cluster.js';
import type { Evidence, Operation } from './evidence.js';
import { crashAtEveryWrite } from './faults/every-write.js';
import { faultsOfRun, workerUpgraded } from './faults/index.js';
import type { Scene } from './faults/scene.js';
import { openJournal } from './journal.js';
import { writeMember } from './member.js';
import { operate } from './operate.js';
import { type Outages, trackOutages } from './outages.js';
import { buildRig } from './rig.js';
import type { Place, Stage, Tool } from './script.js';
import { type SubjectName, subjects } from './subjects/index.js';

export interface RunOptions {
  seed: number;
  subject?: SubjectName;
  tool?: Tool;
  /** Commands start their own engine, in place of a named Temporal server and a worker. */
  background?: boolean;
  /** The released CLI. With the tool `pawl`, a run begins on it where it can, and is upgraded in mid-rollout. */
  releasedCli?: string;
  /** How many faults of the engine each command meets at most. The other kinds are in proportion. */
  faults?: number;
  /** Default: three times `faults`. */
  apiFaults?: number;
  /** Default: all. */
  kinds?: string[];
  /** Instead of random faults, crash around every write of the upgrade. */
  everyWrite?: boolean;
  /** The names of the commands to run. Default: all. */
  only?: string[];
  /** Default: by the seed. */
  badRevision?: Stage['badRevision'];
  outages?: Outages;
  /** Asked before each command. */
  isOver?(): boolean;
  /** Ends the run in the middle of a command, which is then not judged. */
  signal?: AbortSignal;
  /** Gets the list to which a command's faults are added. */
  onBegin?(faults: string[]): void;
  /** The evidence is that of the run so far. */
  onCommand?(operation: Operation, stderr: string, evidence: Evidence): void;
}

/** Takes one subject through its script in namespaces of its own, and gives the evidence. */
export async function chaosRun(options: RunOptions): Promise<Evidence> {
  const cleanUps: (() => unknown)[] = [];
  try {
    return await play(options, (cleanUp) => cleanUps.unshift(cleanUp));
  } finally {
    for (const cleanUp of cleanUps) await cleanUp();
  }
}

async function makePlace(seed: number, defer: Stage['defer']): Promise<Place> {
  const numbers = fc.sample(fc.noBias(fc.nat()), { seed, numRuns: 5000 });
  let drawn = 0;
  const dir = makeScratch();
  chmodSync(dir, 0o777);
  defer(() => rmSync(dir, { recursive: true, force: true, maxRetries: 5 }));
  writeMember(dir);
  const cluster = await openCluster();
  defer(cluster.close);
  return {
    ...{ dir, cluster, namespace: uniqueName('chaos'), journal: openJournal(dir), evicted: [] },
    random: (limit) => numbers[drawn++ % numbers.length]! % Math.max(limit, 1),
    file: (content) => writeFile(dir, `${uniqueName('file')}.yaml`, content),
    leader: () => readFileSync(join(dir, 'leader'), 'utf8').trim(),
  };
}

async function play(options: RunOptions, defer: Stage['defer']): Promise<Evidence> {
  const { seed, subject = 'release', tool = 'pawl', background = false, faults = 4, kinds, only } = options;
  const place = await makePlace(seed, defer);
  const { dir, namespace, cluster, journal, evicted } = place;
  const otherNamespace = `${namespace}-b`;
  for (const name of subject === 'regions' ? [namespace, otherNamespace] : [namespace]) {
    defer(() => cluster.call('DELETE', `/api/v1/namespaces/${name}`));
    await cluster.watch(name);
  }
  const [old, rotated] = [0, 1].map(() => `hush${randomBytes(7).toString('hex')}`) as [string, string];
  const badRevision = options.badRevision ?? (place.random(2) ? 'sick' : 'mute');
  const stage: Stage = { ...place, tool, otherNamespace, passwords: [old, rotated], badRevision, defer };
  const commands = subjects[subject].script(stage).filter(({ name }) => only?.includes(name) ?? true);

  const mayUpgrade = tool === 'pawl' && !background && options.releasedCli && (kinds?.includes(workerUpgraded) ?? true);
  const upgradeAt = mayUpgrade ? commands.findIndex(({ releasedCan }) => releasedCan) : -1;
  commands.slice(0, upgradeAt + 1).forEach((each, at) => (each.onRelease = at < upgradeAt ? 'wholly' : 'upgrades'));
  const cli = tool === 'released' || upgradeAt >= 0 ? options.releasedCli : undefined;
  // Above 4 s, as by default on a shared server, a cancellation reaches an activity by another way.
  const env = { PAWL_HEARTBEAT_TIMEOUT: seed % 3 === 0 ? '6s' : '4s' };
  const rig =
    tool === 'helm'
      ? undefined
      : await buildRig({ dir, defaultNamespace: otherNamespace, background, cli, env, defer });

  const everyWrite = async (scene: Scene) => scene.command.name === 'upgrade' && crashAtEveryWrite(scene);
  const strike = options.everyWrite ? everyWrite : faultsOfRun(faults, kinds, options.apiFaults);
  const setting = {
    place,
    rig,
    strike,
    signal: options.signal,
    onBegin: options.onBegin,
    outages: options.outages ?? trackOutages(),
  };
  const operations: Operation[] = [];
  const gather = (): Evidence => {
    const texts = rig?.texts();
    const hasRun = commands.some(({ elsewhere }, at) => !elsewhere && operations[at]?.code === 0);
    if (texts && hasRun && !texts["Temporal's database"].includes(namespace))
      throw new Error("Temporal's database does not name the run's namespace, so the evidence has a gap.");
    const secrets = stage.passwords;
    return { changes: cluster.changes(), journal: journal.notes(), operations, evicted, secrets, texts: texts ?? {} };
  };
  const origin = await cluster.now();
  for (const command of commands) {
    if (options.isOver?.()) break;
    // A worker that wakes after the command has ended must do no harm either, so no change falls between two commands.
    const { record, stderr } = await operate(setting, command, operations.at(-1)?.to ?? origin);
    options.signal?.throwIfAborted();
    operations.push(record);
    await cluster.untilCurrent();
    options.onCommand?.(record, stderr, gather());
    // The rest of the script would meet a cluster that it was not written for.
    if (record.code === null || (record.code !== record.expectedCode && tool !== 'released')) break;
  }
  return gather();
}
