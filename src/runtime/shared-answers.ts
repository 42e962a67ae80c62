import { hash } from 'node:crypto';
import { untilAborted } from './until-aborted.js';

export type Ask = <T>(question: string, ask: () => Promise<T>) => Promise<T>;

const maxAnswers = 2000;

/** Lets callers with the same question share one request. */
export class SharedAnswers {
  private readonly answers = new Map<string, { askedAt: number; answer: Promise<unknown> }>();

  /**
   * Takes an answer that was asked for at `notBefore` or later, by `performance.now()`, or else asks. A caller never gets
   * another's failure, which may only mean that the other was cancelled.
   */
  async get<T>(question: string, ask: () => Promise<T>, notBefore: number): Promise<T> {
    // A question may hold a whole manifest. One that is shorter than a hash, and so equals none, is its own key.
    const key = question.length < 64 ? question : hash('sha256', question);
    const known = this.answers.get(key);
    if (known && known.askedAt >= notBefore) return (known.answer as Promise<T>).catch(ask);
    const askedAt = performance.now();
    const answer = ask();
    this.answers.set(key, { askedAt, answer });
    if (this.answers.size > maxAnswers) this.answers.delete(this.answers.keys().next().value!);
    return answer.catch((error: unknown) => {
      if (this.answers.get(key)?.answer === answer) this.answers.delete(key);
      throw error;
    });
  }

  /** For work that begins now, and so must take no answer that was asked for earlier. */
  fromNow(signal?: AbortSignal): Ask {
    const notBefore = performance.now();
    return (question, ask) => untilAborted(this.get(question, ask, notBefore), signal);
  }
}
