// Tests look at the cluster with kubectl and helm, so that pawl's own code never judges pawl.
import { isProxied, throughProxy } from './kubectl-proxy.js';
import { output, type RunOptions } from './process.js';
import { collectionPath, itemsOf } from './rest.js';
import { uniqueName } from './scratch.js';
import { until } from './until.js';

export interface ClusterOptions extends RunOptions {
  namespace?: string;
  /** Default: the run's cluster. */
  kubeconfig?: string;
}

function call(program: string, args: string[], { namespace, kubeconfig, ...options }: ClusterOptions = {}) {
  const scope = [...(namespace ? ['--namespace', namespace] : []), ...(kubeconfig ? ['--kubeconfig', kubeconfig] : [])];
  return output(program, [...scope, ...args], options);
}

/** Returns standard output, and throws on failure. For the exit code, use `run('kubectl', ...)`. */
export const kubectl = (args: string[], options?: ClusterOptions) => call('kubectl', args, options);
export const helm = (args: string[], options?: ClusterOptions) => call('helm', args, options);

/** One object with its managed fields, such as `getObject('statefulset/db', { namespace })`. Undefined if absent. */
export async function getObject(name: string, options?: ClusterOptions): Promise<any> {
  const [kind, objectName] = name.split('/');
  const path = collectionPath(`${kind}s`, options?.namespace);
  if (path && isProxied(options)) return throughProxy('GET', `${path}/${objectName}`);
  const text = await kubectl(['get', name, '--ignore-not-found', '--show-managed-fields', '-o', 'json'], options);
  return text.trim() ? JSON.parse(text) : undefined;
}

export async function listObjects(kinds: string, options?: ClusterOptions & { selector?: string }): Promise<any[]> {
  const paths = kinds.split(',').map((resource) => collectionPath(resource, options?.namespace));
  if (paths.every(Boolean) && isProxied(options)) {
    const query = new URLSearchParams({ labelSelector: options?.selector ?? '' });
    return (await Promise.all(paths.map((path) => throughProxy('GET', `${path}?${query}`)))).flatMap(itemsOf);
  }
  const selector = options?.selector ? ['--selector', options.selector] : [];
  return JSON.parse(await kubectl(['get', kinds, ...selector, '-o', 'json'], options)).items;
}

/** `kubectl apply` of YAML text or of objects. */
export async function applyObjects(objects: string | object[], options?: ClusterOptions): Promise<void> {
  const input =
    typeof objects === 'string' ? objects : JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects });
  await kubectl(['apply', '--validate=false', '-f', '-'], { ...options, input });
}

/**
 * Deletes pods by name or by `--selector`, and waits until they are gone. kubectl's own wait can miss a StatefulSet's
 * pod that returns under the same name, and then never ends.
 */
export async function deletePods(which: string[], options?: ClusterOptions): Promise<void> {
  const uids = await kubectl(['get', 'pods', ...which, '--no-headers', '-o', 'custom-columns=:.metadata.uid'], options);
  const deleted = uids.split(/\s+/);
  await kubectl(['delete', 'pods', ...which, '--wait=false'], options);
  await until(async () => !(await listObjects('pods', options)).some(({ metadata }) => deleted.includes(metadata.uid)));
}

export async function createNamespace(options?: ClusterOptions): Promise<string> {
  const name = uniqueName('test');
  if (isProxied(options)) await throughProxy('POST', '/api/v1/namespaces', { metadata: { name } });
  else await kubectl(['create', 'namespace', name], options);
  return name;
}

/** Does not wait for the namespace to go. */
export async function deleteNamespace(name: string, options?: ClusterOptions): Promise<void> {
  if (isProxied(options)) await throughProxy('DELETE', `/api/v1/namespaces/${name}`);
  else await kubectl(['delete', 'namespace', name, '--wait=false', '--ignore-not-found'], options);
}
