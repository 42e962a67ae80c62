import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { pawlOk } from '../test/support/pawl.js';
import { median, newNamespace, type Row, seconds, timed, times } from './measure.js';
import { bulk, tools } from './releases.js';

const objects = 15;
/** These commands are so short that a few rounds would show mostly noise. */
const moreRounds = 3;

/** A chart of the usual size, on an engine that has run before and on a machine that has none. */
export async function* small(dir: string, rounds: number): AsyncGenerator<Row> {
  const homes = { pawl: await newNamespace(), helm: await newNamespace() };
  const apply = (name: keyof typeof homes, stamp: string) => tools[name](homes[name], bulk(objects, `stamp=${stamp}`));
  const race = async (count: number, pawl: (stamp: string) => Promise<number>): Promise<[number, number]> => {
    const taken: [number[], number[]] = [[], []];
    for (let round = 0; round < count; round++) {
      const stamp = `s${Date.now()}`;
      taken[0].push(await pawl(stamp));
      taken[1].push(await timed(() => apply('helm', stamp)));
    }
    return [median(taken[0]), median(taken[1])];
  };
  await apply('pawl', 'a');
  await apply('helm', 'a');

  const [warm, helm] = await race(rounds * moreRounds, (stamp) => timed(() => apply('pawl', stamp)));
  yield {
    ...{ work: `Change ${objects} objects`, pawl: seconds(warm) },
    ...{ peers: `helm ${seconds(helm)} (${times(helm / warm)})`, target: 'no slower than helm', met: warm <= helm },
  };

  const [first, peer] = await race(rounds, (stamp) => inNewHome(dir, () => timed(() => apply('pawl', stamp))));
  yield {
    ...{ work: 'The same, as the first command on a machine', pawl: seconds(first) },
    ...{ peers: `${times(first / peer)} helm's ${seconds(peer)}`, target: 'at most 4×', met: first <= 4 * peer },
  };
}

/** With no server, no database, no worker and no compiled code. */
async function inNewHome<T>(dir: string, work: () => Promise<T>): Promise<T> {
  const { PAWL_HOME } = process.env;
  process.env.PAWL_HOME = join(dir, 'first');
  try {
    return await work();
  } finally {
    await pawlOk(['local', 'down']);
    rmSync(process.env.PAWL_HOME, { recursive: true });
    process.env.PAWL_HOME = PAWL_HOME;
  }
}
