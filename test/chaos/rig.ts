import { readFileSync } from 'node:fs';
import type { Env } from '../support/environment.js';
import { type SeenRequest, startFaultProxy } from '../support/fault-proxy.js';
import { spawnPawl } from '../support/pawl.js';
import type { Running } from '../support/process.js';
import { uniqueName, writeFile } from '../support/scratch.js';
import { backgroundEngine, type Engine, type SharedEngine, startSharedEngine } from './engines.js';

export type Rig = Awaited<ReturnType<typeof buildRig>>;

export interface RigOptions {
  dir: string;
  /** The context's namespace, which no command should fall back to. */
  defaultNamespace: string;
  background: boolean;
  /** The CLI of the build to begin with. Default: this checkout's. */
  cli?: string;
  /** For the workers of a shared engine. */
  env?: Env;
  defer(cleanUp: () => unknown): void;
}

export const senderOf = ({ headers }: SeenRequest) => headers.authorization?.replace('Bearer ', '');

/** An engine that is there to be killed, and a proxy in front of the API server that knows each sender by its token. */
export async function buildRig({ dir, defaultNamespace, background, cli, env: workerEnv, defer }: RigOptions) {
  const proxy = await startFaultProxy({ accepts: () => true });
  defer(proxy.close);
  const kubeconfigFor = (token: string) => {
    const config = JSON.parse(readFileSync(proxy.kubeconfig, 'utf8'));
    const [{ name, context }] = config.contexts;
    config.users[0].user = { token };
    config.contexts = [name, 'east', 'west'].map((each) => ({
      name: each,
      context: { ...context, namespace: defaultNamespace },
    }));
    return writeFile(dir, `kubeconfig-${token}`, config);
  };
  const engines: Engine[] = [];
  const commands: Running[] = [];
  const killCommands = () => Promise.all(commands.map((command) => command.kill()));
  defer(() => Promise.all(engines.map((engine) => engine.close())));
  defer(killCommands);

  async function startEngine() {
    const sender = uniqueName('worker');
    const kubeconfig = kubeconfigFor(sender);
    const shared: SharedEngine | undefined = background
      ? undefined
      : await startSharedEngine(dir, kubeconfig, cli, workerEnv);
    engines.push(shared ?? backgroundEngine(dir));
    return { engine: engines.at(-1)!, shared, sender, kubeconfig };
  }

  const cliKubeconfig = kubeconfigFor('cli');
  const rig = {
    ...(await startEngine()),
    proxy,
    killCommands,
    /** Later commands go to a new engine. The old one is left as it is. */
    replaceEngine: async () => void Object.assign(rig, await startEngine()),
    /** Later commands and engines are of this checkout. */
    upgradeCli: () => void (cli = undefined),
    /** A background worker has the kubeconfig of its command, so there the proxy's faults meet both. */
    pawl(args: string[], env?: Env): Running {
      const KUBECONFIG = background ? rig.kubeconfig : cliKubeconfig;
      commands.push(spawnPawl(args, { cli, env: { ...rig.engine.env, KUBECONFIG, ...env } }));
      return commands.at(-1)!;
    },
    /** A command on another machine, which has the Temporal server of this process's environment. */
    elsewhere(args: string[], env?: Env): Running {
      commands.push(spawnPawl(args, { cli, env: { KUBECONFIG: cliKubeconfig, ...env } }));
      return commands.at(-1)!;
    },
    texts() {
      const texts = engines.map((engine) => engine.texts());
      return {
        'the output': commands.map((command) => command.stdout() + command.stderr()).join(''),
        'a log': texts.map(({ logs }) => logs).join('\n'),
        "Temporal's database": texts.map(({ database }) => database).join('\n'),
      };
    },
  };
  return rig;
}
