import { once } from 'node:events';
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { basename, delimiter, dirname, join } from 'node:path';
import { onPath } from '../../../src/tools/find.js';
import { identify } from '../../../src/tools/processes.js';
import {
  type Env,
  type Fixtures,
  getObject,
  kubectl,
  listObjects,
  output,
  pawl,
  pawlCommand,
  pawlOk,
  spawnPawl,
  test,
  until,
  writeChart,
  writeFile,
} from '../../support/index.js';
import { untilSaid } from '../../support/store.js';
import { spawnOnTerminal } from '../../support/terminal.js';

/** A background engine of the test's own, whose helm notes which process ran it, and waits while `hold` exists. */
function engine({ scratch, defer }: Pick<Fixtures, 'scratch' | 'defer'>, more: Env = {}) {
  const [log, hold] = [join(scratch, 'renders'), join(scratch, 'hold')];
  const script = `#!/bin/sh\necho $$ > "$LOG.pid"\necho "$PPID \${MARK:-none}" >> "$LOG"\nwhile [ -e "$HOLD" ]; do sleep 0.1; done\nexec "$REAL" "$@"\n`;
  const helm = writeFile(scratch, 'bin/helm', script);
  chmodSync(helm, 0o755);
  const home = join(scratch, 'home');
  const env = {
    ...{ PAWL_HOME: home, TEMPORAL_ADDRESS: undefined, PAWL_TASK_QUEUE: undefined },
    ...{ PATH: dirname(helm) + delimiter + process.env.PATH, REAL: onPath('helm'), LOG: log, HOLD: hold },
    ...more,
  };
  const local = async (verb: string) => (await pawlOk(['local', verb, '-o', 'json'], { env })).json();
  defer(() => local('down'));
  const renders = () => (existsSync(log) ? readFileSync(log, 'utf8').trim().split('\n') : []);
  const chart = writeChart(scratch, {
    'templates/map.yaml':
      'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }}}\ndata: {text: {{ .Values.text | quote }}}\n',
  });
  const up = async (): Promise<number> => (await local('up')).commandServer.pid;
  const lastHelm = () => Number(readFileSync(`${log}.pid`, 'utf8'));
  return { env, home, hold, chart, local, up, renders, lastHelm };
}

const untilGone = (pid: number) => until(() => !identify(pid), { what: `process ${pid} to end`, timeoutMs: 30_000 });

test.concurrent(
  'a command runs in the command server with its own folder, variables and input',
  async ({ namespace, scratch, defer, expect }) => {
    const { env, home, chart, local, up, renders } = engine({ scratch, defer });
    const apply = (text: string, more: Env = {}) =>
      pawl(['apply', 'app', basename(chart), '-n', namespace, '--set', `text=${text}`, '-o', 'json'], {
        env: { ...env, ...more },
        cwd: scratch,
      });
    const stored = async () => (await getObject('configmap/app', { namespace })).data.text;

    // The first command runs by itself, and leaves a server for the next.
    expect((await apply('one')).json()).toMatchObject({ state: 'succeeded', result: { revision: 1 } });
    const server = (await local('status')).commandServer.pid;
    expect(await up()).toBe(server);
    expect(statSync(join(home, 'commands.sock')).mode & 0o077).toBe(0);

    const second = await apply('zwei ✓', { MARK: 'secret' });
    expect([second.code, second.json().result.revision, await stored()]).toEqual([0, 2, 'zwei ✓']);
    expect((await apply('three')).code).toBe(0);
    expect(renders().slice(1)).toEqual([`${server} secret`, `${server} none`]);
    const planned = await pawl(['plan', 'app', chart, '-n', namespace, '--exit-code'], { env });
    expect([planned.code, renders().at(-1)]).toEqual([3, `${server} none`]);

    // Only a file names standard input here, so the server has begun the command by the time that it finds out.
    const releases = [{ name: 'app', chart, namespace, valuesFiles: ['/dev/stdin'] }];
    const stack = pawlCommand(['run', '-f', writeFile(scratch, 'stack.yaml', { name: namespace, releases })], { env });
    await output('sh', ['-c', 'echo "text: piped" | "$@"', 'sh', ...stack.command], stack);
    expect([await stored(), identify(server)]).toEqual(['piped', undefined]);

    const failing = await up();
    const wrong = ['apply', 'app', chart, '-n', namespace, '--set', 'text', '-o', 'json'];
    const [served, own] = [
      await pawl(wrong, { env }),
      await pawl(wrong, { env: { ...env, PAWL_COMMAND_SERVER: 'false' } }),
    ];
    expect(served).toMatchObject({ code: 2, stdout: own.stdout, stderr: own.stderr });
    await untilGone(failing);

    // Node reads this variable only as it starts.
    const unlike = await up();
    const elsewhere = await pawl(['plan', 'app', chart, '-n', namespace], { env: { ...env, TZ: 'Pacific/Apia' } });
    expect([elsewhere.code, renders().at(-1) === `${unlike} none`]).toEqual([0, false]);
    await untilGone(unlike);

    // A helper may have wanted the terminal, so a chart that cannot be had is tried again by the CLI.
    const handsBack = await up();
    expect((await pawl(['plan', 'app', 'unknown/chart', '-n', namespace], { env })).code).toBe(2);
    const lastTwo = renders().slice(-2);
    expect(lastTwo.map((line) => line === `${handsBack} none`)).toEqual([true, false]);

    // A server that others can reach gets no command, and so no credentials.
    const exposed = await up();
    chmodSync(join(home, 'commands.sock'), 0o777);
    expect((await apply('four')).code).toBe(0);
    expect(renders().at(-1)).not.toBe(`${exposed} none`);
    rmSync(join(home, 'commands.sock'));
    await untilGone(exposed);

    // What one command has read from the cluster is not kept for the next.
    await up();
    const diff = () => pawl(['diff', 'app', '1', '2', '-n', namespace], { env });
    expect((await diff()).code).toBe(0);
    await kubectl(['delete', 'secrets', '--selector=pawl.dev/store=blob'], { namespace });
    expect((await diff()).stderr).toContain('it has been deleted');
  },
);

