import { type ErrorKind, PawlError, transient } from '../spec/errors.js';

/** What stood in the way of a request, where its status does not tell. */
export type Obstacle =
  'denial' | 'webhookDown' | 'permission' | 'controllerLag' | 'quota' | 'terminating' | 'addressTaken';

export class KubeError extends PawlError {
  retryAfterMs = 0;
  obstacle?: Obstacle;

  constructor(
    kind: ErrorKind,
    message: string,
    /** The HTTP status, or 0 when no answer came. */
    readonly status = 0,
    /** The reason in the Status, such as `AlreadyExists` or `Invalid`. */
    readonly reason = '',
    readonly continueToken?: string,
  ) {
    super(kind, message);
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is KubeError {
  return error instanceof KubeError && statuses.includes(error.status);
}

export function hasObstacle(error: unknown, ...obstacles: Obstacle[]): boolean {
  return error instanceof KubeError && obstacles.some((obstacle) => obstacle === error.obstacle);
}

/** A create can also get a 409 for another reason, such as a conflict on a ResourceQuota. */
export function alreadyExists(error: unknown): boolean {
  return hasStatus(error, 409) && error.reason === 'AlreadyExists';
}

const immutable =
  /(is|are|be) immutable|immutable (after|once|field)|may not change once set|cannot change roleRef|updates to [\w ]+ (are forbidden|for fields other than)|pod updates may not|may not be changed in an update/i;

/** The server has refused to change a field that can be set only when the object is created. */
export function isImmutableError(error: unknown): boolean {
  return error instanceof KubeError && error.kind !== transient && immutable.test(error.message);
}

export function unlessAlreadyExists(error: unknown): void {
  if (!alreadyExists(error)) throw error;
}

/** For `catch`: returns undefined for a 403, and rethrows anything else. */
export function unlessForbidden(error: unknown): undefined {
  if (hasStatus(error, 403)) return undefined;
  throw error;
}

/** A command or request that reached a pod and gave no result. It may have done some or all of its work. */
export class UnfinishedError extends KubeError {
  constructor(message: string, reason: 'Timeout' | 'ConnectionLost') {
    super(transient, message, 0, reason);
  }
}

export function ranOutOfTime(error: unknown): boolean {
  return error instanceof UnfinishedError && error.reason === 'Timeout';
}

export function lostConnection(error: unknown): boolean {
  return error instanceof UnfinishedError && error.reason === 'ConnectionLost';
}

/** Reads, then writes, and starts again if the write conflicts. An error from `read` is never retried. */
export async function retryOnConflict<Current, Result>(
  read: () => Promise<Current>,
  write: (current: Current) => Promise<Result>,
  { maxAttempts = 20, mayRetry = (error: unknown): boolean => hasStatus(error, 409) } = {},
): Promise<Result> {
  for (let attempt = 1; ; attempt++) {
    const current = await read();
    try {
      return await write(current);
    } catch (error) {
      if (!mayRetry(error) || attempt === maxAttempts) throw error;
    }
  }
}
