import { join } from 'node:path';
import { exampleChart } from '../test/support/images.js';
import { helm, kubectl } from '../test/support/kubectl.js';
import { projectRoot } from '../test/support/paths.js';
import { pawlOk } from '../test/support/pawl.js';
import { output } from '../test/support/process.js';
import { until } from '../test/support/until.js';
import { median, newNamespace, type Row, seconds, timed, times, workerPeakMb } from './measure.js';

/** `chart` is the chart and its flags. */
type Tool = (namespace: string, chart: string[]) => Promise<unknown>;

// Helm does not wait for workloads by default, so pawl is told not to either.
export const tools = {
  pawl: (namespace, chart) => pawlOk(['apply', 'bench', ...chart, '-n', namespace, '--wait=false', '--no-hooks']),
  helm: (namespace, chart) => helm(['upgrade', '--install', 'bench', ...chart, '--no-hooks'], { namespace }),
  kubectl: async (namespace, chart) => {
    const input = await helm(['template', 'bench', ...chart, '--no-hooks', '--skip-tests'], { namespace });
    return kubectl(['apply', '--server-side', '--force-conflicts', '-f', '-'], { input, namespace });
  },
  floor: (namespace, chart) => output(process.execPath, [join(projectRoot, 'bench/floor.js'), namespace, ...chart]),
} satisfies Record<string, Tool>;

type Name = keyof typeof tools;
type Times = Partial<Record<Name, number>> & { pawl: number };

export const bulk = (count: number, values: string) => [exampleChart('bulk'), '--set', `count=${count},${values}`];

/** Tools take turns within each round, each in its own namespace, and each figure is the median of its rounds. */
async function race(homes: Partial<Record<Name, string>>, rounds: number, chart: (round: number) => string[]) {
  const taken: Partial<Record<Name, number[]>> = {};
  for (let round = 0; round < rounds; round++) {
    for (const [name, namespace] of Object.entries(homes) as [Name, string][]) {
      (taken[name] ??= []).push(await timed(() => tools[name](namespace, chart(round))));
    }
  }
  return Object.fromEntries(Object.entries(taken).map(([name, all]) => [name, median(all)])) as Times;
}

async function homesFor(...names: Name[]): Promise<Partial<Record<Name, string>>> {
  return Object.fromEntries(await Promise.all(names.map(async (name) => [name, await newNamespace()])));
}

function row(work: string, { pawl, ...peers }: Times, target?: string, met?: boolean): Row {
  const beside = Object.entries(peers).map(([name, time]) => `${name} ${seconds(time)} (${times(time / pawl)})`);
  return { work, pawl: seconds(pawl), peers: beside.join(', '), target, met };
}

const noSlower = (work: string, taken: Times) => row(work, taken, 'no slower than helm', taken.pawl <= taken.helm!);
const sixTimes = (work: string, taken: Times) => row(work, taken, 'helm 6×', taken.helm! / taken.pawl >= 6);

export async function* hundred(rounds: number): AsyncGenerator<Row> {
  const homes = await homesFor('pawl', 'helm', 'kubectl', 'floor');
  for (const [name, namespace] of Object.entries(homes)) await tools[name as Name](namespace, bulk(100, 'stamp=a'));
  yield noSlower('Change 100 objects', await race(homes, rounds, (round) => bulk(100, `stamp=b${round}`)));
  yield noSlower('Change none of 100', await race(homes, rounds, () => bulk(100, `stamp=b${rounds - 1}`)));
}

const quickerThan = (peer: Name, factor: number, taken: Times) => taken[peer]! / taken.pawl >= factor;

