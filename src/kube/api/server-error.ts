import type { V1Status } from '@kubernetes/client-node';
import { printable, shorten, withoutUrlCredentials } from '../../runtime/text.js';
import { transient } from '../../spec/errors.js';
import { KubeError, type Obstacle } from '../errors.js';

/** The body of an error response. The library's model renames `continue`. */
export type ServerStatus = Omit<V1Status, 'metadata'> & { metadata?: { continue?: string } };

/** Server-side apply answers a manifest that does not fit the schema with a 500. */
const schemaError =
  /failed to create typed patch object|failed to convert new object|error decoding YAML|duplicate entries for key|field not declared in schema|request is too large|larger than max/;
const webhookDenial = /admission webhook "[^"]*" denied the request|ValidatingAdmissionPolicy '[^']*'/;
/** Rejections that stop once the cluster's controllers catch up. */
const controllerLag = /status unknown for quota|not yet ready to handle request|error looking up service account/;
const missingPermission =
  /User "(.*?)" cannot (\w+) (?:resource|path) "(.*?)"(?: in API group "(.*?)")?( in the namespace ".*?"| at the cluster scope)?/;
const webhookDown = /failed calling webhook "[^"]*"/;
/** The first that matches counts, because a webhook's own words may be anything. */
const obstacles: [Obstacle, RegExp][] = [
  ['denial', webhookDenial],
  ['webhookDown', webhookDown],
  ['permission', missingPermission],
  ['controllerLag', controllerLag],
  ['quota', /exceeded quota: /],
  ['terminating', /because it is being terminated|custom resource definition is terminating/],
  ['addressTaken', /already allocated/],
];

/** Classifies an error response, and strips the values that it quotes (guarantee "secrets stay in the cluster"). */
export function serverError(subject: string, status: number, body: string, secret = false): KubeError {
  const answer = parseStatus(body);
  const { reason = '', message = '' } = answer;
  const kind = isTransientStatus(status, reason, message) ? transient : 'failed';
  const cause = shorten(printable(causeOf(status, answer, secret)), 2000);
  const error = new KubeError(kind, `${subject}: ${cause}`, status, reason, answer.metadata?.continue);
  error.obstacle = obstacles.find(([, pattern]) => pattern.test(message))?.[0];
  return error;
}

function parseStatus(body: string): ServerStatus {
  try {
    const answer = JSON.parse(body) as ServerStatus;
    return answer.kind === 'Status' ? answer : {};
  } catch {
    return {};
  }
}

function isTransientStatus(status: number, reason: string, message: string): boolean {
  if (reason === 'AlreadyExists' || webhookDenial.test(message) || schemaError.test(message)) return false;
  return status >= 500 || [401, 408, 409, 410, 429].includes(status) || controllerLag.test(message);
}

function causeOf(status: number, answer: ServerStatus, secret: boolean): string {
  const { message, reason } = answer;
  if (status === 401) return 'the cluster does not accept these credentials; log in again or renew the kubeconfig';
  const [, user, verb, resource, group, scope = ''] = (status === 403 && missingPermission.exec(message ?? '')) || [];
  if (verb) return `missing permission: ${user} may not ${verb} ${resource}${group ? `.${group}` : ''}${scope}`;
  const bare = `the server answered ${status}${reason ? ` ${reason}` : ''}`;
  if (!message) return bare;
  return secret ? [bare, ...safeForSecret(answer)].join(': ') : withoutUrlCredentials(withoutValues(message));
}

/** Phrases that name a cause and contain no data. The rest is dropped, because a webhook may quote the Secret. */
const safePhrases = [
  webhookDenial,
  schemaError,
  webhookDown,
  /namespaces "[-\w]*" not found/,
  /namespace [-\w]* because it is being terminated/,
  /exceeded quota: [-\w.]*/,
  /field not declared in schema/,
  /field is immutable/,
  /the object has been modified/,
  /illegal base64 data/,
  /may not be more than \d+ bytes/,
  /expected (?:string|map|boolean)/,
  /unknown field "[-\w.]*"/,
];

function safeForSecret({ message = '', details }: ServerStatus): string[] {
  const fields = [
    ...(details?.causes ?? []).filter(({ field }) => field).map(({ field, reason }) => `${field} (${reason})`),
    ...(/failed to create typed patch object \(.*?\): (?:errors:\s+)?(\.[-\w.]+):/.exec(message)?.slice(1) ?? []),
  ];
  return [...fields, ...new Set(safePhrases.flatMap((phrase) => phrase.exec(message)?.[0] ?? []))];
}

/** The server quotes the value that it rejects, even a whole object, and any value may come from a values file. */
function withoutValues(message: string): string {
  const quoting = /((?:Invalid|Unsupported) value): |, got (?=&)/g;
  let result = '';
  let from = 0;
  for (let found = quoting.exec(message); found; found = quoting.exec(message)) {
    const label = found[1] ?? '';
    result += message.slice(from, found.index) + label;
    from = quoting.lastIndex = endOfValue(message, quoting.lastIndex, !label);
  }
  return (result + message.slice(from)).replace(/(cannot unmarshal number) \S+( into)/g, '$1$2');
}

/** A value is a quoted string, a word, or JSON or Go syntax with brackets. Unquoted Go syntax ends only with its line. */
function endOfValue(message: string, start: number, unquoted: boolean): number {
  if (unquoted) {
    const end = /\}\n {2}\./.exec(message.slice(start));
    return end ? start + end.index + 1 : message.length;
  }
  let depth = 0;
  let quoted = false;
  for (let at = start; at < message.length; at++) {
    const character = message[at]!;
    if (quoted && character === '\\') at++;
    else if (character === '"') quoted = !quoted;
    else if (quoted) continue;
    else if ('{[('.includes(character)) depth++;
    else if (depth > 0 && '}])'.includes(character)) depth--;
    else if (depth === 0 && ':,]'.includes(character)) return at;
  }
  return message.length;
}
