// What the thin CLI and the command server say to each other: one JSON message on each line.
import { readlinkSync } from 'node:fs';
import type { Socket } from 'node:net';
import { startupEnvironment } from '../../local/command-socket.js';
import { build, builtFile } from '../../tools/build.js';
import type { Interrupt } from '../invocation.js';

export const streamNames = ['stdout', 'stderr'] as const;
export type StreamName = (typeof streamNames)[number];
export type Terminals = Record<StreamName, { isTTY?: boolean; columns?: number; rows?: number }>;

export interface CommandRequest {
  identity: string;
  args: string[];
  env: NodeJS.ProcessEnv;
  cwd: string;
  umask: number;
  terminals: Terminals;
}

export type ToServer = { run: CommandRequest } | { signal: Interrupt } | { resize: Terminals };

/** Before `accepted`, and after `declined`, the command has changed nothing and the CLI runs it itself. */
export type ToClient = { accepted: true } | { declined: true } | { to: StreamName; text: string } | { exit: number };

export function send<Message extends ToServer | ToClient>(socket: Socket, message: Message): void {
  socket.write(`${JSON.stringify(message)}\n`);
}

export function receive<Message extends ToServer | ToClient>(socket: Socket, handle: (message: Message) => void): void {
  let partial = '';
  socket.setEncoding('utf8').on('data', (text: string) => {
    const lines = text.split('\n');
    lines[0] = partial + lines[0];
    partial = lines.pop()!;
    for (const line of lines) handle(JSON.parse(line) as Message);
  });
}

/** All that a process cannot take over from another. A server runs only the commands of a CLI that has the same. */
export function processIdentity(): string {
  const { execPath, execArgv, version } = process;
  // A container may share the home folder, and see other files and another network.
  const views = ['root', 'ns/mnt', 'ns/net', 'ns/pid', 'ns/user'].map((name) => linkOrNothing(`/proc/self/${name}`));
  const groups = [process.getegid?.(), ...(process.getgroups?.().sort() ?? [])];
  return JSON.stringify([builtFile(''), build().id, execPath, execArgv, version, startupEnvironment(), views, groups]);
}

function linkOrNothing(path: string): string | undefined {
  try {
    return readlinkSync(path);
  } catch {
    return undefined;
  }
}
