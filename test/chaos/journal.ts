import { appendFileSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { uptime } from 'node:os';
import { join } from 'node:path';
import type { Note } from './evidence.js';

export const clock = () => Math.round(uptime() * 1000);

export type Journal = ReturnType<typeof openJournal>;

export function openJournal(dir: string) {
  const file = join(dir, 'journal');
  writeFileSync(file, '');
  let read = { size: 0, notes: [] as Note[] };
  return {
    notes(): Note[] {
      const { size } = statSync(file);
      if (size !== read.size) read = { size, notes: readFileSync(file, 'utf8').split('\n').slice(0, -1).map(parse) };
      return read.notes;
    },
    /** For what the run does to a pod behind its back. */
    add({ pod, uid }: Pick<Note, 'pod' | 'uid'>, event: string) {
      appendFileSync(file, `${uptime()} ${pod} ${uid} ${event}\n`);
    },
  };
}

function parse(line: string): Note {
  const [seconds, pod, uid, event, detail] = line.split(' ');
  return { time: Math.round(Number(seconds) * 1000), pod: pod!, uid: uid!, event: event!, detail };
}
