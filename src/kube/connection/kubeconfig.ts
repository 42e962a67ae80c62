import { existsSync, readFileSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import * as z from 'zod';
import { beforeReading } from '../../runtime/own-process.js';
import { PawlError } from '../../spec/errors.js';
import { closest, parse } from '../../spec/parse.js';
import { decodeText, parseYaml } from '../../spec/yaml.js';

// The files are parsed here, by kubectl's rules. The KubeConfig of @kubernetes/client-node imports every generated API
// class, rejects a name that two files share, and drops `tokenFile`.
const text = z.string().nullish();
const texts = z.array(z.string()).nullish();
const name = z.coerce.string();

const clusterSchema = z.object({
  server: text,
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': z.boolean().nullish(),
  'tls-server-name': text,
  'proxy-url': text,
  'disable-compression': z.boolean().nullish(),
  extensions: z.array(z.object({ name, extension: z.unknown() })).nullish(),
});

const userSchema = z.object({
  token: text,
  tokenFile: text,
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  username: text,
  password: text,
  as: text,
  'as-uid': text,
  'as-groups': texts,
  'as-user-extra': z.record(z.string(), z.array(z.string())).nullish(),
  'auth-provider': z.object({ name, config: z.record(z.string(), z.string()).nullish() }).nullish(),
  exec: z
    .object({
      apiVersion: text,
      command: z.string().min(1),
      args: texts,
      env: z.array(z.object({ name, value: z.string() })).nullish(),
      installHint: text,
      provideClusterInfo: z.boolean().nullish(),
    })
    .nullish(),
});

const fileSchema = z.object({
  'current-context': text,
  clusters: z.array(z.object({ name, cluster: clusterSchema.nullish() })).nullish(),
  users: z.array(z.object({ name, user: userSchema.nullish() })).nullish(),
  contexts: z
    .array(z.object({ name, context: z.object({ cluster: text, user: text, namespace: text }).nullish() }))
    .nullish(),
});

type KubeconfigFile = z.output<typeof fileSchema> & { path?: string };
export type Cluster = z.output<typeof clusterSchema> & { server: string };
export type User = z.output<typeof userSchema>;

/** A resolved context. Paths are absolute, and the certificate authority is inline. */
export interface KubeContext {
  context: string;
  namespace: string;
  cluster: Cluster;
  user: User;
  /** The file that defines an `auth-provider` user, whose refreshed tokens are saved there. */
  userFile?: string;
}

export interface KubeconfigOptions {
  /** One file, which must exist, or a list as in `KUBECONFIG`. Default: `KUBECONFIG`, or else `~/.kube/config`. */
  kubeconfig?: string;
  env?: NodeJS.ProcessEnv;
  serviceAccountDir?: string;
}

/** The kubeconfig files, reloaded when they change. As in kubectl, the first file to define a name wins. */
export class Kubeconfig {
  private readonly env: NodeJS.ProcessEnv;
  private readonly paths: string[];
  private loaded?: { stamp: string; files: KubeconfigFile[] };

  constructor(private readonly options: KubeconfigOptions) {
    this.env = options.env ?? process.env;
    const list = options.kubeconfig || this.env.KUBECONFIG || join(this.env.HOME || homedir(), '.kube', 'config');
    this.paths = [...new Set(list.split(delimiter).filter(Boolean))].map((path) => resolve(path));
  }

  contexts(): string[] {
    return [...new Set(this.files().flatMap((file) => file.contexts?.map((entry) => entry.name) ?? []))];
  }

  access(wanted?: string): KubeContext {
    const files = this.files();
    const invalid = (cause: string): PawlError =>
      new PawlError('input', `kubeconfig ${this.paths.join(delimiter)}: ${cause}`);
    const context = wanted || files.map((file) => file['current-context']).find(Boolean);
    if (!context) throw invalid(`no current context is set; ${this.contextHint('')}`);
    const entry = files.flatMap((file) => file.contexts ?? []).find((it) => it.name === context)?.context;
    if (!entry) throw invalid(`there is no context ${JSON.stringify(context)}; ${this.contextHint(context)}`);

    const cluster = files.flatMap((file) => file.clusters ?? []).find((it) => it.name === entry.cluster)?.cluster;
    if (!cluster?.server) throw invalid(`context ${context} leads to no server; add cluster "${entry.cluster ?? ''}"`);
    const server = cluster.server.includes('://') ? cluster.server : `https://${cluster.server}`;
    if (!URL.canParse(server) || !/^https?:/i.test(server)) {
      throw invalid(`the server of context ${context} must be a URL, such as https://example.com:6443`);
    }
    const user = files.flatMap((file) => file.users ?? []).find((it) => it.name === entry.user);
    if (entry.user && !user) throw invalid(`context ${context} has no credentials; add user "${entry.user}"`);

    const authority = inlineOrFile(cluster['certificate-authority-data'], cluster['certificate-authority']);
    if (authority && !cluster['insecure-skip-tls-verify'] && !isCompletePem(authority)) {
      throw invalid(`the certificate authority of context ${context} is empty, cut off or not PEM; write it again`);
    }
    return {
      context,
      namespace: entry.namespace || 'default',
      cluster: { ...cluster, server, 'certificate-authority-data': authority?.toString('base64') },
      user: user?.user ?? {},
      userFile: user?.user?.['auth-provider'] ? files.find((file) => file.users?.includes(user))?.path : undefined,
    };
  }

  private contextHint(context: string): string {
    const known = this.contexts();
    const suggestion = context && closest(context, known);
    if (suggestion) return `did you mean "${suggestion}"?`;
    return known.length ? `pass --context with one of: ${known.slice(0, 20).join(', ')}` : 'it holds no contexts';
  }

  private files(): KubeconfigFile[] {
    const present = this.paths.filter((path) => existsSync(path));
    if (present.length === 0) return [this.inCluster()];
    const stamp = present
      .map((path) => ({ path, ...statSync(path, { throwIfNoEntry: false }) }))
      .map(({ path, ino, size, ctimeMs }) => [path, ino, size, ctimeMs])
      .join();
    if (this.loaded?.stamp !== stamp) this.loaded = { stamp, files: present.map(readKubeconfig) };
    return this.loaded.files;
  }

  private inCluster(): KubeconfigFile {
    const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = '443' } = this.env;
    const dir = this.options.serviceAccountDir ?? '/var/run/secrets/kubernetes.io/serviceaccount';
    // An explicit kubeconfig never falls back to the cluster that this process runs in.
    if (this.options.kubeconfig || this.env.KUBECONFIG || !host || !existsSync(join(dir, 'token'))) {
      throw new PawlError('input', `no kubeconfig at ${this.paths.join(' or ')}; set KUBECONFIG or pass --kubeconfig`);
    }
    const name = 'in-cluster';
    const server = `https://${host.includes(':') ? `[${host}]` : host}:${port}`;
    const namespace = readNamedFile(join(dir, 'namespace')).toString().trim();
    return {
      'current-context': name,
      clusters: [{ name, cluster: { server, 'certificate-authority': join(dir, 'ca.crt') } }],
      users: [{ name, user: { tokenFile: join(dir, 'token') } }],
      contexts: [{ name, context: { cluster: name, user: name, namespace } }],
    };
  }
}

