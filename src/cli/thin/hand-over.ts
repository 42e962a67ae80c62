// The thin CLI. Every start loads this file, so it imports next to nothing.
import { statSync } from 'node:fs';
import { connect } from 'node:net';
import { commandSocket } from '../../local/command-socket.js';
import { homePath, isPrivate } from '../../tools/home.js';
import { type CommandRequest, processIdentity, receive, send, type Terminals, type ToClient } from './protocol.js';

export { serverArgument } from '../../local/command-socket.js';

/** None of these asks a question. The controls are left out so that they work whatever state the server is in. */
const servedCommands = ['apply', 'install', 'upgrade', 'run', 'rollback', 'plan', 'diff', 'status', 'list', 'history'];
const flagsWithValue = ['-n', '--namespace', '--context', '--kube-context', '--kubeconfig', '-o', '--output'];
/** Standard input and other open files are this process's, and a post-renderer may want those or the terminal. */
const ownFiles = /\/dev\/(fd\/|stdin|tty$)|\/proc\/(self|thread-self)\//;
const needsOwnProcess = /(^|[=,]|^-f)-($|,)|^--post-renderer/;
/** A server that is frozen, or still starting, must not hold the command up. */
const acceptTimeoutMs = 5000;

export function canHandOver(args: string[], env = process.env): boolean {
  let at = 0;
  while (flagsWithValue.includes(args[at]?.split('=')[0] ?? '')) at += args[at]!.includes('=') ? 1 : 2;
  if (!servedCommands.includes(args[at] ?? '') || args.some((arg) => needsOwnProcess.test(arg))) return false;
  return !!commandSocket(env) && ![...args, ...Object.values(env)].some((text = '') => ownFiles.test(text));
}

/** Runs the command in the command server, and returns its exit code. Undefined: the caller must run it. */
export function handOver(args: string[]): Promise<number | undefined> {
  const request = requestFor(args);
  if (!request) return Promise.resolve(undefined);
  return new Promise((resolve) => {
    const socket = connect(commandSocket()!);
    const timer = setTimeout(() => socket.destroy(), acceptTimeoutMs);
    const forward = (signal: 'SIGINT' | 'SIGTERM'): void => send(socket, { signal });
    const resize = (): void => send(socket, { resize: terminals() });
    let hasBegun = false;
    const end = (exitCode?: number): void => {
      clearTimeout(timer);
      process.off('SIGINT', forward).off('SIGTERM', forward).off('SIGWINCH', resize);
      socket.removeAllListeners('close').destroy();
      resolve(exitCode);
    };
    receive<ToClient>(socket, (message) => {
      if ('text' in message) process[message.to].write(message.text);
      else if ('exit' in message) end(message.exit);
      else if ('declined' in message) end();
      else {
        // The command is sent only now, so a server that answers too late never runs it a second time.
        hasBegun = true;
        clearTimeout(timer);
        send(socket, { run: request });
        process.on('SIGINT', forward).on('SIGTERM', forward).on('SIGWINCH', resize);
      }
    });
    socket.on('error', () => undefined);
    socket.on('close', () => {
      if (!hasBegun) return end();
      // Running it again could undo something: a second rollback goes forward again.
      process.stderr.write(
        'pawl: the background process that ran this command was killed; a rollout that had started goes on, as `pawl status` shows\n',
      );
      end(1);
    });
  });
}

function requestFor(args: string[]): CommandRequest | undefined {
  try {
    // The environment holds credentials, so it goes only to a socket that no other user can have made.
    if (!isPrivate(statSync(homePath())) || !isPrivate(statSync(commandSocket()!))) return undefined;
    const umask = process.umask(0o077);
    process.umask(umask);
    return { identity: processIdentity(), args, env: process.env, cwd: process.cwd(), umask, terminals: terminals() };
  } catch {
    return undefined;
  }
}

function terminals(): Terminals {
  const describe = ({ isTTY, columns, rows }: NodeJS.WriteStream): Terminals['stdout'] => ({ isTTY, columns, rows });
  return { stdout: describe(process.stdout), stderr: describe(process.stderr) };
}
