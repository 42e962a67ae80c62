// npm run chaos. See docs/testing.md.
import { setMaxListeners } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { buildRelease } from '../compat/released-build.js';
import { lab } from '../support/cluster.js';
import { projectRoot } from '../support/paths.js';
import { git, releases } from '../support/releases.js';
import { uniqueName, writeFile } from '../support/scratch.js';
import { setStage } from '../support/stage.js';
import { launchWorker } from '../support/worker.js';
import { check } from './checker.js';
import { apiRestarted } from './faults/index.js';
import { readFlags } from './flags.js';
import { trackOutages } from './outages.js';
import { describe, readResults, type Result, saveResult, summarize } from './results.js';
import { chaosRun, type RunOptions } from './run.js';
import { subjectNames, subjects } from './subjects/index.js';

const flags = readFlags();
const { tool, kinds } = flags;
const everyWrite = flags['every-write'];
const isControl = tool === 'helm' || tool === 'ungated';
const faults = flags.faults ?? (tool === 'pawl' ? 4 : 0);
const ofRelease = everyWrite ? ['install', 'upgrade'] : isControl ? ['install', 'upgrade', 'bad upgrade'] : undefined;
const only = flags.commands ?? ofRelease;
const names =
  flags.subjects ??
  subjectNames.filter((name) => (ofRelease ? name === 'release' : tool === 'pawl' || !subjects[name].isNew));
const runs = flags.runs ?? (flags.minutes ? Infinity : names.length);
const resultsFile = flags.results ?? join(projectRoot, `.cache/chaos/${Date.now()}.jsonl`);

const startedAt = Date.now();
const minutes = () => (Date.now() - startedAt) / 60_000;
const ending = new AbortController();
const isOver = () => ending.signal.aborted || minutes() >= (flags.minutes ?? Infinity);
let isInterrupted = false;
const outages = trackOutages();
/** `struck` has the faults of every command that has begun, in lists that still grow. */
const tally = { struck: [] as string[][], judged: 0, runs: 0, violations: 0 };

/** Seeds in a row go through the subjects, and each round gives a subject the other engine. */
function optionsFor(seed: number) {
  const [round, index] = [Math.floor(seed / names.length), seed % names.length];
  const byTurn = tool === 'pawl' && !everyWrite && (round + index) % 2 === 1;
  return { seed, subject: names[index]!, background: flags.engine ? flags.engine === 'background' : byTurn };
}

async function runAndJudge(seed: number, commit: string, releasedCli?: string): Promise<void> {
  const own = optionsFor(seed);
  const say = (line: string) => console.log(`seed ${seed}, ${own.subject}: ${line}`);
  const result: Result = { id: uniqueName('run'), ...own, tool, commit, commands: 0, faults: [], violations: [] };
  const onCommand: RunOptions['onCommand'] = (operation, stderr, evidence) => {
    const { name, code, expectedCode, faults: struck, startedAt: from, endedAt } = operation;
    say(`${name}: exit ${code} in ${Math.round((endedAt - from) / 1000)} s; ${struck.join(', ') || 'no faults'}`);
    if (code !== expectedCode) say(stderr.split('\n').slice(-12).join('\n    '));
    const violations = check(evidence);
    const fresh = violations.map(describe).filter((line) => !result.violations.map(describe).includes(line));
    fresh.forEach(say);
    if (fresh.length > 0) say(`evidence in ${writeFile(projectRoot, `.cache/chaos/${tool}-${seed}.json`, evidence)}`);
    Object.assign(result, { violations, commands: result.commands + 1, faults: [...result.faults, ...struck] });
    saveResult(resultsFile, result);
    tally.judged += struck.length;
    tally.violations += fresh.length;
  };
  try {
    await chaosRun({
      ...own,
      tool,
      faults,
      apiFaults: flags['api-faults'],
      kinds,
      everyWrite,
      only,
      releasedCli,
      outages,
      isOver,
      signal: ending.signal,
      onCommand,
      onBegin: (list) => void tally.struck.push(list),
    });
  } catch (error) {
    if (ending.signal.aborted) return;
    saveResult(resultsFile, { ...result, error: String(error) });
    say(`BROKE: ${(error as Error).stack}`);
  }
  tally.runs++;
}

async function runAll(): Promise<void> {
  // A cluster that was named may have other users.
  const ownsCluster = !process.env.PAWL_TEST_KUBECONFIG;
  const { services, cleanUp } = await setStage({ build: tool !== 'released', worker: false, inMemory: true });
  const cleanUps: (() => unknown)[] = [cleanUp];
  try {
    const { sandbox, taskQueue } = services;
    if (!sandbox) throw new Error("Chaos runs read the pods' journal, so they need the sandbox.");
    const release = releases.at(-1)!;
    const needsRelease = tool === 'released' || (tool === 'pawl' && !everyWrite && faults > 0);
    const releasedCli = needsRelease ? (await buildRelease(release)).cli : undefined;
    const commit = tool === 'released' ? release.commit : await git('rev-parse', 'HEAD');
    const colleague = await launchWorker({ taskQueue, cli: tool === 'released' ? releasedCli : undefined });
    cleanUps.unshift(colleague.kill);

    const pause = (ms: number) => sleep(ms, true, { signal: ending.signal }).catch(() => false);
    const restartApiServer = async () => {
      if (!ownsCluster || everyWrite || faults === 0 || kinds?.includes(apiRestarted) === false) return;
      while ((await pause(flags['restart-api-every'] * 1000)) && !isOver()) {
        await outages.cause(() => lab(['restart-api'], sandbox));
        console.log(`the API server is back from restart ${outages.count()}`);
      }
    };
    const showProgress = async () => {
      while (await pause(30_000)) {
        const struck = tally.struck.flat().length;
        const rate = Math.round(struck / minutes());
        console.log(
          `== ${minutes().toFixed(1)} min: ${struck} faults (${rate} a minute), ${tally.judged} of them judged, ${tally.runs} runs ended, ${tally.violations} violations`,
        );
      }
    };
    let next = 0;
    const lane = async (_: unknown, index: number) => {
      // Engines that all start at once would time out.
      await pause(index * 1500);
      while (next < runs && !isOver()) await runAndJudge(flags.seed + next++, commit.slice(0, 7), releasedCli);
    };
    const lanes = Promise.all(Array.from({ length: Math.min(flags.parallel, runs) }, lane));
    const work = [lanes, restartApiServer().then(() => lanes), showProgress()];
    // Whatever fails, every run must end its own processes first.
    await Promise.allSettled(work.map((each) => each.finally(() => ending.abort())));
    if (!isInterrupted) await Promise.all(work);
  } finally {
    for (const step of cleanUps) await step();
  }
}

setMaxListeners(0, ending.signal);
for (const signal of ['SIGINT', 'SIGTERM']) {
  process.on(signal, () => {
    isInterrupted = true;
    ending.abort();
  });
}
if (runs > 0) await runAll();
const results = readResults(resultsFile);
console.log(`${summarize(results).join('\n')}\nresults in ${resultsFile}`);
process.exit(results.length === 0 || results.some(({ violations, error }) => violations.length > 0 || error) ? 1 : 0);
