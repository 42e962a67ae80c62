import { readFileSync, realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import { onPath } from '../tools/find.js';
import { hash } from '../tools/home.js';

/**
 * What a worker takes from its environment, by name. Each value is a hash, because the environment holds proxy
 * passwords and keys (guarantee "secrets stay in the cluster").
 */
export type Settings = Record<string, string>;

/** The variables that change how a worker reaches clusters, renders charts or runs credential plugins. */
const significant =
  /^((https?|no|all)_proxy|(PAWL|HELM|AWS|AZURE|GOOGLE|CLOUDSDK|SSL_CERT|XDG_CONFIG|DOCKER)_.*|NODE_EXTRA_CA_CERTS|HOME)$/i;
const insignificant = /^(PAWL_(HOME|TASK_QUEUE|DEBUG|UI_URL|COMMAND_SERVER)|HELM_(DEBUG|COLOR|NO_COLOR)|AWS_PAGER)$/;
const pathVariables = [
  'PAWL_ENCRYPTION_KEYS_FILE',
  'PAWL_SIGNING_KEYS_FILE',
  'PAWL_NOTIFY_URL_FILE',
  'NODE_EXTRA_CA_CERTS',
  'SSL_CERT_FILE',
  'TEMPORAL_CONFIG_FILE',
];
/** What the common credential plugins run in turn. */
const pluginHelpers = ['aws', 'az', 'gcloud', 'kubectl-oidc_login'];

/** The caller's environment, with paths made absolute because the worker runs in another folder. */
export function workerEnvironment(): NodeJS.ProcessEnv {
  const paths = pathVariables
    .filter((name) => process.env[name])
    .map((name) => [name, resolve(process.env[name]!)] as const);
  // Each workflow names its own context and namespace, so the worker must not inherit this command's.
  const inherited = Object.entries(process.env).filter(([name]) => !/^HELM_(NAMESPACE$|KUBE)/.test(name));
  return Object.fromEntries([...inherited, ...paths]);
}

/** PATH itself does not count, only where it leads for the programs that a worker runs. */
export function currentSettings(kubeconfigs: string[]): Settings {
  const variables = Object.entries(workerEnvironment()).filter(
    ([name, value]) => value && significant.test(name) && !insignificant.test(name),
  );
  const plugins = kubeconfigs.flatMap(pluginsIn);
  const programs = ['helm', ...plugins, ...(plugins.length > 0 ? pluginHelpers : [])].map((program) => {
    const path = onPath(program);
    return [`the ${program} on PATH`, path && realpathSync(path)] as const;
  });
  const keys = process.env.PAWL_ENCRYPTION_KEYS_FILE;
  const all = [...variables, ...programs, ['the encryption keys', keys && readFileSync(keys, 'utf8')] as const];
  return Object.fromEntries(all.filter(([, value]) => value).map(([name, value]) => [name, hash([value])]));
}

/** The credential plugins that are found through PATH. Parsing YAML would slow every command's start. */
function pluginsIn(kubeconfig: string): string[] {
  try {
    const commands = readFileSync(kubeconfig, 'utf8').matchAll(/\b(?:command|cmd-path)"?\s*:\s*["']?([^\s"',}]+)/g);
    return Array.from(commands, ([, command]) => command!.slice(command!.lastIndexOf('/') + 1)).filter(Boolean);
  } catch {
    // The command that reads the kubeconfig reports this.
    return [];
  }
}

/** Such as `HTTPS_PROXY and the helm on PATH`. Undefined if nothing differs. */
export function describeDifferences(before: Settings, now: Settings): string | undefined {
  const names = Object.keys({ ...before, ...now }).filter((name) => before[name] !== now[name]);
  return names.length > 0 ? new Intl.ListFormat('en-GB').format(names.sort()) : undefined;
}
