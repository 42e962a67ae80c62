// The two ways to have a Temporal server and a worker, each with the handles that faults need.
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Env } from '../support/environment.js';
import { uniqueName } from '../support/scratch.js';
import { launchTemporal } from '../support/temporal.js';
import { launchWorker, type TestWorker } from '../support/worker.js';

export interface Engine {
  /** Sends a command to it. */
  env: Env;
  address(): string;
  /** Each gives false if there was nothing to kill. */
  killWorker(): Promise<unknown>;
  killTemporal(): Promise<unknown>;
  killCommandServer?(): Promise<unknown>;
  /** Returns the function that wakes the worker. */
  freezeWorker(): () => void;
  /** Everything that Temporal knew is gone. */
  loseDisk(): Promise<void>;
  /** What its logs and Temporal's database have held. */
  texts(): { logs: string; database: string };
  close(): Promise<void>;
}

/** A lost engine is waited for this long. */
const settings = { PAWL_LEASE_DURATION: '15s' };

/** Longer than the heartbeat timeout and the workflow task timeout. */
export const frozenMs = 7000;

/** SQLite holds histories and heartbeats uncompressed, so the text in its files is all that Temporal was sent. */
function textIn(dir: string, names: RegExp): string {
  const files = readdirSync(dir, { recursive: true, encoding: 'utf8' }).filter((name) => names.test(name));
  const texts = files.flatMap((name) => readFileSync(join(dir, name), 'latin1').match(/[ -~]{16,}/g) ?? []);
  return [...new Set(texts)].join('\n');
}

const databaseFiles = /\.db(-wal)?$/;

/** A server and a worker that are named in the environment, as a team has. */
export async function startSharedEngine(parent: string, kubeconfig: string, cli?: string, more?: Env) {
  const dir = join(parent, uniqueName('temporal'));
  mkdirSync(dir);
  // Many engines that all went first would starve the proxy that they wait for.
  const urgent = false;
  const server = await launchTemporal(dir, { urgent });
  const workers: TestWorker[] = [];
  const taskQueue = uniqueName('chaos');
  const addWorker = async () =>
    void workers.push(
      await launchWorker({
        temporalAddress: server.address,
        kubeconfig,
        taskQueue,
        cli,
        urgent,
        env: { ...settings, ...more },
      }),
    );
  const close = async () => void (await Promise.all([server.kill(), ...workers.map((worker) => worker.kill())]));
  await addWorker().catch(async (error: unknown) => {
    await close();
    throw error;
  });
  let lost = '';
  return {
    env: { TEMPORAL_ADDRESS: server.address, PAWL_TASK_QUEUE: taskQueue },
    address: () => server.address,
    killWorker: () => workers.at(-1)!.restart(),
    killTemporal: server.restart,
    freezeWorker() {
      const sleeper = workers.at(-1)!;
      sleeper.freeze();
      return sleeper.thaw;
    },
    async loseDisk() {
      await server.kill();
      lost += textIn(dir, databaseFiles);
      for (const name of readdirSync(dir)) rmSync(join(dir, name));
      await server.restart();
    },
    texts: () => ({
      logs: workers.map((worker) => worker.log()).join(''),
      database: lost + textIn(dir, databaseFiles),
    }),
    close,
    addWorker,
    endEarlierWorkers: () => Promise.all(workers.slice(0, -1).map((worker) => worker.kill())),
    /** Ends the worker with this signal, and starts one of this checkout. */
    async upgradeWorker(signal: NodeJS.Signals) {
      cli = undefined;
      await workers.at(-1)!.kill(signal);
      await addWorker();
    },
  };
}

export type SharedEngine = Awaited<ReturnType<typeof startSharedEngine>>;

/** What commands start by themselves, and start again after a crash. */
export function backgroundEngine(parent: string): Engine {
  const home = join(parent, 'home');
  const makeHome = () => {
    mkdirSync(home, { mode: 0o700 });
    const cache = join(process.env.PAWL_HOME!, 'cache');
    if (existsSync(cache)) cpSync(cache, join(home, 'cache'), { recursive: true, filter: existsSync });
  };
  const send = (pids: number[], signal: NodeJS.Signals) => {
    for (const pid of pids) ignoringErrors(() => process.kill(pid, signal));
  };
  const wordsOf = (pid: number, file: string) => readFileSync(`/proc/${pid}/${file}`, 'utf8').split('\0');
  /** What this run has started, directly or not, is what has its PAWL_HOME. */
  const daemons = (word?: string) =>
    readdirSync('/proc')
      .map(Number)
      .filter((pid) =>
        ignoringErrors(
          () =>
            (!word || wordsOf(pid, 'cmdline').includes(word)) && wordsOf(pid, 'environ').includes(`PAWL_HOME=${home}`),
        ),
      );
  /** False if there is none. */
  const kill = async (word: string) => {
    const pids = daemons(word);
    send(pids, 'SIGKILL');
    return pids.length > 0;
  };
  const close = async () => {
    for (let left = daemons(); left.length > 0; left = daemons()) {
      send(left, 'SIGKILL');
      await sleep(50);
    }
  };
  const lost = { logs: '', database: '' };
  const texts = () => ({
    logs: lost.logs + textIn(home, /\.log$/),
    database: lost.database + textIn(home, databaseFiles),
  });
  makeHome();
  return {
    env: { ...settings, PAWL_HOME: home, TEMPORAL_ADDRESS: undefined, PAWL_TASK_QUEUE: undefined },
    address: () => `127.0.0.1:${JSON.parse(readFileSync(join(home, 'server.json'), 'utf8')).port}`,
    killWorker: () => kill('worker'),
    killTemporal: () => kill('start-dev'),
    killCommandServer: () => kill('__serve'),
    freezeWorker() {
      send(daemons('worker'), 'SIGSTOP');
      return () => send(daemons('worker'), 'SIGCONT');
    },
    async loseDisk() {
      await close();
      Object.assign(lost, texts());
      rmSync(home, { recursive: true, maxRetries: 5 });
      makeHome();
    },
    texts,
    close,
  };
}

/** A process may end at any time. */
function ignoringErrors<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
