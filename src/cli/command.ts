import { Command, InvalidArgumentError, Option } from 'commander';
import type { Handle } from '../client/temporal/handle.js';
import { parseDuration } from '../spec/duration.js';
import { presetNames, presetPathPattern } from '../spec/names.js';
import type { Policy } from '../spec/policy.js';
import type { Cli } from './cli.js';
import type { FollowOptions } from './follow.js';

export function command(name: string, summary: string, examples: [string, ...string[]]): PawlCommand {
  return new PawlCommand(name).description(summary).addHelpText('after', ['\nExamples:', ...examples].join('\n  '));
}

export class PawlCommand extends Command {
  detachFlag(): this {
    return this.option('--detach', 'start the workflow and return at once (default: follow it to its end)');
  }

  policyFlags(): this {
    const stored = "(default: the release's stored policy, if any)";
    const rollout = new Option('--rollout <file>', `a policy file of gates, timeouts, hooks and approval ${stored}`);
    const preset = new Option(
      '--preset <name>',
      `a built-in preset, auto to choose by image, or a preset file ${stored}`,
    );
    return this.addOption(rollout.conflicts('preset')).addOption(preset.choices(presetChoices).argParser(presetFlag));
  }

  waitFlags(): this {
    const noWait = new Option('--wait=false', 'skip the waits for readiness, but no gate between pods (default: wait)');
    // Three separate flags, because `--wait [value]` would take the release's name for its value.
    return this.option('--timeout <duration>', 'the time limit of each hook and each wait (default: 10m)', durationFlag)
      .addOption(noWait.implies({ wait: false }))
      .addOption(new Option('--wait').hideHelp())
      .addOption(new Option('--wait=true').implies({ wait: true }).hideHelp())
      .option('--no-hooks', "skip the chart's hooks (default: run them)");
  }
}

/** Loads the progress views only once a command has a workflow to follow. */
export async function follow<Result>(cli: Cli, handle: Handle<Result>, options: FollowOptions<Result>): Promise<void> {
  cli.workflowId = handle.workflowId;
  await (await import('./follow.js')).followWorkflow(cli, handle, options);
}

const presetChoices: string[] = [...presetNames, 'auto'];

function presetFlag(text: string): string {
  if (presetChoices.includes(text) || presetPathPattern.test(text)) return text;
  throw new InvalidArgumentError(`Allowed choices are ${presetChoices.join(', ')}, or a file such as ./kafka.yaml.`);
}

export function durationFlag(text: string): string {
  if (parseDuration(text) !== undefined) return text;
  throw new InvalidArgumentError('Give a duration with a unit, such as 30s or 10m.');
}

export function countFlag(text: string): number {
  if (!/^\d{1,6}$/.test(text)) throw new InvalidArgumentError('Give a whole number, such as 10.');
  return Number(text);
}

export function revisionArgument(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError('Give a number that `pawl history` shows.');
  return Number(text);
}

export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export interface PolicyFlags {
  rollout?: string;
  preset?: Policy['preset'];
}

export async function policyOf({ rollout, preset }: PolicyFlags): Promise<Policy | undefined> {
  if (rollout === undefined) return preset === undefined ? undefined : { preset };
  return (await import('../client/files.js')).readPolicy(rollout);
}

export interface WaitFlags {
  timeout?: string;
  wait?: boolean;
  hooks?: boolean;
}
