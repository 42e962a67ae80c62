// A run adds a line of JSON after each command, and its last line counts. So work that is cut short still counts.
import { appendFileSync, existsSync, mkdirSync, readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Violation } from './checker.js';
import { faultNames } from './faults/index.js';

export interface Result {
  id: string;
  seed: number;
  subject: string;
  tool: string;
  background: boolean;
  commit: string;
  commands: number;
  faults: string[];
  violations: Violation[];
  /** The run itself broke. */
  error?: string;
}

export function saveResult(file: string, result: Result): void {
  mkdirSync(dirname(file), { recursive: true });
  appendFileSync(file, `${JSON.stringify(result)}\n`);
}

export function readResults(file: string): Result[] {
  const lines = existsSync(file) ? readFileSync(file, 'utf8').split('\n').slice(0, -1) : [];
  const results = lines.map((line): Result => JSON.parse(line));
  return [...new Map(results.map((result) => [result.id, result])).values()];
}

/** The faults that struck, by kind and by subject, and all that went wrong. */
export function summarize(results: Result[]): string[] {
  const unique = <T>(items: T[]) => [...new Set(items)];
  const struck = results.flatMap(({ subject, faults }) => faults.map((kind) => ({ subject, kind })));
  const columns = [...unique(results.map(({ subject }) => subject)).sort(), 'all'];
  const kinds = [...unique([...faultNames, ...struck.map(({ kind }) => kind)]), 'all'];
  const count = (kind: string, subject: string) =>
    struck.filter((it) => [it.kind, 'all'].includes(kind) && [it.subject, 'all'].includes(subject)).length;
  const width = Math.max(...kinds.map((kind) => kind.length));
  const row = (title: string, cells: unknown[]) =>
    [title.padEnd(width), ...cells.map((cell, at) => String(cell).padStart(Math.max(columns[at]!.length, 4)))].join(
      ' ',
    );
  const problems = results.flatMap(({ seed, subject, violations, error }) =>
    [...violations.map(describe), ...(error ? [`BROKE: ${error}`] : [])].map((it) => `seed ${seed}, ${subject}: ${it}`),
  );
  const totals = [
    `${unique(results.map(({ seed }) => seed)).length} seeds`,
    `${results.length} runs (${results.filter(({ background }) => background).length} on the background engine)`,
    `${results.reduce((sum, { commands }) => sum + commands, 0)} commands`,
    `${struck.length} faults`,
    `${results.flatMap(({ violations }) => violations).length} violations`,
    `${results.filter(({ error }) => error).length} broken runs`,
  ];
  const who = unique(results.map(({ tool, commit }) => `${tool} at ${commit}`)).join(', ');
  return [
    row('', columns),
    ...kinds.map((kind) =>
      row(
        kind,
        columns.map((subject) => count(kind, subject)),
      ),
    ),
    ...problems,
    `${who}: ${totals.join(', ')}`,
  ];
}

export const describe = ({ guarantee, what }: Violation) => `VIOLATES "${guarantee}": ${what}`;
