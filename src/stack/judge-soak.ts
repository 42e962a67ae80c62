import { defaultTimeout, toMs } from '../spec/duration.js';
import type { Policy, Rules } from '../spec/policy.js';

/** Something that one reading of a release found wrong. */
export interface Problem extends Pick<Rules, 'podTimeout'> {
  /**
   * `crash`: a container has ended. `pod`: a workload lacks a Ready pod, as after an eviction, which may make the gates
   * of its other pods fail too. `gate`: a gate fails with no such excuse.
   */
  kind: 'crash' | 'pod' | 'gate';
  message: string;
  onFailure: NonNullable<Rules['onFailure']>;
}

export interface Finding extends Problem {
  /** The release's label in the stack. */
  label: string;
}

export type SoakVerdict =
  | { kind: 'healthy'; healthyMs: number }
  | { kind: 'unhealthy'; reason: string }
  | { kind: 'failed'; reason: string; onFailure: Problem['onFailure'] };

const maxFindingsShown = 5;

/** For a failure that is no one StatefulSet's. As after a failed apply, one that overrides `rollback` prevents it. */
export function onFailureOfRelease({ onFailure = 'halt', statefulSets = {} }: Policy = {}): Problem['onFailure'] {
  const allAgree = Object.values(statefulSets).every((rules) => (rules.onFailure ?? onFailure) === onFailure);
  return onFailure === 'rollback' && !allAgree ? 'halt' : onFailure;
}

/** `charge` puts the time from now on to one clock, and returns that clock's total. */
export function soakVerdict(
  findings: Finding[],
  tolerance: string,
  charge: (clock: 'healthy' | 'pod' | 'gate') => number,
): SoakVerdict {
  if (findings.length === 0) return { kind: 'healthy', healthyMs: charge('healthy') };
  const ofKind = (kind: Problem['kind']): Finding[] => findings.filter((finding) => finding.kind === kind);
  if (ofKind('crash').length > 0) return failed(ofKind('crash'), '');

  const gates = ofKind('gate');
  if (gates.length > 0) {
    const isOver = charge('gate') >= toMs(tolerance);
    return isOver
      ? failed(gates, `gates failed for ${tolerance} in all`)
      : { kind: 'unhealthy', reason: describe(gates) };
  }
  const spentMs = charge('pod');
  const late = findings.filter(({ podTimeout = defaultTimeout }) => spentMs >= toMs(podTimeout));
  if (late.length === 0) return { kind: 'unhealthy', reason: describe(findings) };
  return failed(late, `pods were not Ready for ${late[0]!.podTimeout ?? defaultTimeout} in all`);
}

/** Of several policies, one that wants a person to look wins, and then one that wants its release back. */
function failed(findings: Finding[], why: string): SoakVerdict {
  const wanted = (['pause', 'rollback'] as const).find((one) => findings.some(({ onFailure }) => onFailure === one));
  return {
    kind: 'failed',
    reason: [why, describe(findings)].filter(Boolean).join('\n  '),
    onFailure: wanted ?? 'halt',
  };
}

function describe(findings: Finding[]): string {
  const more = findings.length > maxFindingsShown ? [`and ${findings.length - maxFindingsShown} more`] : [];
  const lines = findings.slice(0, maxFindingsShown).map(({ label, message }) => `${label}: ${message}`);
  return [...lines, ...more].join('\n  ');
}