export async function* thousand(rounds: number): AsyncGenerator<Row> {
  const chart = (values: string) => bulk(1000, values);
  const installs: Times[] = [];
  let homes: Partial<Record<Name, string>> = {};
  for (let round = 0; round < rounds; round++) {
    homes = await homesFor('pawl', 'helm');
    installs.push(await race(homes, 1, () => chart('stamp=a')));
  }
  const install = { pawl: median(installs.map(({ pawl }) => pawl)), helm: median(installs.map(({ helm }) => helm!)) };
  yield row('Install 1,000 objects', install, 'helm 1.2×', quickerThan('helm', 1.2, install));

  const others = await homesFor('kubectl', 'floor');
  for (const [name, namespace] of Object.entries(others)) await tools[name as Name](namespace, chart('stamp=a'));
  const label = await race({ ...homes, ...others }, rounds, (round) => chart(`stamp=b${round}`));
  const isQuickest = quickerThan('helm', 3.3, label) && label.pawl < label.kubectl!;
  yield row('A new label on 1,000 objects', label, 'helm 3.3×, and quicker than kubectl', isQuickest);

  // kubectl and the floor send every object whatever has changed, so they have nothing new to show.
  const one = (round: number) => `stamp=b${rounds - 1},firstStamp=c${round}`;
  yield sixTimes('Change 1 of 1,000', await race(homes, rounds, (round) => chart(one(round))));
  yield sixTimes('Change none of 1,000', await race(homes, rounds, () => chart(one(rounds - 1))));

  const pair = { pawl: homes.pawl, floor: others.floor };
  const content = await race(pair, rounds, (round) => chart(`${one(rounds - 1)},content=d${round}`));
  yield row('Different new content in each of 1,000', content, 'floor 0.5×', quickerThan('floor', 0.5, content));
}

export async function* tenThousand(rounds: number): AsyncGenerator<Row> {
  // A new worker, so that its peak is this part's own.
  await pawlOk(['local', 'down']);
  await pawlOk(['local', 'up']);
  const sizes = [];
  for (const count of [1000, 10_000]) {
    const namespace = await newNamespace();
    await tools.pawl(namespace, bulk(count, 'stamp=a'));
    await untilDeploymentsSettle(namespace);
    sizes.push({ count, namespace, taken: [] as number[] });
  }
  for (let round = 0; round < rounds; round++) {
    for (const { count, namespace, taken } of sizes)
      taken.push(await timed(() => tools.pawl(namespace, bulk(count, `stamp=b${round}`))));
  }
  const [small, large] = sizes.map(({ taken }) => median(taken)) as [number, number];
  const peak = await workerPeakMb();
  yield {
    ...{ work: 'A new label on 10,000 objects', pawl: `${seconds(large)}, worker ${peak} MB` },
    ...{ peers: `${times(large / small)} its own ${seconds(small)} for 1,000`, target: '11×, under 400 MB' },
    met: large <= 11 * small && peak < 400,
  };
}

/** The controller is rate-limited, so the machine can look idle while it still has thousands of writes to make. */
async function untilDeploymentsSettle(namespace: string): Promise<void> {
  const reasons = '--output=jsonpath={range .items[*]}{.status.conditions[*].reason}{"\\n"}{end}';
  const haveSettled = async () => {
    const lines = (await kubectl(['get', 'deployments', reasons], { namespace })).split('\n').slice(0, -1);
    return lines.every((line) => line.includes('NewReplicaSetAvailable'));
  };
  await until(haveSettled, { everyMs: 2000 });
}

/** A public chart has cluster-scoped objects, so the tools take turns with one whole life of it each. */
export async function* publicChart(rounds: number, chart: string[], stampKey: string): AsyncGenerator<Row> {
  const stamped = (stamp: string) => [...chart, '--set', `${stampKey}=${stamp}`];
  const [changed, unchanged] = [{} as Times, {} as Times];
  for (const name of ['pawl', 'helm'] as const) {
    const home = await homesFor(name);
    await tools[name](home[name]!, stamped('a'));
    const turns = name === 'pawl' ? rounds : 1;
    Object.assign(changed, await race(home, turns, (round) => stamped(`b${round}`)));
    Object.assign(unchanged, await race(home, turns, () => stamped(`b${turns - 1}`)));
    const remove = ['bench', '-n', home[name]!, '--no-hooks'];
    await (name === 'pawl' ? pawlOk(['delete', ...remove, '--wait=false']) : helm(['uninstall', ...remove]));
  }
  yield row('Public chart, changed', changed);
  yield row('Public chart, unchanged', unchanged);
}
