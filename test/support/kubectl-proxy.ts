// Starting kubectl costs a tenth of a second, and the tests would do it thousands of times. So their most frequent
// requests go through one `kubectl proxy`.
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { type IncomingMessage, request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { Services } from './environment.js';
import { type Running, start } from './process.js';
import { until } from './until.js';

const socketOf = ({ dir }: Services) => join(dir, 'kubectl.sock');
let served: Services | undefined;

/** The caller kills it. */
export async function launchKubectlProxy(services: Services): Promise<Running> {
  const proxy = start('kubectl', ['proxy', '--kubeconfig', services.kubeconfig, '--unix-socket', socketOf(services)]);
  await until(() => !proxy.alive() || existsSync(socketOf(services)), { everyMs: 20 });
  if (!proxy.alive()) throw new Error(`kubectl proxy did not start:\n${(await proxy.done).stderr}`);
  return proxy;
}

export function useKubectlProxy(services: Services | undefined): void {
  served = services;
}

/** Whether the proxy leads where kubectl would go. */
export function isProxied({ kubeconfig, env }: { kubeconfig?: string; env?: object } = {}): boolean {
  return !!served && !env && (kubeconfig ?? process.env.KUBECONFIG) === served.kubeconfig;
}

/** Returns undefined for an object that is not found, and throws for any other failure. */
export async function throughProxy(method: string, path: string, body?: object): Promise<any> {
  const headers = { 'content-type': 'application/json' };
  const sent = request({ socketPath: socketOf(served!), method, path, headers, agent: false });
  const [response] = (await once(sent.end(body && JSON.stringify(body)), 'response')) as [IncomingMessage];
  const answer = await text(response);
  if (response.statusCode! < 300) return JSON.parse(answer);
  if (response.statusCode === 404 && answer.includes('"NotFound"')) return undefined;
  throw new Error(`${method} ${path} was answered with ${response.statusCode}:\n${answer}`);
}
