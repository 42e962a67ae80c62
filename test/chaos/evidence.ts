// What a run leaves to be judged. Except where pawl's own words are the thing judged, none of it comes from pawl.
// A time is the machine's uptime in milliseconds, which is a clock that pods can read too.

export interface Change {
  type: 'ADDED' | 'MODIFIED' | 'DELETED';
  object: any;
  /** The object's resourceVersion. With one etcd behind the API server, these order all kinds on one line. */
  at: number;
  /** When it reached the watcher. */
  seenAt: number;
}

/** A line of the journal that the pods keep. `member.ts` has the events. */
export interface Note {
  time: number;
  pod: string;
  uid: string;
  event: string;
  detail?: string;
}

/** What a command asks for. The script knows this beforehand. */
export interface Intent {
  name: string;
  expectedCode: number;
  /** What each workload's pods are to run if it succeeds, and the size of their volumes. */
  wanted: Record<string, { stamp?: string; image?: string; config?: string; storage?: string }>;
  /** The objects that its charts have. Absent when the command is not about a release. */
  manifests?: any[];
  /** The StatefulSets that are one application. Default: each is its own. */
  together?: string[];
  /** Why it may write nothing: its input is that of the command before, or it must be refused. */
  idle?: 'repeat' | 'refused';
  /** It fails and rolls back by itself, to `wanted` and `manifests`. */
  goesBack?: boolean;
  /** It names no policy, so the release's must apply. */
  inherits?: boolean;
  /** It may delete a StatefulSet and make it again around the pods. */
  remakes?: boolean;
  /** The policy has `beforePod` and `afterPod`. */
  drains?: boolean;
  /** The policy has a leader that can hand over. */
  leads?: boolean;
  /** How many pods of one zone may be down together. */
  batch?: number;
  approveAfter?: { statefulSet: string; pods: number };
  /** For a stack: the workload that must not be written until the other is finished. */
  needs?: { workload: string; first: string };
  /** What `pawl plan` printed before it. Empty if the pods simply go in ordinal order. */
  plan?: string;
}

/** What `status`, `list` or `watch` said on a machine with another Temporal server. */
export interface Look {
  verb: string;
  state: string;
  /** The states that are true of the cluster at that time. */
  truth: string[];
}

/** One command, from its start to the end of its last attempt. */
export interface Operation extends Intent {
  from: number;
  to: number;
  startedAt: number;
  endedAt: number;
  /** Null if it did not end in time. */
  code: number | null;
  attempts: number;
  faults: string[];
  /** From each `pause` or `abort` that exited 0, until a person let the rollout go on. */
  halts: { from: number; to: number }[];
  /** When the first `pawl approve` was started. */
  approvedAt?: number;
  looks: Look[];
  /** The writes that an engine made after another had taken its place. */
  lateWrites: string[];
}

export interface Evidence {
  changes: Change[];
  journal: Note[];
  operations: Operation[];
  /** The UIDs of what the run itself deleted. */
  evicted: string[];
  secrets: string[];
  /** All that pawl printed, logged or stored in Temporal, by place. */
  texts: Record<string, string>;
}
