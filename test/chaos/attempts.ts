import { setTimeout as sleep } from 'node:timers/promises';
import type { Outcome, Running } from '../support/process.js';

export type Attempts = ReturnType<typeof keepRunning>;

/** On an overloaded machine a connection can time out with no fault at all. */
export const wasTurnedAway = ({ stderr }: Outcome) => /^pawl: (.*(cannot reach|no answer from)|Temporal)/m.test(stderr);

export const lostItsServer = (stderr: string) => stderr.includes('process that ran this command was killed');

/**
 * Runs a command as a person would. It is run again only if a fault explains its end: it was killed, its workflow was
 * ended from outside, or it met a fault before it had a workflow's outcome to report. Any other failure stands.
 * `timeoutMs` counts from the last fault of the engine, since each takes time that is not the command's.
 */
export function keepRunning(launch: () => Running, timeoutMs: number, isInOutage: () => boolean) {
  let cli = launch();
  let count = 1;
  let alive = true;
  let timedOut = false;
  let excuse: 'disturbed' | 'ended' | undefined;
  /** A workflow that was ended from outside may still be cleaning up, and no attempt has reported its end. */
  let isEndUnreported = false;
  let underWay = 0;
  let held: Promise<unknown> = Promise.resolve();
  const giveUp = () => {
    timedOut = true;
    return cli.kill();
  };
  const timer = setTimeout(giveUp, timeoutMs);

  const done = (async (): Promise<Outcome> => {
    for (;;) {
      const wasInOutage = isInOutage();
      const outcome = await cli.done;
      if (outcome.code === 0 || timedOut) return outcome;
      await held;
      const hasOutcome = outcome.stdout.includes('"steps"');
      const wasKilled = outcome.signal || lostItsServer(outcome.stderr);
      const wasEnded = excuse === 'ended' || (isEndUnreported && /^attached to /m.test(outcome.stderr));
      const isDisturbed = !!excuse || underWay > 0 || wasInOutage || isInOutage() || wasTurnedAway(outcome);
      if (!wasKilled && !wasEnded && (hasOutcome || !isDisturbed)) return outcome;
      if (hasOutcome) [excuse, isEndUnreported] = [undefined, false];
      await sleep(wasKilled ? 0 : 500);
      await held;
      if (timedOut) return { ...outcome, code: null };
      isEndUnreported ||= excuse === 'ended';
      excuse = underWay > 0 ? 'disturbed' : undefined;
      count++;
      cli = launch();
    }
  })().finally(() => {
    alive = false;
    clearTimeout(timer);
  });

  const disturb = () => void (excuse ??= 'disturbed');
  return {
    done,
    cli: () => cli,
    count: () => count,
    alive: () => alive,
    giveUp,
    disturb,
    /** The workflow of this attempt has been ended from outside. */
    end: () => void (excuse = 'ended'),
    /** For a fault that takes time, and so may meet several attempts. */
    async disturbing<T>(work: () => Promise<T>): Promise<T> {
      underWay++;
      disturb();
      return work().finally(() => {
        underWay--;
        if (alive) timer.refresh();
      });
    },
    /** No new attempt begins, and no failure is judged, until the work is done. */
    holdBack<T>(work: () => Promise<T>): Promise<T> {
      const working = work();
      held = working.catch(() => undefined);
      return working;
    },
  };
}
