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

/** The resources that the tests read most, each with the path of its API group. */
const groupPaths: Partial<Record<string, string>> = {
  configmaps: '/api/v1',
  events: '/api/v1',
  pods: '/api/v1',
  secrets: '/api/v1',
  services: '/api/v1',
  cronjobs: '/apis/batch/v1',
  daemonsets: '/apis/apps/v1',
  deployments: '/apis/apps/v1',
  statefulsets: '/apis/apps/v1',
  leases: '/apis/coordination.k8s.io/v1',
};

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

/** Undefined where it takes kubectl's discovery to tell. */
export function collectionPath(resource: string, namespace: string | undefined): string | undefined {
  const group = groupPaths[resource];
  return group && namespace && `${group}/namespaces/${namespace}/${resource}`;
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
