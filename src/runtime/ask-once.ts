export type AskOnce = <T>(question: string, ask: () => Promise<T>) => Promise<T>;

/** Returns a function that asks each question once, and gives later callers the same answer or the same failure. */
export function askOnce(): AskOnce {
  const answers = new Map<string, Promise<unknown>>();
  return <T>(question: string, ask: () => Promise<T>): Promise<T> => {
    if (!answers.has(question)) answers.set(question, ask());
    return answers.get(question) as Promise<T>;
  };
}
