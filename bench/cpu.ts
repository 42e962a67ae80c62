import { readFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import type { Services } from '../test/support/environment.js';
import { helm } from '../test/support/kubectl.js';
import { pawlOk } from '../test/support/pawl.js';
import { output } from '../test/support/process.js';
import { median, newNamespace, untilIdle } from './measure.js';
import { bulk, tools } from './releases.js';
import { installHelmfile, stackTools, stampAll } from './stack.js';

type Cases = (measure: (name: string, work: (round: number) => Promise<unknown>) => Promise<void>) => Promise<void>;

const ticksPerSecond = 100;

/** User and system time, of the process itself or of the children that it has waited for. See proc_pid_stat(5). */
function cpuSeconds(pid: number, whose: 'own' | 'children' = 'own'): number {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]!.split(' ');
  const at = whose === 'own' ? 11 : 13;
  return (Number(fields[at]) + Number(fields[at + 1])) / ticksPerSecond;
}

async function sandboxProcess(program: string, dir: string): Promise<number> {
  const [holder] = readFileSync(join(dir, 'pids'), 'utf8').split('\n');
  return Number(await output('pgrep', ['--oldest', '--ns', holder!, '--nslist', 'net', '--exact', program]));
}

/** The CPU time of each process while one command changes every object. */
export async function cpuTable({ sandbox }: Services, rounds: number, cases: Cases): Promise<string> {
  if (!sandbox) throw new Error('The part cpu needs the sandbox');
  const { server, workers, commandServer } = (await pawlOk(['local', 'status', '-o', 'json'])).json();
  const meter = (pid: number) => () => cpuSeconds(pid);
  const meters: Record<string, () => number> = {
    Wall: () => performance.now() / 1000,
    Command: () =>
      cpuSeconds(process.pid, 'children') + cpuSeconds(commandServer.pid) + cpuSeconds(commandServer.pid, 'children'),
    Worker: meter(workers[0].pid),
    Temporal: meter(server.pid),
    'API server': meter(await sandboxProcess('kube-apiserver', sandbox.dir)),
    etcd: meter(await sandboxProcess('etcd', sandbox.dir)),
    Controllers: meter(await sandboxProcess('kube-controller', sandbox.dir)),
    Machine: () => cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys + times.irq, 0) / 1000,
  };
  const lines = [['Work', ...Object.keys(meters)], Array<string>(Object.keys(meters).length + 1).fill('---')];
  const measure = async (name: string, work: (round: number) => Promise<unknown>) => {
    const taken = Object.values(meters).map((): number[] => []);
    for (let round = 0; round < rounds; round++) {
      await untilIdle();
      const before = Object.values(meters).map((now) => now());
      await work(round);
      Object.values(meters).forEach((now, at) => taken[at]!.push(now() - before[at]!));
    }
    lines.push([name, ...taken.map((all) => median(all).toFixed(2))]);
  };
  await cases(measure);
  return lines.map((cells) => `| ${cells.join(' | ')} |\n`).join('');
}

export const oneRelease: Cases = async (measure) => {
  for (const count of [15, 1000]) {
    for (const name of ['pawl', 'floor', 'helm'] as const) {
      const namespace = await newNamespace();
      await tools[name](namespace, bulk(count, 'stamp=a'));
      const change = (values: string) => tools[name](namespace, bulk(count, values));
      await measure(`${count}: ${name}`, (round) => change(`stamp=b${round}`));
      if (count === 15 || name === 'helm') continue;
      await change('stamp=a');
      await measure(`${count}, different content: ${name}`, (round) => change(`stamp=a,content=d${round}`));
    }
    await measure(`${count}: \`helm template\``, () => helm(['template', 'bench', ...bulk(count, 'stamp=a')]));
  }
};

export function aStack(dir: string): Cases {
  return async (measure) => {
    await installHelmfile();
    for (const [name, tool] of Object.entries(stackTools)) {
      const namespace = await newNamespace();
      await tool(dir, namespace, stampAll('a'));
      await measure(`Ten releases: ${name}`, (round) => tool(dir, namespace, stampAll(`b${round}`)));
    }
  };
}
