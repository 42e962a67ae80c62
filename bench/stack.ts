import { join } from 'node:path';
import { dump } from 'js-yaml';
import { exampleChart } from '../test/support/images.js';
import { projectRoot, toolsBin } from '../test/support/paths.js';
import { pawlOk } from '../test/support/pawl.js';
import { output } from '../test/support/process.js';
import { writeFile } from '../test/support/scratch.js';
import { connectTemporal } from '../test/support/temporal.js';
import { until } from '../test/support/until.js';
import { median, newNamespace, type Row, seconds, timed, times } from './measure.js';

const [releaseCount, objectsEach] = [10, 10];

/** Two releases that need nothing, four that each need one of those, and four that each need one of the four. */
function needsOf(index: number): string[] {
  return index < 2 ? [] : [`app-${index < 6 ? index % 2 : index - 4}`];
}

/** `stamps` has the value that changes every object, for each release. */
export type StackTool = (dir: string, namespace: string, stamps: string[]) => Promise<unknown>;

const releasesOf = (namespace: string, stamps: string[]) =>
  stamps.map((stamp, index) => ({
    ...{ name: `app-${index}`, namespace, chart: exampleChart('bulk'), needs: needsOf(index) },
    values: { count: objectsEach, prefix: `app-${index}`, stamp },
  }));

// helmfile does not wait for workloads by default, so pawl is told not to either.
export const stackTools = {
  pawl(dir, namespace, stamps) {
    const releases = releasesOf(namespace, stamps).map((release) => ({ ...release, wait: false }));
    return pawlOk(['run', '-f', writeFile(dir, 'stack.yaml', { name: 'bench', releases })]);
  },
  helmfile(dir, namespace, stamps) {
    const releases = releasesOf(namespace, stamps).map((release) => ({ ...release, values: [release.values] }));
    const file = writeFile(dir, 'helmfile.yaml', dump({ helmDefaults: { createNamespace: false }, releases }));
    const env = { HELMFILE_CACHE_HOME: join(dir, 'helmfile'), HELMFILE_UPGRADE_NOTICE_DISABLED: 'true' };
    return output(join(toolsBin, '../../helmfile/bin/helmfile'), ['sync', '--skip-deps', '--file', file], { env });
  },
} satisfies Record<string, StackTool>;

/** Only the benchmark needs it, so the sandbox's own set-up leaves it out. */
export async function installHelmfile(): Promise<void> {
  await output(join(projectRoot, 'sandbox/install'), ['helmfile']);
}

export const stampAll = (stamp: string) => Array<string>(releaseCount).fill(stamp);

/** A run's `renewLeases` workflows end a few seconds after it, and helmfile must not pay for that. */
async function untilLeasesEnd(): Promise<void> {
  const { server, workers } = (await pawlOk(['local', 'status', '-o', 'json'])).json();
  const client = await connectTemporal(server.address);
  // An earlier part may have left one on a task queue whose worker it has killed.
  const query = `WorkflowType = "renewLeases" AND ExecutionStatus = "Running" AND TaskQueue = "${workers[0].taskQueue}"`;
  const running = () => client.workflow.count(query);
  await until(async () => (await running()).count === 0).finally(() => client.connection.close());
}

export async function* tenReleases(dir: string, rounds: number): AsyncGenerator<Row> {
  await installHelmfile();
  const homes = { pawl: '', helmfile: '' };
  const race = async (work: string, stamps: (round: number) => string[], installs = false): Promise<Row> => {
    const taken = { pawl: [] as number[], helmfile: [] as number[] };
    for (let round = 0; round < rounds; round++) {
      for (const name of ['pawl', 'helmfile'] as const) {
        if (installs) homes[name] = await newNamespace();
        taken[name].push(await timed(() => stackTools[name](dir, homes[name], stamps(round))));
        if (name === 'pawl') await untilLeasesEnd();
      }
    }
    const [pawl, helmfile] = [median(taken.pawl), median(taken.helmfile)];
    const peers = `helmfile ${seconds(helmfile)} (${times(helmfile / pawl)})`;
    return { work, pawl: seconds(pawl), peers, target: 'no slower than helmfile', met: pawl <= helmfile };
  };
  yield await race('Install ten releases', () => stampAll('a'), true);
  yield await race('Change ten releases', (round) => stampAll(`b${round}`));
  yield await race('Change none of ten releases', () => stampAll(`b${rounds - 1}`));
}
