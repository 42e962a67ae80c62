import type { Command } from 'commander';
import type { BackgroundStatus } from '../../local/background.js';
import { PawlError } from '../../spec/errors.js';
import type { Cli } from '../cli.js';
import { command } from '../command.js';
import { escaped, table } from '../terminal.js';

export function localCommand(cli: Cli): Command {
  const print = async (): Promise<void> => {
    const { backgroundStatus, openPortsWarning } = await import('../../local/background.js');
    const status = backgroundStatus();
    const running = status.server?.running ?? false;
    const warnings = running ? [openPortsWarning] : [];
    cli.print({ running, ...status, warnings }, () => [
      ...formatBackground(status),
      ...warnings.map((warning) => `warning: ${warning}`),
    ]);
  };
  const up = async (): Promise<void> => {
    const temporal = await (await cli.session()).temporal();
    if (!temporal.background) {
      throw new PawlError(
        'input',
        `pawl uses the Temporal server at ${temporal.settings?.address}\n  Unset TEMPORAL_ADDRESS, or the profile, to use a background one.`,
      );
    }
    await temporal.revive('start');
    await (await import('../../local/command-server.js')).startCommandServer({ wait: true });
    await print();
  };
  const down = async (): Promise<void> => {
    await (await import('../../local/background.js')).stopBackground();
    await print();
  };
  const subcommand = (name: string, summary: string): Command => command(name, summary, [`pawl local ${name}`]);
  return command('local', 'manage the background Temporal server and worker', ['pawl local status', 'pawl local down'])
    .addCommand(subcommand('up', 'start the background server, and a worker for this kubeconfig').action(up))
    .addCommand(
      subcommand('down', 'stop the background server and workers; rollouts wait until they restart').action(down),
    )
    .addCommand(subcommand('status', 'show the background processes, and where their logs are').action(print));
}

function formatBackground({ home, server, workers, commandServer }: BackgroundStatus): string[] {
  if (!server) return [escaped(`not running; nothing has been started in ${home}`)];
  const state = ({ running, pid }: { running: boolean; pid: number }): string =>
    running ? `running, pid ${pid}` : 'stopped';
  return table([
    ['server', state(server)],
    ...(server.running
      ? [
          ['  address', server.address],
          ['  UI', server.ui],
        ]
      : []),
    ['  log', server.log],
    ...workers.flatMap((worker) => [
      ['worker', state(worker)],
      ['  kubeconfig', worker.kubeconfigs.join(', ')],
      ['  task queue', worker.taskQueue],
      ['  log', worker.log],
    ]),
    ...(commandServer
      ? [
          ['command server', state(commandServer)],
          ['  log', commandServer.log],
        ]
      : []),
  ]);
}
