import { dirname } from 'node:path';
import { cliPath } from './paths.js';
import { type Outcome, type Running, type RunOptions, start } from './process.js';

export interface PawlOptions extends RunOptions {
  /** The path of another build's CLI. Default: this checkout's. */
  cli?: string;
}

/** A command ends before V8's optimising compiler pays off, so these save about a third of its CPU time. */
const shortLivedFlags = ['--no-opt', '--min-semi-space-size=64'];

/** Starts the built CLI. By default it reaches the run's cluster, Temporal server and shared worker. */
export function spawnPawl(args: string[], options: PawlOptions = {}): Running {
  const { command, env } = pawlCommand(args, options);
  return start(command[0]!, command.slice(1), { ...options, env });
}

/** What `spawnPawl` runs. `env` is added to this process's. */
export function pawlCommand(args: string[], { cli = cliPath, ...options }: PawlOptions = {}) {
  // With another home folder, even a test that unsets KUBECONFIG cannot find the user's clusters.
  const HOME = dirname(process.env.PAWL_HOME!);
  // Node parses the machine's extra certificates at every start, which can take a fifth of a command's time.
  const env = { HOME, NODE_EXTRA_CA_CERTS: undefined, ...options.env };
  // The benchmarks and the demo must time pawl as its users run it.
  const nodeFlags = process.env.VITEST && args[0] !== 'worker' ? shortLivedFlags : [];
  return { command: [process.execPath, ...nodeFlags, cli, ...args], env };
}

/** Runs the built CLI to its end, whatever its exit code. */
export function pawl(args: string[], options?: PawlOptions): Promise<Outcome> {
  return spawnPawl(args, options).done;
}

/** Runs a command that must exit 0. */
export async function pawlOk(args: string[], options?: PawlOptions): Promise<Outcome> {
  const outcome = await pawl(args, options);
  if (outcome.code === 0) return outcome;
  throw new Error(`pawl ${args.join(' ')} ended with ${outcome.code}:\n${outcome.stderr}${outcome.stdout}`);
}
