import * as z from 'zod';
import { hasStatus, KubeError } from '../../kube/errors.js';
import type { Kube } from '../../kube/kube.js';
import { printable, shorten, withoutUrlCredentials } from '../../runtime/text.js';
import { formatDuration, toMs } from '../../spec/duration.js';
import { hasKind, PawlError, within } from '../../spec/errors.js';
import type { QueryGate } from '../../spec/query-gates.js';
import type { Reading } from '../../spec/status.js';
import { describeLabels, describeQueryGate } from './describe.js';
import type { Series } from './parse-metrics.js';
import { type Selector, selectorsOf } from './selectors.js';

const defaults = { port: 9090, maxAge: '2m', timeout: '10s' };
const maxQuoteLength = 200;

const sample = z.tuple([z.number(), z.string()]);
const answerSchema = z.discriminatedUnion('status', [
  z.object({ status: z.literal('error'), errorType: z.string(), error: z.string() }),
  z.object({
    status: z.literal('success'),
    warnings: z.array(z.string()).nullish(),
    // VictoriaMetrics says so when a storage node did not answer.
    isPartial: z.boolean().optional(),
    data: z.discriminatedUnion('resultType', [
      z.object({ resultType: z.literal('scalar'), result: sample }),
      z.object({
        resultType: z.literal('vector'),
        // A native histogram has no `value`.
        result: z.array(z.object({ metric: z.record(z.string(), z.string()), value: sample.optional() })),
      }),
      z.object({ resultType: z.enum(['matrix', 'string']) }),
    ]),
  }),
]);

/** An unreadable gate fails (guarantee "unknown is unhealthy"). Throws only if pawl may not reach its Service. */
export function readQueryGates(kube: Kube, gates: QueryGate[]): Promise<Reading[]> {
  const read = async (gate: QueryGate): Promise<Reading> => {
    const result = await readGate(kube, gate).catch((error: unknown) => {
      if (!(error instanceof PawlError) || isForbidden(error)) throw error;
      return { passed: false, saw: `cannot be read: ${error.message}` };
    });
    return { gate: describeQueryGate(gate), ...result };
  };
  return Promise.all(gates.map(read));
}

/** Refuses a gate that waiting cannot fix. Prometheus itself may be down, or part of the release. */
export async function checkQueryGates(kube: Kube, gates: QueryGate[], { mayBeForbidden = false } = {}): Promise<void> {
  for (const gate of gates) {
    await query(kube, gate, gate.query).catch((error: unknown) => {
      if (!(error instanceof PawlError) || (isForbidden(error) ? !mayBeForbidden : error.kind === 'input'))
        throw within(`policy: gate ${describeQueryGate(gate)}`, error);
    });
  }
}

function isForbidden(error: PawlError): boolean {
  return hasStatus(error, 403) || hasKind(error, 'refused');
}

async function readGate(kube: Kube, gate: QueryGate): Promise<Omit<Reading, 'gate'>> {
  const [series, stale] = await Promise.all([query(kube, gate, gate.query), findStale(kube, gate)]);
  return stale ? { passed: false, saw: stale } : judgeSeries(gate, series);
}

/** Every series must be a finite number within the bounds, and there must be one. */
export function judgeSeries({ equals, atMost, atLeast }: QueryGate, series: Series[]): Omit<Reading, 'gate'> {
  if (series.length === 0) return { passed: false, saw: 'has no series' };
  const passes = ({ value }: Series): boolean =>
    Number.isFinite(value) && value === (equals ?? value) && value <= (atMost ?? value) && value >= (atLeast ?? value);
  const failing = series.find((one) => !passes(one));
  if (!failing)
    return { passed: true, saw: `reports ${[...new Set(series.map(({ value }) => value))].slice(0, 3).join(', ')}` };
  const labels = quote(describeLabels(failing.labels));
  return { passed: false, saw: `reports ${failing.value}${labels && ` (${labels})`}` };
}

/**
 * A result carries the time of the query, not that of its samples: `rate(errors[5m])` still answers minutes after its
 * target was last scraped. So Prometheus is asked about each metric that the query reads.
 */
