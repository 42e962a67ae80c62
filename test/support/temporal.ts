import { join } from 'node:path';
import type { Client } from '@temporalio/client';
import { freePort } from './ports.js';
import { type Running, start } from './process.js';
import { until } from './until.js';

export interface TemporalServer {
  address: string;
  /** Set when the server was started with `ui`. */
  uiUrl?: string;
  /** Give this to `pawl` and to a worker. */
  env: { TEMPORAL_ADDRESS: string };
  /** SIGKILL. */
  kill(): Promise<void>;
  /** Kills the server if it runs, and starts it on the same port and database. */
  restart(): Promise<void>;
}

/** The caller closes it, with `client.connection.close()`. */
export async function connectTemporal(address: string): Promise<Client> {
  // Loaded on demand, because the import takes most of a second and few test files need it.
  const { Client, Connection } = await import('@temporalio/client');
  return new Client({ connection: Connection.lazy({ address }) });
}

/** Waits until `ask` gives something truthy. Each try has a new connection, as a failed one backs off for long. */
export async function untilTemporal(address: string, what: string, ask: (client: Client) => Promise<unknown>) {
  const once = async () => {
    const client = await connectTemporal(address);
    try {
      return await client.connection.withDeadline(Date.now() + 3000, () => ask(client));
    } finally {
      await client.connection.close();
    }
  };
  await until(once, { what });
}

/** A real Temporal server with its SQLite file in `dir`, or in memory if it is never restarted. The caller kills it. */
export async function launchTemporal(
  dir: string,
  { ui = false, inMemory = false, urgent = true, args: more = [] as string[] } = {},
): Promise<TemporalServer> {
  const port = await freePort();
  const uiPort = ui ? await freePort() : undefined;
  const address = `127.0.0.1:${port}`;
  const args = ['server', 'start-dev', '--ip', '127.0.0.1', '--port', String(port), '--log-level', 'error'];
  args.push(
    ...(inMemory ? [] : ['--db-filename', join(dir, `temporal-${port}.db`)]),
    ...more,
    ...(ui ? ['--ui-port', String(uiPort)] : ['--headless']),
  );

  let server: Running | undefined;
  const kill = async () => void (await server?.kill());
  const restart = async (triesLeft = 3): Promise<void> => {
    await kill();
    const started = (server = start('temporal', args, { urgent }));
    await untilTemporal(
      address,
      `Temporal at ${address}`,
      async (client) => !started.alive() || client.workflowService.describeNamespace({ namespace: 'default' }),
    );
    if (started.alive()) return;
    const { stderr } = await started.done;
    // The server picks its other ports itself, and another process may take one before it listens there.
    if (triesLeft > 0 && stderr.includes('address already in use')) return restart(triesLeft - 1);
    throw new Error(`Temporal did not start:\n${stderr}`);
  };
  await restart();
  return {
    address,
    uiUrl: ui ? `http://127.0.0.1:${uiPort}` : undefined,
    env: { TEMPORAL_ADDRESS: address },
    kill,
    restart,
  };
}
