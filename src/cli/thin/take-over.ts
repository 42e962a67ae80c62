import type { Socket } from 'node:net';
import { Writable } from 'node:stream';
import { preferOwnProcess } from '../../runtime/own-process.js';
import { type CommandRequest, send, streamNames, type Terminals } from './protocol.js';

/** Makes this process look like the CLI's to the command. Returns the function that undoes it. */
export function takeOver(socket: Socket, { env, cwd, umask, terminals }: CommandRequest): () => void {
  const own = { env: { ...process.env }, cwd: process.cwd(), streams: Object.getOwnPropertyDescriptors(process) };
  process.chdir(cwd);
  replaceEnvironment(env);
  const ownUmask = process.umask(umask);
  for (const to of streamNames) {
    const write: Writable['_write'] = (chunk: string | Buffer, _, done) => {
      send(socket, { to, text: String(chunk) });
      done();
    };
    const value = Object.assign(new Writable({ write, decodeStrings: false }), terminals[to]);
    Object.defineProperty(process, to, { value, configurable: true });
  }
  const stdin = (): never => {
    preferOwnProcess();
    throw new Error('the command server has no standard input');
  };
  Object.defineProperty(process, 'stdin', { get: stdin, configurable: true });

  return () => {
    for (const name of [...streamNames, 'stdin'] as const) Object.defineProperty(process, name, own.streams[name]);
    process.umask(ownUmask);
    replaceEnvironment(own.env);
    process.exitCode = undefined;
    process.chdir(own.cwd);
  };
}

export function resize(terminals: Terminals): void {
  for (const name of streamNames) Object.assign(process[name], terminals[name]).emit('resize');
}

/** In place, because only that changes what `os.homedir` and child processes see. */
function replaceEnvironment(env: NodeJS.ProcessEnv): void {
  for (const name of Object.keys(process.env)) if (!Object.hasOwn(env, name)) delete process.env[name];
  Object.assign(process.env, env);
}
