import type { Command } from 'commander';
import { assertSameAsHelm, helmDefaults, helmWarning } from '../client/helm-env.js';
import type { Options, Session } from '../client/session.js';
import { PawlError } from '../spec/errors.js';
import { wantsHelmOutput } from './helm/settings.js';
import { escaped, type Paint, paintFor } from './terminal.js';

interface GlobalFlags {
  namespace?: string;
  context?: string;
  kubeContext?: string;
  kubeconfig?: string;
  output?: 'text' | 'table' | 'json' | 'yaml';
}

export class Cli {
  /** The workflow that the command has started or attached to. An error's JSON includes it. */
  workflowId?: string;
  /** While set, SIGINT and SIGTERM call this instead of exiting. */
  onInterrupt?: () => void;
  /** While set, messages go through the progress view, which owns stderr. */
  onNotice?: (message: string) => void;
  detach?: boolean;
  /** Stdout is the release's own content, as for `get`, so an error prints nothing there. */
  printsContent?: boolean;
  /** The command or the release is one of Helm's kind, so JSON is on one line: scripts grep for `"status":"deployed"`. */
  asHelm?: boolean;
  private dumpYaml?: (value: unknown) => string;
  private opened?: Promise<Session>;
  private current?: Session;

  constructor(private readonly program: Command) {
    program.hook('preAction', (_, command) => {
      this.detach = command.opts<{ detach?: boolean }>().detach;
    });
  }

  get flags(): GlobalFlags {
    const flags = this.program.opts<GlobalFlags>();
    return { ...flags, context: flags.context ?? flags.kubeContext };
  }

  /** Whether the result is printed as data, in JSON or YAML. */
  get json(): boolean {
    return this.flags.output === 'json' || this.flags.output === 'yaml';
  }

  /** Call it before `print` if the output may be YAML. Other commands do not pay for loading it. */
  async loadYaml(): Promise<(value: unknown) => string> {
    return (this.dumpYaml ??= (await import('../spec/yaml-dump.js')).dumpYaml);
  }

  get options(): Options {
    const helm = helmDefaults(process.env);
    const { namespace = helm.namespace, context = helm.context, kubeconfig } = this.flags;
    return { namespace, context, kubeconfig, followed: !this.detach, onNotice: (message) => this.say(message) };
  }

  get interactive(): boolean {
    return process.stdin.isTTY && process.stderr.isTTY;
  }

  session(): Promise<Session> {
    if (!this.opened) this.warnAboutHelmEnv();
    return (this.opened ??= import('../client/session.js').then(
      ({ Session }) => (this.current = new Session(this.options)),
    ));
  }

  get usesBackground(): boolean {
    return this.current?.usesBackground ?? false;
  }

  async close(): Promise<void> {
    await this.current?.close();
  }

  /** For commands that write. Refuses if Helm's variables name another server or user than the default kubeconfig. */
  async sessionForWrite(): Promise<Session> {
    if (!(this.flags.context ?? this.flags.kubeconfig)) await assertSameAsHelm(process.env);
    return this.session();
  }

  warnAboutHelmEnv(): void {
    const warning = helmWarning(process.env);
    if (warning) this.say(warning);
  }

  say(message: string): void {
    if (this.onNotice) this.onNotice(message);
    else process.stderr.write(`${escaped(message)}\n`);
  }

  /** Writes the result to stdout: `value` as JSON or YAML, else `text`, which must escape untrusted text itself. */
  print(value: object | null, text: (paint: Paint) => string | string[]): void {
    // JSON is YAML too, so it serves for an error that comes before the YAML writer is loaded.
    const yaml = this.flags.output === 'yaml' ? this.dumpYaml?.(value).slice(0, -1) : undefined;
    // The YAML writer leaves bidirectional controls as they are, and JSON can escape them.
    const output = this.json
      ? yaml !== undefined && escaped(yaml) === yaml
        ? yaml
        : toJson(value, this.asHelm || wantsHelmOutput() ? 0 : 2)
      : [text(paintFor(process.stdout))].flat().join('\n');
    if (output) process.stdout.write(`${output}\n`);
  }

  async confirm(warning: string): Promise<void> {
    if (!this.interactive) throw new PawlError('input', `${warning} Confirm it with --yes.`);
    const { createInterface } = await import('node:readline');
    const prompt = createInterface({ input: process.stdin, output: process.stderr });
    const answer = await new Promise<string>((resolve) => {
      prompt.once('close', () => resolve('')).question(`${escaped(warning)} Go on? [y/N] `, resolve);
    });
    prompt.close();
    if (!/^y(es)?$/i.test(answer.trim())) throw new PawlError('aborted', 'not confirmed; nothing was changed');
  }
}

/** `JSON.stringify` leaves some control characters unescaped. The escapes of `escaped` are valid JSON. */
function toJson(value: object | null, indent: number): string {
  return escaped(
    JSON.stringify(value, (_, field: unknown) => (typeof field === 'bigint' ? String(field) : field), indent),
  );
}
