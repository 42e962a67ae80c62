import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { connect, createServer, type Server } from 'node:net';
import { findTool } from '../tools/find.js';
import { homePath, readRecord, writeRecord } from '../tools/home.js';
import { isRunning, type ProcessId } from '../tools/processes.js';
import { startDaemon, stopDaemon, untilReady } from './daemon.js';

export interface ServerRecord extends ProcessId {
  port: number;
  uiPort: number;
  namespaces: string[];
  ready: boolean;
  /** Its database has never had more than one partition for a task queue. */
  hasOnePartition?: boolean;
}

const host = '127.0.0.1';
const tuning = [
  // By default the server hands out tasks only 20 times a second, and each step of a workflow takes two.
  'history.transferProcessorMaxPollRPS=1000',
  'system.enableActivityEagerExecution=true',
  // By default a timer or a retry takes up to a second longer, to allow for servers whose clocks differ. This is one server.
  'history.timerProcessorMaxTimeShift="100ms"',
];
/** One machine needs no more. In a database that has had more, tasks could be left in those that nobody reads. */
const onePartition = ['matching.numTaskqueueReadPartitions=1', 'matching.numTaskqueueWritePartitions=1'];

export const serverLog = (): string => homePath('server.log');
export const readServer = (): ServerRecord | undefined => readRecord<ServerRecord>('server.json');
export const addressOf = ({ port }: ServerRecord): string => `${host}:${port}`;
export const uiOf = ({ uiPort }: ServerRecord): string => `http://${host}:${uiPort}`;

export function serves(server: ServerRecord | undefined, namespace: string): server is ServerRecord {
  return isRunning(server) && server.ready && server.namespaces.includes(namespace);
}

/** Replaces the recorded server, and does not wait for it. The caller holds the lock. */
export async function startServer(
  namespace: string,
  onNotice: ((notice: string) => void) | undefined,
): Promise<ServerRecord> {
  const temporal = await findTool('temporal', onNotice);
  const old = readServer();
  await stopDaemon(old);
  // Reusing the ports keeps bookmarks working, and lets running workers and commands reconnect.
  const [port, uiPort] = (await freePorts([old?.port, old?.uiPort])) as [number, number];
  const namespaces = [...new Set([...(old?.namespaces ?? []), namespace])];
  const hasOnePartition = old?.hasOnePartition ?? !existsSync(homePath('temporal.db'));
  const settings = [...tuning, ...(hasOnePartition ? onePartition : [])];
  const command = [
    ...[temporal, 'server', 'start-dev', '--db-filename', homePath('temporal.db'), '--log-level', 'warn'],
    ...['--ip', host, '--port', String(port), '--ui-ip', host, '--ui-port', String(uiPort)],
    // Each commit is still synced to disk, but once and not several times.
    ...['--sqlite-pragma', 'journal_mode=wal', '--sqlite-pragma', 'synchronous=full'],
    ...settings.flatMap((setting) => ['--dynamic-config-value', setting]),
    ...namespaces.flatMap((name) => ['--namespace', name]),
  ];
  // The server would read Temporal's variables as its own settings.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('TEMPORAL_')));
  // Fewer garbage collections, for some more memory.
  env.GOGC ??= '300';
  const server = { ...startDaemon(command, env, serverLog()), port, uiPort, namespaces, hasOnePartition, ready: false };
  // Recorded before the wait, so that a command that is killed now leaves no second server on the same database.
  writeRecord('server.json', server);
  return server;
}

export async function untilServing(server: ServerRecord, prepare: (address: string) => Promise<void>): Promise<void> {
  const isReady = async (): Promise<boolean> => (await listens(server.port)) && listens(server.uiPort);
  await untilReady('the background Temporal server', server, serverLog(), isReady);
  await prepare(addressOf(server));
  server.ready = true;
  writeRecord('server.json', server);
}

async function freePorts(preferred: (number | undefined)[]): Promise<number[]> {
  const servers: Server[] = [];
  for (const port of preferred) servers.push(await listen(port ?? 0).catch(() => listen(0)));
  const ports = servers.map((server) => (server.address() as { port: number }).port);
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return ports;
}

async function listen(port: number): Promise<Server> {
  // A client of the previous server may connect, and its socket would block `close`.
  const server = createServer((socket) => socket.destroy());
  await once(server.listen(port, host), 'listening');
  return server;
}

async function listens(port: number): Promise<boolean> {
  const socket = connect(port, host);
  const connected = await once(socket, 'connect').catch(() => undefined);
  socket.destroy();
  return connected !== undefined;
}
