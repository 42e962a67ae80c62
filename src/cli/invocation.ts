import { type Command, CommanderError } from 'commander';
import { messageOf, PawlError } from '../spec/errors.js';
import type { Cli } from './cli.js';
import { completions } from './commands/completion.js';
import { normalizeArguments } from './helm/arguments.js';
import { argumentsForHelm, runHelm } from './helm/pass-on.js';
import { isDebugging, wantsHelmOutput } from './helm/settings.js';
import { createProgram } from './program.js';
import { printError } from './terminal.js';

export const signalExitCodes = { SIGINT: 130, SIGTERM: 143 };
export type Interrupt = keyof typeof signalExitCodes;

/** One run of the command line. It writes to the process's streams, and sets the process's exit code. */
export class Invocation {
  readonly cli: Cli;
  /** An error ended the command, so some of its work may still be running. */
  hasFailed = false;
  private readonly program: Command;

  constructor() {
    ({ program: this.program, cli: this.cli } = createProgram());
  }

  async run(args: string[]): Promise<void> {
    // Only as the first argument. After a command, `--version` is the chart's version, as in Helm.
    if (args[0] === '--version' || args[0] === '-V') args[0] = 'version';
    try {
      if (args[0] === '__complete') this.cli.print({}, () => completions(this.program, args.slice(2)));
      else await this.parse(args);
    } catch (error) {
      if (!(error instanceof CommanderError)) this.fail(error);
      else if (error.exitCode !== 0) this.fail(this.usageError(error, args));
    }
    // That flag gives 2 to a diff with changes, so bad input must not.
    if (this.hasFailed && args.includes('--detailed-exitcode')) process.exitCode = 1;
  }

  /** Returns true if the process must now exit, and false if the command ends by itself. */
  interrupt(signal: Interrupt): boolean {
    const { onInterrupt } = this.cli;
    process.exitCode = signalExitCodes[signal];
    if (onInterrupt) {
      onInterrupt();
      return false;
    }
    this.fail(new PawlError('aborted', 'interrupted; a rollout that had started goes on, as `pawl status` shows'));
    process.exitCode = signalExitCodes[signal];
    return true;
  }

  fail(error: unknown): void {
    const { cli } = this;
    const { kind, message } =
      error instanceof PawlError ? error : { kind: 'failed', message: `unexpected: ${messageOf(error)}` };
    printError(message);
    this.hasFailed = true;
    if (isDebugging(this.program) && error instanceof Error) cli.say(error.stack ?? '');
    const workflowId = (error as { workflowId?: string } | undefined)?.workflowId ?? cli.workflowId ?? null;
    if (!cli.printsContent && !wantsHelmOutput())
      cli.print({ state: 'failed', workflowId, error: { kind, message } }, () => '');
    process.exitCode = kind === 'input' ? 2 : 1;
  }

  private async parse(args: string[]): Promise<void> {
    const { program, cli } = this;
    const forHelm = argumentsForHelm(program, args);
    if (forHelm) return runHelm(cli, forHelm);
    const words = normalizeArguments(program, args.length > 0 ? args : ['--help']);
    if (words.includes('--output=yaml') || words.includes('-oyaml')) await cli.loadYaml();
    await program.parseAsync(words, { from: 'user' });
  }

  private usageError(error: CommanderError, args: string[]): PawlError {
    const { program } = this;
    // Parsing may have failed before it reached -o.
    const [, format] = /(?:^| )(?:-o[ =]?|--output[ =])(json|yaml)(?: |$)/.exec(args.join(' ')) ?? [];
    if (format) program.setOptionValue('output', format);
    const name = program.commands.find((known) => known.name() === program.args[0])?.name();
    const problem = error.code === 'commander.help' ? 'a command is needed' : error.message.replace(/^error: /, '');
    return new PawlError('input', `${problem.replaceAll('\n', ' ')}\n  See \`pawl ${name ? `${name} ` : ''}--help\`.`);
  }
}
