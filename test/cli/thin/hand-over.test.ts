import { execFileSync } from 'node:child_process';
import { rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { canHandOver } from '../../../src/cli/thin/hand-over.js';
import { beforeReading, ownProcessChannel } from '../../../src/runtime/own-process.js';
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
