import { type ChildProcess, spawn } from 'node:child_process';
import { basename } from 'node:path';
import type { Env } from './environment.js';

export interface RunOptions {
  /** Added to this process's environment. */
  env?: Env;
  cwd?: string;
  /** Standard input. */
  input?: string;
  /** For a server: on a busy machine it goes before the commands that wait for it. This takes effect only for root. */
  urgent?: boolean;
}

export interface Outcome {
  /** Null when a signal ended the program. */
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
  /** Standard output, parsed. */
  json(): any;
}

export interface Running {
  pid: number;
  /** What the program has printed so far. */
  stdout(): string;
  stderr(): string;
  alive(): boolean;
  signal(signal: NodeJS.Signals): void;
  /** Sends the signal (default SIGKILL) and waits for the end. */
  kill(signal?: NodeJS.Signals): Promise<Outcome>;
  done: Promise<Outcome>;
}

const children = new Set<ChildProcess>();

/** A test that fails or times out does not wait for the commands that it started. */
export function killLeftovers(): void {
  for (const child of children) child.kill('SIGKILL');
}

export function start(program: string, args: string[], { env, cwd, input, urgent }: RunOptions = {}): Running {
  const [file, ...rest] = [
    ...(urgent && process.getuid?.() === 0 ? ['/usr/bin/nice', '-n', '-8'] : []),
    program,
    ...args,
  ];
  const child = spawn(file!, rest, { cwd, env: { ...process.env, ...env } });
  children.add(child.on('close', () => children.delete(child)));
  const printed = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text: string) => (printed.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text: string) => (printed.stderr += text));
  // A program may exit without reading its input.
  child.stdin.on('error', () => undefined).end(input);

  const json = () => {
    try {
      return JSON.parse(printed.stdout);
    } catch {
      throw new Error(`${basename(program)} ${args.join(' ')} printed no JSON:\n${printed.stdout}${printed.stderr}`);
    }
  };
  const done = new Promise<Outcome>((resolve, reject) => {
    child.on('error', reject);
    child.on('close', (code, signal) => resolve({ code, signal, ...printed, json }));
  });
  return {
    pid: child.pid!,
    stdout: () => printed.stdout,
    stderr: () => printed.stderr,
    alive: () => child.exitCode === null && child.signalCode === null,
    signal: (signal) => void child.kill(signal),
    kill: (signal = 'SIGKILL') => (child.kill(signal), done),
    done,
  };
}

/** Runs a program to its end, whatever its exit code. */
export function run(program: string, args: string[], options?: RunOptions): Promise<Outcome> {
  return start(program, args, options).done;
}

/** Runs a program that must succeed, and returns its standard output. */
export async function output(program: string, args: string[], options?: RunOptions): Promise<string> {
  const { code, signal, stdout, stderr } = await run(program, args, options);
  if (code === 0) return stdout;
  throw new Error(`${basename(program)} ${args.join(' ')} ended with ${code ?? signal}:\n${stderr}${stdout}`);
}
