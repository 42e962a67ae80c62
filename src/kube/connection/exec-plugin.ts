import { type ChildProcess, execFile } from 'node:child_process';
import { ExecAuth } from '@kubernetes/client-node/dist/exec_auth.js';
import * as z from 'zod';
import { preferOwnProcess } from '../../runtime/own-process.js';
import { lastLines, withoutUrlCredentials } from '../../runtime/text.js';
import { PawlError, transient } from '../../spec/errors.js';
import type { KubeContext } from './kubeconfig.js';

export interface IssuedCredential {
  token?: string;
  cert?: string;
  key?: string;
  expiresAt: number;
}

/** Private members of `ExecAuth`. Its public method has no timeout, and does not return the credential's expiry. */
interface ExecAuthInternals {
  execFn(command: string, args: string[] | undefined, options: { env: NodeJS.ProcessEnv }): ChildProcess;
  getCredential(user: { exec: object }): Promise<unknown>;
}

const pluginTimeoutMs = 60_000;

const execCredential = z.object({
  status: z.object({
    token: z.string().optional(),
    clientCertificateData: z.string().optional(),
    clientKeyData: z.string().optional(),
    expirationTimestamp: z.string().nullish(),
  }),
});

export async function runExecPlugin({ context, cluster, user }: KubeContext): Promise<IssuedCredential> {
  const { apiVersion, command, args, env, installHint, provideClusterInfo } = user.exec!;
  const { extensions, 'certificate-authority': _, ...clusterInfo } = cluster;
  const config = extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension;
  const spec = { interactive: false, cluster: provideClusterInfo ? { ...clusterInfo, config } : undefined };
  const info = { name: 'KUBERNETES_EXEC_INFO', value: JSON.stringify({ apiVersion, kind: 'ExecCredential', spec }) };

  // Node's own message is never shown, because it may quote an argument or a variable.
  let cause = 'could not be started';
  const auth = new ExecAuth() as unknown as ExecAuthInternals;
  auth.execFn = (file, fileArgs, options) => {
    const limited = { ...options, timeout: pluginTimeoutMs, killSignal: 'SIGKILL' as const };
    const child = execFile(file, fileArgs, limited, (error, _stdout, stderr) => {
      const failure = `failed: ${lastLines(withoutUrlCredentials(stderr), 5)}`;
      cause = error?.killed ? `gave no answer in ${pluginTimeoutMs / 1000}s` : failure;
    });
    child.stdin?.end();
    return child;
  };
  try {
    const exec = { command, args: args ?? [], env: [...(env ?? []), info] };
    const { status } = execCredential.parse(await auth.getCredential({ exec }));
    const expiresAt = Date.parse(status.expirationTimestamp ?? '') || Infinity;
    return { token: status.token, cert: status.clientCertificateData, key: status.clientKeyData, expiresAt };
  } catch (error) {
    const subject = `context ${context}: credential plugin ${command}`;
    const { code } = error as NodeJS.ErrnoException;
    if (code === 'ENOENT' || code === 'EACCES') {
      throw new PawlError('input', `${subject}: cannot be run; ${installHint?.trim() || 'install it'}`);
    }
    // A parser's message may quote the token.
    if (error instanceof SyntaxError || error instanceof z.ZodError) {
      throw new PawlError('input', `${subject}: did not print an ExecCredential; check it with kubectl`);
    }
    // It may have wanted to ask for a code on the terminal.
    preferOwnProcess();
    // Transient, because most plugins call a cloud service.
    throw new PawlError(transient, `${subject}: ${cause}`);
  }
}
