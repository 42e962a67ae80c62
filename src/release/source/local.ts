import { existsSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { beforeReading, preferOwnProcess } from '../../runtime/own-process.js';
import { PawlError } from '../../spec/errors.js';
import { decodeText, parseYaml } from '../../spec/yaml.js';
import { yamlBudget } from '../../spec/yaml-budget.js';
import { findTool } from '../../tools/find.js';
import { runProgram } from '../render/program.js';
import { isKustomization, readPath, unreadable } from './folder.js';
import { kustomize } from './kustomize.js';
import { isPath, type Origin, pullChart, redactUrls, type RepositoryAccess, toolMessage } from './pull.js';
import {
  type Chart,
  parseValues,
  type Rendering,
  setFileKey,
  type Source,
  textOf,
  type Values,
  valuesFrom,
  withRendering,
} from './source.js';

/** A chart and values as a user names them. They are read with that user's permissions, so any path is allowed. */
export interface ChartRequest extends Origin, Omit<Rendering, 'postRendered'> {
  /** `-` is standard input. Later files win. */
  valuesFiles?: string[];
  /** These override the files, and every `set` overrides these. */
  values?: Record<string, unknown>;
  set?: string[];
  setString?: string[];
  setJson?: string[];
  setFile?: string[];
  setLiteral?: string[];
  /** Run `helm dependency update` in the chart's folder when a dependency is missing. */
  dependencyUpdate?: boolean;
  access?: RepositoryAccess;
}

export async function readLocalSource(request: ChartRequest): Promise<Source> {
  const values = await readValues(request);
  return { ...(await readChart(request)), values };
}

export function withRenderFlags(source: Source, request: ChartRequest): Source {
  const { skipCrds, skipSchemaValidation, renderSubchartNotes, enableDns } = request;
  if (skipCrds && source.kind !== 'chart') {
    const fix = 'in a kustomization, leave out includeCRDs';
    throw new PawlError('input', `--skip-crds leaves out a chart's crds/, and these are plain manifests; ${fix}`);
  }
  return withRendering(source, { skipCrds, skipSchemaValidation, renderSubchartNotes, enableDns });
}

const unknownRepository = /repo \S+ not found|no such file.*repositories|repositories.*no such file/;

export function readChart(request: ChartRequest): Promise<Chart> {
  if (existsSync(request.chart)) beforeReading(request.chart);
  return findChart(request).catch((error: unknown) => {
    // Git or a credential helper may have wanted to ask for a password.
    preferOwnProcess();
    throw error;
  });
}

async function findChart({ chart, repo, version, access, dependencyUpdate }: ChartRequest): Promise<Chart> {
  if (repo !== undefined || !existsSync(chart)) {
    const isReference = repo !== undefined || chart.includes('://') || (!isPath(chart) && /^[^/]+\/[^/]+$/.test(chart));
    if (!isReference)
      throw new PawlError(
        'input',
        `there is no chart at ${chart}\n  A chart is a path, repo/name, oci://..., a URL, or a name with --repo.`,
      );
    return pullChart({ chart, repo, version }, access).catch((error: unknown) => {
      if (!(error instanceof PawlError) || !unknownRepository.test(error.message)) throw error;
      const [name] = chart.split('/');
      throw new PawlError('input', `there is no chart at ${chart}, and helm knows no repository named ${name}`);
    });
  }
  if (isKustomization(chart)) return kustomize(chart);
  if (access?.verify) await runHelm(chart, ['verify', ...(access.keyring ? [`--keyring=${access.keyring}`] : [])]);
  const found = await readPath(chart, { confined: false });
  if (!dependencyUpdate || !lacksDependency(found)) return found;
  await runHelm(chart, ['dependency', 'update']);
  return readPath(chart, { confined: false });
}

async function runHelm(chart: string, command: string[]): Promise<void> {
  const { ok, stderr } = await runProgram(await findTool('helm'), [...command, resolve(chart)]);
  if (!ok) throw new PawlError('input', `${chart}: helm ${command[0]} failed: ${toolMessage(stderr)}`);
}

function lacksDependency({ files }: Chart): boolean {
  const budget = yamlBudget();
  const read = (pattern: RegExp): { name?: string; dependencies?: { name?: string }[] }[] =>
    files
      .filter(({ path }) => pattern.test(path))
      .map((file) => parseYaml(textOf(file), file.path, { duplicateKeys: 'last-wins', budget }) ?? {});
  const present = read(/^charts\/[^/]+\/Chart\.yaml$/).map(({ name }) => name);
  const declared = read(/^(Chart|requirements)\.yaml$/).flatMap(({ dependencies }) => dependencies ?? []);
  return declared.some(({ name }) => !present.includes(name));
}

export async function readValues(request: ChartRequest): Promise<Values> {
  const files: Values['files'] = [];
  const budget = yamlBudget();
  const splitList = (list: string): string[] => (existsSync(list) || list.includes('://') ? [list] : list.split(','));
  for (const path of (request.valuesFiles ?? []).flatMap(splitList)) {
    const name = path === '-' ? 'standard input' : redactUrls(path);
    const file = { name, text: decodeText(await readBytes(path), name) };
    parseValues(file, budget);
    files.push(file);
  }

  const given = {
    set: request.set,
    'set-string': request.setString,
    'set-json': request.setJson,
    'set-literal': request.setLiteral,
  };
  const sets = Object.entries(given).flatMap(([flag, texts = []]) =>
    texts.map((text) => {
      if (text !== '' && !/[={]/.test(text))
        throw new PawlError('input', `--${flag} takes KEY=VALUE, and one has no value`);
      return { flag: flag as keyof typeof given, text };
    }),
  );

  const setFiles: Values['setFiles'] = [];
  for (const pair of (request.setFile ?? []).flatMap((text) => text.match(/(?:\\[^]|[^\\,])+/g) ?? [])) {
    const [, key = '', path] = /^((?:\\[^]|[^\\=])+)=([^]+)$/.exec(pair) ?? [];
    if (!path || !setFileKey.test(key)) throw new PawlError('input', '--set-file takes KEY=PATH');
    setFiles.push({ key, base64: (await readBytes(path.replace(/\\([^])/g, '$1'))).toString('base64') });
  }
  return { files: [...files, ...valuesFrom(request.values).files], sets, setFiles };
}

async function readBytes(path: string): Promise<Buffer> {
  if (path === '-') return buffer(process.stdin);
  if (/^https?:\/\//.test(path)) {
    const response = await fetch(path, { signal: AbortSignal.timeout(30_000) }).catch(() => undefined);
    if (response?.ok) return Buffer.from(await response.arrayBuffer());
    const cause = response ? `HTTP ${response.status}` : 'no answer';
    throw new PawlError('input', `cannot read ${redactUrls(path)}: ${cause}`);
  }
  beforeReading(path);
  try {
    return readFileSync(path);
  } catch (error) {
    throw unreadable(path, error);
  }
}
