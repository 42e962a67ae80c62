import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { canHandOver, handOver } from '../../../src/cli/thin/hand-over.js';
import { processIdentity } from '../../../src/cli/thin/protocol.js';
import { beforeReading, ownProcessChannel } from '../../../src/runtime/own-process.js';
import * as builds from '../../../src/tools/build.js';
import { makeScratch, writeFile } from '../../support/scratch.js';

test.each([
  ['apply db ./chart --set a=-1,b=x-', true],
  ['-n shop --context=eu upgrade --install db ./chart -f values.yaml', true],
  ['-n apply delete db', false],
  ['pause db', false],
  ['worker', false],
  ['', false],
  ['apply db ./chart -f -', false],
  ['apply db ./chart -f-', false],
  ['apply db ./chart --values=-', false],
  ['apply db ./chart -f a.yaml,-', false],
  ['apply db ./chart --set-file key=-', false],
  ['apply db ./chart -f /dev/fd/63', false],
  ['apply db ./chart --kubeconfig=/proc/self/fd/11', false],
  ['apply db ./chart --post-renderer=./patch', false],
])('pawl %s goes to the command server: %s', (line, expected) => {
  expect(canHandOver(line.split(' '), {})).toBe(expected);
});

test.each([
  [{ GPG_TTY: '/dev/tty1', SSH_TTY: '/dev/pts/0' }, true],
  [{ KUBECONFIG: '/dev/fd/63' }, false],
  [{ PAWL_COMMAND_SERVER: 'false' }, false],
])('with %o a command goes to the command server: %s', (env, expected) => {
  expect(canHandOver(['list'], env)).toBe(expected);
});

const scratch = makeScratch();
afterAll(() => rmSync(scratch, { recursive: true }));

test('a file that is not the same for every process sends the command back', () => {
  const [link, pipe] = [join(scratch, 'link'), join(scratch, 'pipe')];
  symlinkSync('/proc/self/environ', link);
  execFileSync('mkfifo', [pipe]);
  const plain = [scratch, writeFile(scratch, 'values.yaml', ''), '/dev/null'];
  const special = ['/dev/stdin', '/dev/fd/63', link, pipe];

  const sentBack = [...plain, ...special].filter((path) => {
    let isSentBack = false;
    const note = () => void (isSentBack = true);
    ownProcessChannel.subscribe(note);
    beforeReading(path);
    ownProcessChannel.unsubscribe(note);
    return isSentBack;
  });

  expect(sentBack).toEqual(special);
});

afterEach(() => void vi.useRealTimers().unstubAllEnvs().restoreAllMocks());

const useBuild = (id: string) => vi.spyOn(builds, 'build').mockReturnValue({ version: '1.0.0', id });

/** Listens where the CLI looks for the command server, and leaves each answer to the test. */
async function standInServer() {
  const home = mkdtempSync(join(scratch, 'home-'));
  const path = join(home, 'commands.sock');
  vi.stubEnv('PAWL_HOME', home);
  useBuild('one');
  const server = createServer().listen(path);
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  chmodSync(path, 0o700);
  return { home, path, server };
}

test.for([
  ['a private socket gets', 0o700, 0o700, 7],
  ['a socket that others can open does not get', 0o700, 0o770, undefined],
  ['a socket in a folder that others can write does not get', 0o770, 0o700, undefined],
] as const)('%s the command', async ([, homeMode, socketMode, exitCode]) => {
  const { home, path, server } = await standInServer();
  server.on('connection', (socket) => socket.resume().end('{"accepted":true}\n{"exit":7}\n'));
  chmodSync(home, homeMode);
  chmodSync(path, socketMode);
  expect(await handOver(['list'])).toBe(exitCode);
});

test('a frozen server is sent nothing, and the CLI runs the command itself', async () => {
  const { server } = await standInServer();
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  const exitCode = handOver(['rollback', 'db']);
  const [socket] = (await once(server, 'connection')) as [Socket];
  expect(vi.getTimerCount()).toBe(1);
  vi.runAllTimers();
  expect([await exitCode, await text(socket)]).toEqual([undefined, '']);
});

test('a home whose path is too long for a socket has no command server', () => {
  vi.stubEnv('PAWL_HOME', `/${'a'.repeat(89)}`);
  expect(canHandOver(['list'], {})).toBe(false);
});

test('another build or start-up variable is another identity, and another kubeconfig is not', () => {
  useBuild('one');
  const identity = processIdentity();
  const changesIdentity = (name: string) => {
    vi.unstubAllEnvs().stubEnv(name, 'other');
    return processIdentity() !== identity;
  };
  const atStartup = ['NODE_EXTRA_CA_CERTS', 'NODE_TLS_REJECT_UNAUTHORIZED', 'SSL_CERT_FILE', 'LANG'];
  expect([...atStartup, 'KUBECONFIG'].filter(changesIdentity)).toEqual(atStartup);
  useBuild('two');
  expect(processIdentity()).not.toBe(identity);
});
