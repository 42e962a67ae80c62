// The command server: a background process that has pawl's code loaded and compiled, and runs one command at a time.
import { once } from 'node:events';
import { rmSync, statSync } from 'node:fs';
import { createServer, type Server, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { forgetClusters } from '../../client/warm.js';
import { isStopped } from '../../local/command-server.js';
import { commandSocket } from '../../local/command-socket.js';
import { ownProcessChannel } from '../../runtime/own-process.js';
import { Invocation } from '../invocation.js';
import { type CommandRequest, processIdentity, receive, send, type ToClient, type ToServer } from './protocol.js';
import { resize, takeOver } from './take-over.js';

const checkIntervalMs = 2000;
/** Counted in turns and not in time, since a busy machine may give this process no CPU for a while. */
const maxSettleTurns = 250;

export async function serveCommands(): Promise<void> {
  const path = commandSocket();
  if (!path || isStopped()) return;
  rmSync(path, { force: true });
  const listener = createServer().listen(path);
  await once(listener, 'listening');
  const server = new CommandServer(listener);
  process.on('SIGTERM', () => server.retire());
  process.on('exit', stopChildren);
  const { ino } = statSync(path);
  const isWanted = (): boolean => statSync(path, { throwIfNoEntry: false })?.ino === ino && !isStopped();
  setInterval(() => server.isIdle() && !isWanted() && process.exit(), checkIntervalMs).unref();
}

/** No terminal passes Ctrl-C on to a helm or a git that this process has started. They share its process group. */
function stopChildren(): void {
  try {
    process.kill(-process.pid, 'SIGTERM');
  } catch {
    // It leads no group unless it was started in the background.
  }
}

class CommandServer {
  private readonly identity = processIdentity();
  private readonly idleResources = process.getActiveResourcesInfo();
  private readonly sockets = new Set<Socket>();
  /** The CLI whose command runs, or is about to. */
  private current?: Socket;
  private settled: Promise<void> = Promise.resolve();

  constructor(private readonly listener: Server) {
    listener.on('connection', (socket) => {
      this.sockets.add(socket);
      socket.on('error', () => undefined).on('close', () => this.sockets.delete(socket));
      void this.settled.then(() => this.accept(socket));
    });
  }

  isIdle(): boolean {
    return !this.current;
  }

  /** A command that is running goes on to its end, as it would in a process of its own. */
  retire(): void {
    this.listener.close();
    if (this.isIdle()) process.exit();
  }

  private accept(socket: Socket): void {
    if (socket.destroyed) return;
    if (this.current) return end(socket, { declined: true });
    this.current = socket;
    let invocation: Invocation | undefined;
    socket.on('close', () => {
      if (this.current !== socket) return;
      // The CLI was killed, and its command must stop as surely as if it ran there.
      if (invocation) process.exit(1);
      this.current = undefined;
    });
    receive<ToServer>(socket, (message) => {
      if (this.current !== socket) return;
      if ('run' in message) void this.run(socket, (invocation = new Invocation()), message.run);
      else if ('resize' in message) resize(message.resize);
      else if (invocation?.interrupt(message.signal)) this.exitWith(socket, Number(process.exitCode));
    });
    send(socket, { accepted: true });
  }

  private async run(socket: Socket, invocation: Invocation, request: CommandRequest): Promise<void> {
    const decline = (): never => this.decline(socket);
    // The CLI starts a server like itself once this one is gone.
    if (request.identity !== this.identity) decline();
    let undo: () => void;
    try {
      undo = takeOver(socket, request);
    } catch {
      return decline();
    }
    // A command that has started a workflow, or attached to one, cannot simply be run again.
    const handBack = (): void => void (invocation.cli.workflowId ?? decline());
    const crash = (error: unknown): void => {
      invocation.fail(error);
      this.exitWith(socket, 1);
    };
    ownProcessChannel.subscribe(handBack);
    process.on('uncaughtException', crash);
    await invocation.run(request.args);
    const exit = Number(process.exitCode ?? 0);
    // Only an exit stops whatever a failed command has left running.
    if (invocation.hasFailed || !this.listener.listening) return this.exitWith(socket, exit);
    ownProcessChannel.unsubscribe(handBack);
    process.off('uncaughtException', crash);
    end(socket, { exit });
    // A CLI that is suspended reads nothing, and output that waits for it would count as work that is left over.
    if (socket.writableLength > 0) await new Promise((done) => socket.once('finish', done));
    this.current = undefined;
    this.settled = this.settle(invocation, undo);
  }

  /** The next command must meet nothing of this one. If something is still running, the server exits. */
  private async settle({ cli }: Invocation, undo: () => void): Promise<void> {
    await cli.close();
    undo();
    forgetClusters();
    const count = (): number => process.getActiveResourcesInfo().length - this.sockets.size;
    for (let turn = 0; count() > this.idleResources.length; await sleep(2)) {
      if (++turn > maxSettleTurns) process.exit();
    }
  }

  private exitWith(socket: Socket, exit: number): void {
    this.listener.close();
    end(socket, { exit }, () => process.exit());
  }

  /** Exits at once, so that the command never runs in two processes. */
  private decline(socket: Socket): never {
    this.listener.close();
    send(socket, { declined: true });
    process.exit();
  }
}

function end(socket: Socket, last: ToClient, onSent?: () => void): void {
  send(socket, last);
  socket.end(onSent).resume();
}