function readKubeconfig(path: string): KubeconfigFile {
  const source = `kubeconfig ${path}`;
  const content = parseYaml(decodeText(readNamedFile(path), source), source, { duplicateKeys: 'last-wins' });
  const file = parse(fileSchema, content ?? {}, source);
  const absolute = (relative: string): string => resolve(dirname(path), relative);
  for (const { cluster } of file.clusters ?? []) {
    const authority = cluster?.['certificate-authority'];
    if (authority) cluster['certificate-authority'] = absolute(authority);
  }
  for (const { user } of file.users ?? []) {
    for (const key of ['tokenFile', 'client-certificate', 'client-key'] as const) {
      if (user?.[key]) user[key] = absolute(user[key]);
    }
    if (user?.exec?.command.includes('/')) user.exec.command = absolute(user.exec.command);
  }
  return { ...file, path };
}

function isCompletePem(bytes: Buffer): boolean {
  return bytes.lastIndexOf('-----END CERTIFICATE-----') > bytes.lastIndexOf('-----BEGIN CERTIFICATE-----');
}

export function inlineOrFile(base64?: string | null, path?: string | null): Buffer | undefined {
  if (base64) return Buffer.from(base64, 'base64');
  return path ? readNamedFile(path) : undefined;
}

const readProblems: Partial<Record<string, string>> = {
  ENOENT: 'it does not exist; correct the path',
  EACCES: 'permission is denied; let this user read it',
  EISDIR: 'it is a folder; name the file in it',
};

export function readNamedFile(path: string): Buffer {
  if (existsSync(path)) beforeReading(path);
  try {
    return readFileSync(path);
  } catch (error) {
    const { code = 'unknown error' } = error as NodeJS.ErrnoException;
    throw new PawlError('input', `kubeconfig: cannot read ${path}: ${readProblems[code] ?? code}`);
  }
}
