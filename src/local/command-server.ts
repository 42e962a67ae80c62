import { existsSync, rmSync } from 'node:fs';
import { builtFile } from '../tools/build.js';
import { homePath, readRecord, writeRecord } from '../tools/home.js';
import { withFileLock } from '../tools/lock.js';
import { isRunning, type ProcessId } from '../tools/processes.js';
import { commandSocket, serverArgument, startupEnvironment } from './command-socket.js';
import { signalAndWait, startDaemon, untilReady } from './daemon.js';

const record = 'commands.json';
const stopTimeoutMs = 1000;

export const commandServerLog = (): string => homePath('commands.log');
export const readCommandServer = (): ProcessId | undefined => readRecord<ProcessId>(record);

/** After `pawl local down`, and once PAWL_HOME has been deleted. */
export function isStopped(): boolean {
  return readRecord<{ stopped: boolean }>('state.json')?.stopped ?? true;
}

/** Starts the command server unless it runs. With `wait`, returns only once it takes commands. */
export async function startCommandServer({ wait = false } = {}): Promise<void> {
  const socket = commandSocket();
  if (!socket || isStopped()) return;
  const id = await withFileLock('commands', () => {
    const known = readCommandServer();
    if (isRunning(known)) return Promise.resolve(known);
    rmSync(socket, { force: true });
    const command = [process.execPath, ...process.execArgv, builtFile('bin/pawl.js'), serverArgument];
    // Each command brings its own environment.
    const started = startDaemon(command, { ...startupEnvironment(), PAWL_HOME: homePath() }, commandServerLog());
    writeRecord(record, started);
    return Promise.resolve(started);
  });
  if (wait) await untilReady('the command server', id, commandServerLog(), () => existsSync(socket) || !isRunning(id));
}

/** One that is running a command takes no other, and exits after it. */
export function stopCommandServer(): Promise<void> {
  return withFileLock('commands', async () => {
    await signalAndWait(readCommandServer(), 'SIGTERM', stopTimeoutMs);
    for (const name of [record, 'commands.sock']) rmSync(homePath(name), { force: true });
  });
}