async function findStale(kube: Kube, gate: QueryGate): Promise<string | undefined> {
  const maxAgeMs = toMs(gate.maxAge ?? defaults.maxAge);
  if (maxAgeMs === 0) return undefined;
  const whyStale = async (selector: Selector): Promise<string | undefined> => {
    const [stale] = await query(kube, gate, stalenessQuery(selector, maxAgeMs));
    if (!stale) return undefined;
    const why = stale.value === 0 ? `has no sample from the last ${formatDuration(maxAgeMs)}` : 'has ended';
    return `has stale data: ${quote(selector.text + selector.shift)} ${why}`;
  };
  // Shifts that add up cannot be written on one selector.
  const hasOneShift = (selector: Selector): boolean =>
    [selector, ...selector.subqueries].filter(({ shift }) => shift).length <= 1;
  return (await Promise.all(selectorsOf(gate.query).filter(hasOneShift).map(whyStale))).find(Boolean);
}

/**
 * Above 0 if the metric has ended, and 0 if its newest sample is too old. It has no series for a metric that is fresh, or
 * that gave nothing to the result. Under an `offset` or an `@`, the age is that at the time which the query reads.
 */
function stalenessQuery({ text, range, shift, subqueries }: Selector, maxAgeMs: number): string {
  const count = (range: string | undefined, shift: string): string =>
    range ? `count(last_over_time(${text}[${range}]${shift}))` : `count(${text}${shift})`;
  const isRead = subqueries.reduce(
    (inner, { range, shift }) => `last_over_time(${inner}[${range}]${shift})`,
    count(range, shift),
  );
  const then = [shift, ...subqueries.map((one) => one.shift)].find(Boolean) ?? '';
  // A series drops out of an instant query after five minutes anyway. Before that, only a failed scrape or its end does it.
  const hasEnded = `${isRead} and ${count('5m', then)} unless ${count(undefined, then)}`;
  return `(${hasEnded}) or (${isRead} * 0 unless ${count(`${maxAgeMs}ms`, then)})`;
}

/** The error is of the kind `input` if the query itself is wrong. */
async function query(kube: Kube, gate: QueryGate, text: string): Promise<Series[]> {
  const { service, port = defaults.port, scheme = 'http', pathPrefix = '', timeout = defaults.timeout } = gate;
  const [namespace = '', name = ''] = service.split('/');
  const path = `${pathPrefix}/api/v1/query?${new URLSearchParams({ query: text }).toString()}`;
  const body = await kube.getFromService({ namespace, name, port, scheme, path, timeoutMs: toMs(timeout) });
  return seriesIn(body, `Service ${service}`);
}

/** Quotes nothing of an answer that is not Prometheus's, or a gate could copy any Service's data into history. */
export function seriesIn(body: string, source: string): Series[] {
  const answer = answerSchema.safeParse(jsonOf(body)).data;
  if (!answer) throw new KubeError('failed', `${source} does not answer as Prometheus; check port and pathPrefix`);
  if (answer.status === 'error')
    throw new PawlError(answer.errorType === 'bad_data' ? 'input' : 'failed', quote(answer.error));
  // Thanos and remote read report a store that did not answer as a warning. The others only advise on the query.
  const warning = answer.warnings?.find((text) => !/^PromQL (info|warning): /.test(text));
  if (warning) throw new PawlError('failed', `the answer may be partial: ${quote(warning)}`);
  if (answer.isPartial) throw new PawlError('failed', 'the answer is partial');
  const { data } = answer;
  if (data.resultType === 'scalar') return [{ labels: {}, value: numberOf(data.result[1]) }];
  if (data.resultType === 'vector')
    return data.result.map(({ metric, value }) => ({ labels: metric, value: numberOf(value?.[1]) }));
  throw new PawlError('input', `the query gives a ${data.resultType}, and must give an instant vector or a scalar`);
}

function jsonOf(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function numberOf(text: string | undefined): number {
  return text ? Number(text.replace(/Inf$/, 'Infinity')) : NaN;
}

function quote(text: string): string {
  return shorten(withoutUrlCredentials(printable(text)).replace(/\s+/g, ' '), maxQuoteLength);
}
