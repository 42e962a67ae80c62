import { expect, test } from 'vitest';
import { SharedAnswers } from '../../src/runtime/shared-answers.js';

const never = () => new Promise<string>(() => undefined);

test('work takes an answer that was asked for after it began, and none from before', async () => {
  const answers = new SharedAnswers();
  const [first, second] = [answers.fromNow(), answers.fromNow()];
  await first('rules', async () => 'old');
  const later = answers.fromNow();

  expect(await second('rules', async () => 'own')).toBe('old');
  expect(await second('other rules', async () => 'own')).toBe('own');
  expect(await later('rules', async () => 'new')).toBe('new');
});

test('a failure reaches only the caller that asked, and is not kept', async () => {
  const ask = new SharedAnswers().fromNow();
  const [failing, waiting] = [
    ask('rules', () => Promise.reject(new Error('cancelled'))),
    ask('rules', async () => 'own'),
  ];

  await expect(failing).rejects.toThrow('cancelled');
  expect([await waiting, await ask('rules', async () => 'again')]).toEqual(['own', 'again']);
});

test("cancelled work stops waiting for another's answer", async () => {
  const [answers, controller] = [new SharedAnswers(), new AbortController()];
  const ask = answers.fromNow(controller.signal);
  void answers.fromNow()('rules', never);
  const waiting = ask('rules', never);
  controller.abort(new Error('cancelled'));

  await expect(waiting).rejects.toThrow('cancelled');
});
