import { canHandOver, handOver, serverArgument } from './thin/hand-over.js';

async function main(args: string[]): Promise<void> {
  if (args[0] === serverArgument) return (await import('./thin/serve.js')).serveCommands();
  // Ignore EPIPE: a reader that exits early, such as `head`, must not change the exit code.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);
  const isServable = canHandOver(args);
  process.exitCode = isServable ? await handOver(args) : undefined;
  if (process.exitCode === undefined) await runHere(args, isServable);
  exit();
}

async function runHere(args: string[], isServable: boolean): Promise<void> {
  const { Invocation } = await import('./invocation.js');
  const invocation = new Invocation();
  for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => invocation.interrupt(signal) && exit());
  // By default it would end the process without the exit handlers, which remove a render's copy of the values.
  process.on('SIGHUP', () => process.exit(129));
  process.on('uncaughtException', (error) => {
    invocation.fail(error);
    exit();
  });
  await invocation.run(args);
  // Only now, so that its start does not slow this command down. After an error, nothing more may run here.
  if (isServable && !invocation.hasFailed && invocation.cli.usesBackground)
    await (await import('../local/command-server.js')).startCommandServer().catch(() => undefined);
}

/** Flushes stdout and stderr, then exits without waiting for open connections. */
function exit(): void {
  process.stdout.write('', () => process.stderr.write('', () => process.exit()));
}

void main(process.argv.slice(2));
