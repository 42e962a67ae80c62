import { type ChildProcessWithoutNullStreams, spawn, type SpawnOptionsWithoutStdio } from 'node:child_process';

const relay = 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))';

/** Starts a program on a pseudo-terminal. What it shows comes out of `stdout`, and `stdin` is the keyboard. */
export function spawnOnTerminal(command: string[], options?: SpawnOptionsWithoutStdio): ChildProcessWithoutNullStreams {
  return spawn('python3', ['-c', relay, ...command], options);
}
