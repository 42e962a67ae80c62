import { digest } from '../../kube/json.js';
import type { Kube } from '../../kube/kube.js';
import { protectionsIn } from '../../rollout/plan/check-coverage.js';
import { presetAdvice } from '../../rollout/plan/check-presets.js';
import type { ActivityContext } from '../../runtime/activity-context.js';
import { PawlError } from '../../spec/errors.js';
import type { Policy } from '../../spec/policy.js';
import { replacesStoredPolicy, storedPolicy } from '../../spec/policy-layers.js';
import type { ApplyInput } from '../../spec/release.js';
import { installOnlyFor, keepInstallOnly } from '../apply/install-only.js';
import { isStatefulSet } from '../identity.js';
import { defaultProxyPath, injectProxy, type ProxyInjection, proxyValues, usesProxySecret } from '../proxy/inject.js';
import { planProxySecret, type ProxyBinding, type ProxyPlan, proxyVariables } from '../proxy/secret.js';
import { keepGenerated } from '../render/generated.js';
import { mergeValues } from '../render/helm.js';
import { renderSource } from '../render/render.js';
import { defaultsOf, parseValues, type Source } from '../source/source.js';
import { type Content, loadRender, readRender, readSource, type StoredRender } from '../store/content.js';
import { loadRevision } from '../store/heads.js';
import { type ReleaseHistory, renderedBefore } from './history.js';
import { checkPolicyFits, inheritPolicy } from './inherit-policy.js';
import { hasWindowsOf } from './kept-holds.js';
import type { ReleaseOptions, Render, Revision, RevisionHead, RevisionRef } from './revision.js';

interface RenderInputs {
  /** The render of an earlier revision, used whole or for its generated values. */
  reused?: Render;
  staged?: Render;
  /** The chart and values that the worker rendered. */
  source?: Source;
  /** Install-only objects were carried over from the latest revision. */
  keptInstallOnly?: boolean;
}

/** The next revision of a release, computed and not yet written. */
export interface Draft extends RevisionRef {
  upgrade: boolean;
  /** True if it equals the deployed revision. `revision` is then that revision's number. */
  unchanged: boolean;
  render: Render;
  options: ReleaseOptions;
  warnings: string[];
  content: Content;
  proxy?: ProxyPlan;
  /** The revisions that it was drafted after. */
  heads?: RevisionHead[];
  /** `latest` and `inputs` decide whether the draft may be signed. */
  latest?: Revision;
  inputs?: RenderInputs;
}

export interface DraftOptions {
  history: ReleaseHistory;
  /** In memory, or the ID of a stored one. */
  source: Source | string;
  digest?: string;
  options(previous: ReleaseOptions): ReleaseOptions;
  rollout?: Policy;
  /** The policy comes from the latest revision, and must fit this chart too. */
  inheritsPolicy?: boolean;
  reuse?: RevisionHead;
  /** A render that the client made, or the ID of one. */
  staged?: StoredRender | string;
  /** A render that the client has made of `source` and not stored, as when it has run a post-renderer. */
  rendered?: Render;
  /** The digests in the workflow's input. Unlike a blob, they cannot be replaced by someone who can write Secrets. */
  requested?: ApplyInput['stagedDigests'];
  /** Used instead of reading the proxy Secret. */
  proxy?: ProxyPlan;
  /** Set only in a worker. */
  activity?: ActivityContext;
}

type ApplyChoices = Pick<
  ApplyInput,
  'rollout' | 'resetRollout' | 'drift' | 'owner' | 'proxyEnv' | 'rerender' | 'disableOpenapiValidation' | 'labels'
>;

