// When one object's dry run answers for another. docs/guides/releases.md, "Shared dry runs", repeats these rules.
import { type AccessRule, type AdmissionRule, matchesRule, namesAny } from '../../kube/api/admission.js';
import { isMap, stringifyJson } from '../../kube/json.js';
import { groupOf, type Kind, type KubeObject, type LiveObject, withMetadata } from '../../kube/objects.js';
import { releaseLabels } from '../../spec/names.js';
import { groupKind } from '../identity.js';
import { appliedFields, ownsField } from '../ownership/belongs-to.js';
import type { InventoryEntry } from '../revision/revision.js';
import { fingerprint, shortDigest } from './compare-object.js';

/**
 * Built-in, namespaced kinds whose validation checks an object's own name and labels only for their syntax, and that no
 * built-in admission plugin refuses by name or label. Each lists the fields that the server authorizes again on every
 * write, changed or not. A custom resource is never here, since its CRD's rules may read anything.
 */
const sharingKinds: Partial<Record<string, string[]>> = {
  ConfigMap: [],
  Secret: [],
  ServiceAccount: [],
  Service: [],
  'Deployment.apps': [],
  'DaemonSet.apps': [],
  'PodDisruptionBudget.policy': [],
  'NetworkPolicy.networking.k8s.io': [],
  'Role.rbac.authorization.k8s.io': ['rules'],
  'RoleBinding.rbac.authorization.k8s.io': ['roleRef'],
};

/** Valid as the name of each of those kinds, and as a label's value. */
const plainName = /^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$/;

/**
 * Objects with equal keys get the same answer to a dry run, provided that `treatsAlike` holds for their kind. Undefined
 * for an object that needs a dry run of its own.
 */
export function changeKeyOf(manifest: KubeObject, entry?: InventoryEntry, live?: LiveObject): string | undefined {
  const authorized = sharingKinds[groupKind(manifest)];
  if (!Array.isArray(authorized)) return undefined;
  const { apiVersion, kind, metadata } = manifest;
  if (!live) return plainName.test(metadata.name) ? stringifyJson(withoutName(manifest)) : undefined;
  const labels = entry && onlyLabelsChanged(manifest, entry, live);
  const fields = authorized.map((field) => manifest[field]);
  // An unknown field may have been let through by `--disable-openapi-validation`, so the field names must be equal too.
  return labels && stringifyJson([apiVersion, kind, metadata.namespace, labels, fields, fieldNamesOf(manifest)]);
}

/** The labels that are new or have a new value, if all else is in the live object exactly as it was last applied. */
function onlyLabelsChanged(manifest: KubeObject, entry: InventoryEntry, live: LiveObject): unknown[] | undefined {
  const { labels: wanted = {}, ...rest } = manifest.metadata;
  const applied = appliedFields(live);
  const owned = Object.keys(wanted).filter((name) => ownsField(applied, 'f:labels', `f:${name}`));
  const labels = Object.fromEntries(owned.map((name) => [name, live.metadata.labels?.[name] ?? '']));
  const changed = Object.entries(wanted).filter(([name, value]) => labels[name] !== value);
  if (changed.length === 0 || live.metadata.deletionTimestamp) return undefined;
  if (!entry.seen || entry.seen !== fingerprint(live)) return undefined;
  // The digest depends on the order of keys, and pawl's labels come last in a manifest that had none of its own.
  const wasApplied =
    shortDigest(withMetadata(manifest, { labels })) === entry.applied ||
    shortDigest({ ...manifest, metadata: { ...rest, labels } }) === entry.applied;
  return wasApplied ? changed : undefined;
}

/** The keys of these maps are the user's own words, and no schema knows them. */
const freeFormMaps = new Set(['labels', 'annotations', 'matchLabels', 'nodeSelector', 'data', 'binaryData']);

function fieldNamesOf(value: unknown): string {
  if (Array.isArray(value)) return `[${[...new Set(value.map(fieldNamesOf))].join()}]`;
  if (!isMap(value)) return '';
  let names = '';
  for (const name in value) names += JSON.stringify(name) + (freeFormMaps.has(name) ? '' : fieldNamesOf(value[name]));
  return `{${names}}`;
}

/**
 * Also takes the object's name and its release's out of the labels and selectors that repeat them, as in `app: NAME`. That
 * keeps which of their values are equal, and so whether a selector matches its template. An expression could tell two
 * names apart.
 */
function withoutName(manifest: KubeObject): unknown {
  const { name, ...metadata } = manifest.metadata;
  const anonymous = { ...manifest, metadata };
  const selector = isMap(manifest.spec) ? manifest.spec.selector : undefined;
  if (isMap(selector) && 'matchExpressions' in selector) return anonymous;
  const release = metadata.labels?.[releaseLabels.name];
  const names = release && plainName.test(release) ? [name, release] : [name];
  const selectorPath = manifest.kind === 'Service' ? ['spec', 'selector'] : ['spec', 'selector', 'matchLabels'];
  const paths = [['metadata', 'labels'], selectorPath, ['spec', 'template', 'metadata', 'labels']];
  const blank = (value: unknown, [field, ...path]: string[]): unknown => {
    if (!isMap(value)) return value;
    if (field) return field in value ? { ...value, [field]: blank(value[field], path) } : value;
    // Other values are wrapped, so that nothing in a manifest can pass for a name.
    const blanked = (text: unknown): unknown =>
      names.includes(text as string) ? names.indexOf(text as string) : [text];
    return { labels: Object.entries(value).map(([key, text]) => [key, blanked(text)]) };
  };
  return paths.reduce<unknown>(blank, anonymous);
}

/** Undefined means that the rules could not be read. */
export interface ClusterRules {
  admission?: AdmissionRule[];
  access?: AccessRule[];
}

/** Whether nothing that the cluster's owner has set up can tell two objects of this resource apart. */
export function treatsAlike({ apiVersion, plural }: Kind & { plural: string }, rules: ClusterRules): boolean {
  if (!rules.admission || !rules.access) return false;
  const apiGroup = groupOf(apiVersion);

  // Selectors, conditions, versions and bindings only narrow a rule, so they are ignored. A rule for creating counts for
  // an update too, because it may have changed a field that cannot be changed back.
  const isAdmitted = rules.admission.some((rule) =>
    ['CREATE', 'UPDATE'].some((operation) => matchesRule(rule, operation, apiGroup, plural)),
  );
  const access = rules.access.filter((rule) => namesAny(rule.apiGroups, apiGroup) && namesAny(rule.resources, plural));
  const grants = (verb: string, byName: boolean): boolean =>
    access.some(({ verbs, resourceNames = [] }) => namesAny(verbs, verb) && resourceNames.length > 0 === byName);
  // An object that server-side apply refuses is read and replaced.
  const mayWriteAny = ['create', 'patch', 'get', 'update'].every((verb) => grants(verb, false));
  return !isAdmitted && mayWriteAny && (grants('escalate', false) || !grants('escalate', true));
}
