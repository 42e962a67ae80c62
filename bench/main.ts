// npm run bench -- [PART]... [--rounds N] [--chart DIR --stamp KEY]. See docs/reference/performance.md.
import { cpus, totalmem } from 'node:os';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { deleteNamespace, helm } from '../test/support/kubectl.js';
import { pawl, pawlOk } from '../test/support/pawl.js';
import { setStage } from '../test/support/stage.js';
import { actions } from './actions.js';
import { aStack, cpuTable, oneRelease } from './cpu.js';
import { namespaces, type Row } from './measure.js';
import { hundred, publicChart, tenThousand, thousand } from './releases.js';
import { small } from './small.js';
import { tenReleases } from './stack.js';
import { fifty, fiveHundredPods, help, reactions } from './worker.js';
import { zones } from './zones.js';

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rounds: { type: 'string', default: '3' },
    chart: { type: 'string' },
    stamp: { type: 'string', default: 'commonLabels.stamp' },
  },
});
const rounds = Number(flags.rounds);
const chart = flags.chart && resolve(process.env.INIT_CWD ?? '.', flags.chart);

// From light to heavy, since each leaves its objects in the cluster.
const parts = new Map<string, (dir: string) => AsyncGenerator<Row>>([
  ['help', help],
  ['small', (dir) => small(dir, rounds)],
  ['100', () => hundred(rounds)],
  ['reactions', (dir) => reactions(dir, rounds)],
  ['stack', (dir) => tenReleases(dir, rounds)],
  ['1000', () => thousand(rounds)],
  ['chart', () => publicChart(rounds, [chart!], flags.stamp)],
  ['fifty', fifty],
  ['10000', () => tenThousand(rounds)],
  ['pods', fiveHundredPods],
  ['zones', (dir) => zones(dir, rounds)],
  ['actions', actions],
]);
if (!chart) parts.delete('chart');
const names = [...parts.keys(), 'cpu', 'stack-cpu'];
const chosen =
  positionals.length > 0
    ? positionals
    : [...parts.keys()].filter((name) => !['pods', 'zones', 'actions'].includes(name));
if (!Number.isInteger(rounds) || rounds < 1 || chosen.some((name) => !names.includes(name))) {
  console.error(`usage: npm run bench -- [${names.join(' | ')}]... [--rounds N] [--chart DIR --stamp KEY]`);
  process.exit(2);
}

const { services, cleanUp } = await setStage({ worker: false });
try {
  // Commands use the background server and worker, as they do for a person with no TEMPORAL_ADDRESS.
  delete process.env.TEMPORAL_ADDRESS;
  await pawlOk(['local', 'up']);
  const machine = `${cpus().length} cores of ${cpus()[0]!.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  console.log(`${machine}; Node ${process.version}; Helm ${(await helm(['version', '--short'])).trim()}\n`);
  if (chosen.includes('cpu')) console.log(await cpuTable(services, rounds, oneRelease));
  if (chosen.includes('stack-cpu')) console.log(await cpuTable(services, rounds, aStack(services.dir)));
  if (chosen.some((name) => parts.has(name)))
    console.log("| Work | pawl | Peers (their time over pawl's) | Target | Met |\n| --- | --- | --- | --- | --- |");
  for (const [name, part] of [...parts].filter(([name]) => chosen.includes(name))) {
    const began = performance.now();
    try {
      for await (const { work, pawl, peers = '', target = '', met } of part(services.dir)) {
        console.log(`| ${[work, pawl, peers, target, met === undefined ? '' : met ? 'yes' : '**no**'].join(' | ')} |`);
      }
      console.error(`(${name} took ${Math.round((performance.now() - began) / 1000)} s)`);
    } catch (error) {
      console.error(`The part ${name} failed:`, error);
      process.exitCode = 1;
    }
  }
} finally {
  await pawl(['local', 'down']);
  // A sandbox of its own goes down whole.
  if (process.env.PAWL_TEST_KUBECONFIG) for (const namespace of namespaces) await deleteNamespace(namespace);
  await cleanUp();
}
