import { proxySinks } from '@temporalio/workflow';
import { briefly, type Notice } from '../../spec/notice.js';
import type { Status } from '../../spec/status.js';
import type { Mandate } from './mandate.js';

/** A sink adds nothing to history, is not called in a replay, and gives the workflow nothing to wait for. */
const { notices } = proxySinks<{ notices: { send(notice: Notice): void } }>();

/** Tells the worker what people should hear of. A run that changes nothing and succeeds says nothing. */
export class Notices {
  context?: string;
  private hasStarted = false;
  private told = new Set<string>();

  constructor(private readonly mandate: Mandate) {}

  /** `isNews` is false for a run that has said so before it continued as new. */
  started(title: string, text: string | undefined, isNews: boolean): void {
    if (isNews && !this.hasStarted) this.send({ event: 'started', title, text });
    this.hasStarted = true;
  }

  /** Tells of each wait once. A run has several if its children do. */
  changed(statuses: Status[]): void {
    const told = new Set<string>();
    for (const { state, title, waitingFor, planId, windowOpensAt } of statuses) {
      const event = state === 'paused' || state === 'awaiting-approval' ? state : windowOpensAt && 'awaiting-window';
      if (!event) continue;
      const wait = `${event} ${event === 'awaiting-window' ? windowOpensAt : waitingFor}`;
      if (!this.told.has(wait) && !told.has(wait))
        this.send({ event, title, text: waitingFor && briefly(waitingFor), planId });
      told.add(wait);
    }
    this.told = told;
  }

  /** Even a child says so, because its parent hears of it only when it is over. */
  rollingBack(title: string, why: string): void {
    notices.send({ event: 'rolling-back', title, text: briefly(why), by: this.mandate.by, context: this.context });
  }

  ended({ state, title, error }: Status): void {
    if (!error && this.hasStarted) this.send({ event: 'succeeded', title });
    // Bad input concerns only the person who gave it.
    if (!error || error.kind === 'input') return;
    this.send({ event: state === 'aborted' ? state : 'failed', title, text: briefly(error.message) });
  }

  private send(notice: Notice): void {
    if (!this.mandate.quiet) notices.send({ ...notice, by: this.mandate.by, context: this.context });
  }
}
