import { Socket } from 'node:net';
import { expect, test } from 'vitest';
import { takeOver } from '../../../src/cli/thin/take-over.js';

function state() {
  const umask = process.umask(0);
  process.umask(umask);
  return { env: { ...process.env }, cwd: process.cwd(), umask, exitCode: process.exitCode };
}

test("a command has only its CLI's variables, folder and umask, and leaves none of them behind", () => {
  const before = state();
  const cli = { env: { KUBECONFIG: '/theirs', TOKEN: 'secret' }, cwd: '/', umask: 0o027 };

  const undo = takeOver(new Socket(), { ...cli, identity: '', args: [], terminals: { stdout: {}, stderr: {} } });
  const during = state();
  process.exitCode = 3;
  undo();

  expect(during).toEqual({ ...cli, exitCode: before.exitCode });
  expect(state()).toEqual({ ...before, exitCode: undefined });
});