/** The policy, the labels and the proxy option carry over from the latest revision. The others come only from the command. */
export function draftOptionsForApply(
  history: ReleaseHistory,
  choices: ApplyChoices,
  source: Source | string,
  sourceDigest: string,
): DraftOptions {
  const { rollout, drift, owner, proxyEnv } = choices;
  const inheritsPolicy = !choices.resetRollout && !replacesStoredPolicy(rollout);
  return {
    ...{ history, source, digest: sourceDigest, rollout, inheritsPolicy },
    reuse: choices.rerender ? undefined : renderedBefore(history, sourceDigest),
    options: (previous) => ({
      ...{ owner, drift: drift || undefined },
      ignoreUnknownFields: choices.disableOpenapiValidation || undefined,
      labels: mergeLabels(previous.labels, choices.labels),
      rollout: storedPolicy(inheritsPolicy ? previous.rollout : rollout),
      proxyEnv: proxyEnv === true ? {} : proxyEnv === false ? undefined : (proxyEnv ?? previous.proxyEnv),
    }),
  };
}

function mergeLabels(stored: ReleaseOptions['labels'], given: ApplyInput['labels']): ReleaseOptions['labels'] {
  const kept = Object.entries({ ...stored, ...given }).filter((entry): entry is [string, string] => entry[1] !== null);
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

/** Writes nothing, and runs helm only when no stored or staged render was made from the same input. */
export async function draftRelease(kube: Kube, request: DraftOptions): Promise<Draft> {
  const { history, activity } = request;
  const { namespace, release, revision, upgrade } = history;
  const head = history.heads.at(-1);
  const latest = head && (await loadRevision(kube, head));
  const options = request.options(latest?.options ?? {});
  const warnings = droppedOptions(latest?.options ?? {}, options);
  if (!hasWindowsOf(request.rollout, options.rollout))
    warnings.push('the release keeps its windows, since a rollback waits for none; change them with an apply');

  const local = proxyVariables(process.env);
  // A client cannot see the worker's variables. If it has none of its own, it assumes that they are unchanged.
  const variables = activity || Object.keys(local).length > 0 ? local : undefined;
  const proxy =
    options.proxyEnv &&
    (request.proxy ??
      (await planProxySecret(kube, { namespace, release, owner: options.owner, variables, previous: latest?.proxy })));
  const injection = options.proxyEnv && proxy?.binding && { choice: options.proxyEnv, binding: proxy.binding };

  const found = await findRender(kube, request, injection, warnings);
  let { render } = found;
  checkPolicyFits(request.rollout, render);
  if (request.inheritsPolicy && latest) options.rollout = await inheritPolicy(kube, history.heads, latest, render);
  warnings.push(...presetAdvice(options.rollout, render.objects.filter(isStatefulSet)));
  if (found.isNew && latest && render.objects.some((object) => installOnlyFor(object, options))) {
    render = keepInstallOnly(render, await loadRender(kube, latest), latest, options);
    found.inputs.keptInstallOnly = digest(render) !== digest(found.render);
  }
  if (injection) {
    render = injectProxy(render, namespace, injection);
    if (![...render.objects, ...render.hooks].some((object) => usesProxySecret(object, injection.binding))) {
      warnings.push('no container uses the proxy settings; try --proxy-env-path or --proxy-env-containers');
    }
  }
  if (proxy?.outcome.failed) warnings.push(`the proxy settings were left out: ${proxy.outcome.message}`);

  const isStored = found.id !== undefined && (render === found.render || digest(render) === digest(found.render));
  const basis = { revision, upgrade, proxy: injectionKey(injection) };
  const content: Content = {
    source: !found.isNew && request.reuse ? request.reuse.content.source : request.source,
    render: isStored && found.id ? found.id : render,
    basis: request.digest === undefined ? undefined : { digest: request.digest, ...basis },
  };
  const unchanged = latest?.state === 'deployed' && isSame(latest, content, options, proxy?.binding);
  const ref = { namespace, release, revision: unchanged ? latest.revision : revision };
  const { heads } = history;
  return { ...ref, upgrade, unchanged, render, options, warnings, content, proxy, heads, latest, inputs: found.inputs };
}

/** Omits the variables' values: when only those change, the render is reused and its pods get a new stamp. */
function injectionKey(injection?: ProxyInjection): string | undefined {
  if (!injection) return undefined;
  const { choice, binding } = injection;
  return [choice.containers ? '' : (choice.path ?? defaultProxyPath), binding.secret, ...binding.names].join(' ');
}

async function findRender(
  kube: Kube,
  { history, source: given, digest: inputDigest, reuse, staged, rendered: made, activity }: DraftOptions,
  injection: ProxyInjection | undefined,
  warnings: string[],
): Promise<{ render: Render; id?: string; isNew: boolean; inputs: RenderInputs }> {
  for (const made of [reuse?.content.render, staged].filter((it) => it !== undefined)) {
    const { render, basis } = typeof made === 'string' ? await readRender(kube, history, made) : made;
    const id = typeof made === 'string' ? made : undefined;
    const isNew = made !== reuse?.content.render;
    const isCurrent =
      !isNew ||
      (basis?.digest === inputDigest && basis?.revision === history.revision && basis.upgrade === history.upgrade);
    const hasSameProxy =
      basis?.proxy === injectionKey(injection) || (basis?.proxy === undefined && injection?.choice.containers);
    if (isCurrent && hasSameProxy)
      return { render, id, isNew, inputs: isNew ? { staged: render } : { reused: render } };
  }

  const source = typeof given === 'string' ? await readSource(kube, history, given) : given;
  if (made && injection && !injection.choice.containers) {
    throw new PawlError('input', '--post-renderer cannot go with a proxy value; use --proxy-env-containers');
  }
  if (made) return { render: made, isNew: true, inputs: { source } };
  let baseValues: unknown;
  if (injection && !injection.choice.containers && source.kind === 'chart') {
    const text = source.reused?.defaults ?? defaultsOf(source);
    const [defaults] = parseValues({ name: 'values.yaml', text: text ?? '' });
    const userValues: unknown = JSON.parse(await mergeValues(source, activity?.signal));
    baseValues = proxyValues(injection.binding, injection.choice.path ?? defaultProxyPath, userValues, defaults);
  }
  const input = { ...history, source, baseValues, activity };
  const rendered = await renderSource(kube, input);
  warnings.push(...rendered.warnings);
  if (!reuse) return { render: rendered.render, isNew: true, inputs: { source } };
  // Only the proxy injection has changed, which must not regenerate values such as a database's password.
  const second = await renderSource(kube, input);
  const reused = await loadRender(kube, reuse);
  return { render: keepGenerated(rendered.render, second.render, reused), isNew: true, inputs: { source, reused } };
}

function isSame(latest: Revision, content: Content, options: ReleaseOptions, binding?: ProxyBinding): boolean {
  const stored = { ...latest.options, rollout: storedPolicy(latest.options.rollout) };
  return content.render === latest.content.render && digest([options, binding]) === digest([stored, latest.proxy]);
}

function droppedOptions(before: ReleaseOptions, now: ReleaseOptions): string[] {
  const dropped = (['drift', 'owner'] as const)
    .filter((flag) => before[flag] && !now[flag])
    .map((flag) => `the last revision was applied with --${flag}, and this one is not`);
  const kept = protectionsOf(now.rollout);
  // A preset replaces gates, and gates replace a preset.
  if (kept.includes('preset') || kept.includes('gates')) kept.push('preset', 'gates');
  const lost = protectionsOf(before.rollout).filter((key) => !kept.includes(key));
  if (lost.length > 0) dropped.push(`the last revision's policy had ${lost.join(' and ')}, and this one's has not`);
  return dropped;
}

function protectionsOf(policy: Policy = {}): string[] {
  const layers = [policy, ...Object.values(policy.statefulSets ?? {})];
  const holds = (['requireApproval', 'windows'] as const).filter((key) => layers.some((rules) => rules[key]));
  return [...new Set(layers.flatMap(protectionsIn)), ...holds];
}
