import type { Kube } from '../../kube/kube.js';
import type { KubeObject, LiveObject } from '../../kube/objects.js';
import { concurrently } from '../../runtime/concurrently.js';
import { SharedAnswers } from '../../runtime/shared-answers.js';
import { PawlError } from '../../spec/errors.js';
import { releaseManager } from '../../spec/names.js';
import { groupBy } from '../identity.js';
import type { InventoryEntry } from '../revision/revision.js';
import type { CompareContext } from './compare-object.js';
import type { DesiredObject } from './desired-objects.js';
import { changeKeyOf, treatsAlike } from './same-change.js';

export interface PendingChange {
  desired: DesiredObject;
  entry?: InventoryEntry;
  live?: LiveObject;
}

/** Reading the cluster's rules takes six small requests, which cost the server about as much as two dry runs. */
const minSaved = 3;

/** The dry runs of one check. It ends with the check, so that no later one relies on stale rules. */
export class SharedDryRuns {
  /**
   * With `ofSeveral`, other releases take part in the same check, so even a lone object may find its like. `ask` may also
   * serve the checks that run beside this one.
   */
  constructor(
    private readonly ofSeveral = false,
    private readonly ask = new SharedAnswers().fromNow(),
  ) {}

  /**
   * Sends one dry run for each set of objects that get the same change. If it draws an error or a warning, none of the
   * set has passed, so that each gets its own dry run and its own message.
   */
  async run(kube: Kube, changes: PendingChange[]): Promise<CompareContext['hasPassed']> {
    const keyed = changes.flatMap((change) => {
      const key = change.desired.served && changeKeyOf(change.desired.object, change.entry, change.live);
      return key ? [{ ...change, key }] : [];
    });
    const sets = groupBy(keyed, ({ key }) => key).filter((set) => this.ofSeveral || set.length > 1);
    const isWorthIt = this.ofSeveral || sets.reduce((saved, set) => saved + set.length - 1, 0) >= minSaved;
    const passed = new Map<DesiredObject, LiveObject | undefined>();
    await concurrently(isWorthIt ? sets : [], async (set) => {
      const { key, desired } = set[0]!;
      let sent: DesiredObject | undefined;
      const [hasPassed, isShared] = await Promise.all([
        this.once(kube, key, () => passesCleanly(kube, (sent = desired).object)),
        this.mayShare(kube, desired.object),
      ]);
      for (const one of set) if (hasPassed && (isShared || one.desired === sent)) passed.set(one.desired, one.live);
    });
    return (desired, live) => passed.has(desired) && passed.get(desired) === live;
  }

  private async mayShare(kube: Kube, object: KubeObject): Promise<boolean> {
    const namespace = object.metadata.namespace!;
    const [resource, admission, access] = await Promise.all([
      kube.resource(object),
      this.once(kube, 'admission', () => kube.admissionRules()),
      this.once(kube, `access ${namespace}`, () => kube.accessRules(namespace)),
    ]);
    return !!resource && treatsAlike(resource, { admission, access });
  }

  private once<T>({ context, server }: Kube, question: string, ask: () => Promise<T>): Promise<T> {
    return this.ask(`${context} ${server} ${question}`, ask);
  }
}

async function passesCleanly(kube: Kube, object: KubeObject): Promise<boolean> {
  let warned = false;
  try {
    await kube.apply(object, {
      manager: releaseManager,
      dryRun: true,
      metadataOnly: true,
      onWarning: () => (warned = true),
    });
    return !warned;
  } catch (error) {
    if (error instanceof PawlError) return false;
    throw error;
  }
}