test.concurrent(
  'a served command ends with its CLI, detaches on Ctrl-C, and outlives `local down`',
  async ({ namespace, scratch, defer, expect }) => {
    const { env, hold, chart, local, up, renders, lastHelm } = engine({ scratch, defer });
    const args = (...more: string[]) => ['apply', 'app', chart, '-n', namespace, ...more];
    const held = async (server: number) => {
      writeFile(scratch, 'hold', '');
      const command = spawnPawl(args(), { env });
      defer(command.kill);
      await until(() => renders().at(-1) === `${server} none`);
      return command;
    };

    const first = await up();
    const killed = await held(first);
    const helm = lastHelm();
    // A busy server neither runs another command nor holds it up.
    await pawlOk(['plan', 'app', chart, '-n', namespace], { env: { ...env, HOLD: undefined } });
    expect(renders().at(-1)).not.toBe(`${first} none`);
    await killed.kill();
    await untilGone(first);
    await untilGone(helm);

    const second = await up();
    const orphan = await held(second);
    process.kill(second, 'SIGKILL');
    expect(await orphan.done).toMatchObject({ code: 1, stderr: expect.stringContaining('was killed') });
    rmSync(hold);
    expect(await listObjects('secrets', { namespace })).toEqual([]);

    const third = await up();
    const policy = writeFile(scratch, 'policy.yaml', { requireApproval: true });
    const sized = ['sh', '-c', 'stty cols 60 rows 20 && exec "$@"', 'sh'];
    const live = pawlCommand(args('--rollout', policy), { env: { ...env, TERM: 'xterm' } });
    const terminal = spawnOnTerminal([...sized, ...live.command], { env: { ...process.env, ...live.env } });
    defer(() => terminal.kill());
    let screen = '';
    terminal.stdout.setEncoding('utf8').on('data', (text: string) => (screen += text));
    await until(() => screen.includes('approval of revision 1'));
    terminal.stdin.write('\x03');
    expect([(await once(terminal, 'close'))[0], renders().at(-1)]).toEqual([130, `${third} none`]);
    // Only the live view erases lines.
    expect(screen).toMatch(/\[2K[^]*Detached; the rollout goes on/);

    const fourth = await up();
    const follower = spawnPawl(args('--rollout', policy), { env });
    defer(follower.kill);
    await untilSaid(follower, 'awaiting-approval');
    await local('down');
    expect(identify(fourth)).toBeDefined();
    await local('up');
    await until(async () => (await pawl(['approve', 'app', '-n', namespace], { env })).code === 0);
    expect((await follower.done).code).toBe(0);
    await until(() => !identify(fourth));
  },
);

test.concurrent(
  'a suspended CLI gets all its output, and a hang-up leaves no values behind',
  async ({ namespace, scratch, defer, expect }) => {
    const { env, hold, local, up, renders, lastHelm } = engine({ scratch, defer });
    const chart = writeChart(scratch, {
      'templates/map.yaml':
        'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}\ndata: {text: {{ repeat 900000 "x" }}}\n',
    });
    const held = async (more: Env = {}) => {
      const before = renders().length;
      writeFile(scratch, 'hold', '');
      const command = spawnPawl(['plan', 'app', chart, '-n', namespace, '-o', 'json'], { env: { ...env, ...more } });
      defer(command.kill);
      await until(() => renders().length > before);
      return command;
    };

    const server = await up();
    const suspended = await held();
    suspended.signal('SIGSTOP');
    rmSync(hold);
    await untilGone(lastHelm());
    // Nothing shows that a server has stayed, so this waits for as long as one would take to leave.
    await until(() => !identify(server), { timeoutMs: 5000 }).catch(() => undefined);
    suspended.signal('SIGCONT');
    const outcome = await suspended.done;
    expect([outcome.code, outcome.stdout.length > 900_000]).toEqual([0, true]);
    expect((await local('status')).commandServer.pid).toBe(server);

    const TMPDIR = dirname(writeFile(scratch, 'tmp/other', ''));
    const hungUp = await held({ TMPDIR, PAWL_COMMAND_SERVER: 'false' });
    const helm = lastHelm();
    hungUp.signal('SIGHUP');
    await until(() => !hungUp.alive());
    rmSync(hold);
    await untilGone(helm);
    expect([(await hungUp.done).code, readdirSync(TMPDIR)]).toEqual([129, ['other']]);
  },
);

/** Makes a command misbehave at its first child process: it leaves a timer, or asks for its own process when told to. */
const misbehaviour = `
  const { channel, subscribe } = require('node:diagnostics_channel');
  const { existsSync, rmSync } = require('node:fs');
  subscribe('child_process', () => {
    const { LEAVES_TIMER, ASKS_WHEN } = process.env;
    if (LEAVES_TIMER) setTimeout(() => undefined, 60_000);
    const ask = () => existsSync(ASKS_WHEN) && (channel('pawl:own-process').publish(), rmSync(ASKS_WHEN));
    if (ASKS_WHEN) setInterval(ask, 50).unref();
  });
`;

test.concurrent(
  'the server keeps a command that has its workflow, hands back a kubeconfig on standard input, and leaves after a leak',
  async ({ namespace, scratch, defer, expect }) => {
    const NODE_OPTIONS = `--require ${writeFile(scratch, 'misbehave.cjs', misbehaviour)}`;
    const { env, chart, up, renders } = engine({ scratch, defer }, { NODE_OPTIONS });
    const release = ['app', chart, '-n', namespace];

    const server = await up();
    const policy = writeFile(scratch, 'policy.yaml', { requireApproval: true });
    const ASKS_WHEN = join(scratch, 'ask');
    const follower = spawnPawl(['apply', ...release, '--rollout', policy], { env: { ...env, ASKS_WHEN } });
    defer(follower.kill);
    await untilSaid(follower, 'awaiting-approval');
    const rendered = renders();
    writeFile(scratch, 'ask', '');
    await until(() => !existsSync(ASKS_WHEN));
    await pawlOk(['approve', 'app', '-n', namespace], { env });
    expect((await follower.done).code).toBe(0);
    expect([rendered[0], renders(), await up()]).toEqual([`${server} none`, rendered, server]);

    await pawlOk(['plan', ...release, '--set', 'text=new'], { env: { ...env, LEAVES_TIMER: '1', MARK: 'leak' } });
    expect(renders().at(-1)).toBe(`${server} leak`);
    await untilGone(server);

    await up();
    const link = join(scratch, 'kubeconfig');
    symlinkSync('/dev/stdin', link);
    const history = pawlCommand(['history', 'app', '-n', namespace, '--kubeconfig', link], { env });
    const redirected = ['-c', '"$@" < "$KUBECONFIG"', 'sh', ...history.command];
    expect(await output('sh', redirected, history)).toContain('deployed');
  },
);
