import { spawn } from 'node:child_process';
import { closeSync, openSync, readFileSync, renameSync, statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { PawlError } from '../spec/errors.js';
import { homePath } from '../tools/home.js';
import { identify, isRunning, type ProcessId } from '../tools/processes.js';

const maxLogBytes = 10_000_000;
const startTimeoutMs = 60_000;
const stopTimeoutMs = 10_000;

/** Starts a program that outlives this one and its terminal, with its output in `log`. */
export function startDaemon(command: string[], env: NodeJS.ProcessEnv, log: string): ProcessId {
  if ((statSync(log, { throwIfNoEntry: false })?.size ?? 0) > maxLogBytes) renameSync(log, `${log}.1`);
  const output = openSync(log, 'a', 0o600);
  // The program inherits the umask, which keeps its files private.
  const umask = process.umask(0o077);
  try {
    const child = spawn(command[0]!, command.slice(1), {
      env,
      cwd: homePath(),
      detached: true,
      stdio: ['ignore', output, output],
    });
    child.on('error', () => undefined).unref();
    const id = child.pid === undefined ? undefined : identify(child.pid);
    if (!id) throw new PawlError('failed', `cannot run ${command[0]}${logTail(log)}`);
    return id;
  } finally {
    process.umask(umask);
    closeSync(output);
  }
}

export async function untilReady(
  what: string,
  id: ProcessId,
  log: string,
  ready: () => boolean | Promise<boolean>,
): Promise<void> {
  for (const deadline = Date.now() + startTimeoutMs; !(await ready()); await sleep(30)) {
    if (!isRunning(id)) throw new PawlError('failed', `${what} stopped as it started${logTail(log)}`);
    if (Date.now() > deadline) {
      await stopDaemon(id);
      throw new PawlError('failed', `${what} did not start within a minute${logTail(log)}`);
    }
  }
}

export async function stopDaemon(id: ProcessId | undefined): Promise<void> {
  for (const signal of ['SIGTERM', 'SIGKILL']) await signalAndWait(id, signal, stopTimeoutMs);
}

/** Waits up to `timeoutMs` for the process to end. Never signals another that has since been given the same pid. */
export async function signalAndWait(id: ProcessId | undefined, signal: string, timeoutMs: number): Promise<void> {
  if (!isRunning(id)) return;
  try {
    process.kill(id.pid, signal);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ESRCH') throw error;
  }
  for (const deadline = Date.now() + timeoutMs; isRunning(id) && Date.now() < deadline;) await sleep(20);
}

function logTail(log: string): string {
  const lines = readFileSync(log, 'utf8').trimEnd().split('\n').slice(-4);
  return [`; the end of ${log}:`, ...lines.map((line) => line.slice(0, 300))].join('\n  ');
}
