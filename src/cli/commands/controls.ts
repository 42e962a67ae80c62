import type { Command } from 'commander';
import type { ControlOptions } from '../../client/control/note.js';
import { PawlError } from '../../spec/errors.js';
import { type Control, controls } from '../../spec/status.js';
import type { Cli } from '../cli.js';
import { command } from '../command.js';
import { escaped, paintFor } from '../terminal.js';
import { subject } from './status.js';

const summaries: Record<Control, string> = {
  pause: "pause a rollout before it stops another pod, or pause a release's drift repair",
  resume: 'resume a paused rollout or drift repair, or let a rollout go on outside its windows',
  approve: 'show the plan that waits and approve it, or let a rollout continue past approveAfter',
  abort: 'end a rollout; no more pods stop, and nothing is rolled back',
};

const reasons: Record<Control, string> = {
  pause: '--reason "latency is up"',
  resume: '--ignore-windows --reason "fix for INC-212"',
  approve: '--plan 3f9c01aa52de --reason CHG-4711',
  abort: '--reason "wrong image"',
};

export const controlCommands = controls.map((verb) => (cli: Cli): Command => {
  const examples: [string, ...string[]] = [`pawl ${verb} orders`, `pawl ${verb} orders ${reasons[verb]}`];
  const base = command(verb, summaries[verb], [...examples, `pawl ${verb} statefulset/orders -n db`])
    .argument('<name>', subject)
    .option('--reason <text>', 'why, for `pawl history` (default: none)');
  if (verb === 'resume' || verb === 'approve')
    base.option(
      '--ignore-windows',
      'wait for no change window in the rest of this run or stage; needs --reason (default: wait)',
    );
  if (verb === 'approve') {
    base
      .option('--plan <id>', 'approve only this plan, as `pawl status` showed it (default: the one that waits)')
      .option('-y, --yes', 'approve the plan without a question (default: ask, if there is a terminal)');
  }
  return base.action(async (name: string, { yes, ...options }: ControlOptions & { yes?: boolean }) => {
    const { control } = await import('../../client/control/control.js');
    const session = await cli.session();
    // Refuse bad flags before any question is asked.
    await (await import('../../client/control/note.js')).noteOf(verb, options);
    const plan = verb === 'approve' ? await showPlan(cli, name, options.plan, yes) : undefined;
    const outcome = await control(session, verb, name, { ...options, plan });
    cli.print({ ...outcome, planId: plan === 'none' ? undefined : plan }, () => escaped(outcome.message));
  });
});

/** Returns the ID of the plan to approve, so that one which comes to wait meanwhile is not approved unseen. */
async function showPlan(cli: Cli, name: string, given: string | undefined, yes = false): Promise<string> {
  const [{ status }, { deletionApproval, noPlan }, { formatPendingPlans }] = await Promise.all([
    import('../../client/status/status.js'),
    import('../../spec/audit.js'),
    import('../views/plan.js'),
  ]);
  // The control itself explains a name that is wrong, and needs fewer permissions.
  const found = await status(await cli.session(), name).catch((error: unknown) => {
    if (!(error instanceof PawlError)) throw error;
  });
  const asks = cli.interactive && !yes && !given;
  if (asks && found?.waitingFor?.startsWith(deletionApproval))
    await cli.confirm(`${found.title} waits for ${found.waitingFor.split(';')[0]}.`);
  if (!found?.plans || found.planId !== (given ?? found.planId)) return given ?? noPlan;
  const stream = cli.json ? process.stderr : process.stdout;
  stream.write(`${formatPendingPlans(found, paintFor(stream)).join('\n')}\n`);
  // A stage's reason lists all that it changes, including what has no plan that the caller can read.
  if (found.workflowId.startsWith('stack/')) stream.write(`${escaped(found.waitingFor ?? '')}\n`);
  if (asks) await cli.confirm(`This approves the plan ${found.planId}.`);
  return found.planId!;
}
