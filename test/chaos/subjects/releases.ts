// Releases: their plain life, their configuration, and a stack of them.
import { sandboxImages as images } from '../../support/images.js';
import { helm } from '../../support/kubectl.js';
import { labPath } from '../../support/paths.js';
import { start } from '../../support/process.js';
import { until } from '../../support/until.js';
import {
  clusterGate,
  type Command,
  deployment,
  impatient,
  job,
  metricGate,
  object,
  type Revision,
  type Subject,
  writing,
} from '../script.js';

const migration = job('migrate', 'true', 'pre-upgrade');
/** These could share a dry run, but for the last one's name. */
const oneInvalid = ['a', 'b', 'c', 'd', 'e', 'Not_Valid'].map((name) => object('v1', 'ConfigMap', `like-${name}`, {}));
const refused = { expectedCode: 2, idle: 'refused', manifests: undefined, leaves: undefined } as const;

/** The life of one release, beside a StatefulSet and a Deployment that pawl did not install. */
export const release: Subject = {
  script(stage) {
    const { namespace, cluster, file } = stage;
    const { apply, upgrade, failing, rollback, roll, create } = writing(stage);
    const at = (stamp: string, fault?: string): Revision => ({ stamp, pods: { fault }, more: [migration] });
    const claim = { spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Mi' } } } };
    // It carries the release's labels, as objects do that a controller has copied them to.
    const labels = { 'pawl.dev/release': 'db', 'pawl.dev/release-namespace': namespace };
    const fleet = { name: namespace, select: { namespaces: [namespace] }, container: 'db', image: images.busybox2 };
    const others = async () => {
      const web = deployment('web', 'a');
      await cluster.create({ ...web, metadata: { name: 'web', namespace } });
      await create({ name: 'cache', namespace, stamp: 'a', replicas: 2 });
    };
    return [
      {
        ...apply('install', { stamp: 'a', more: [object('v1', 'PersistentVolumeClaim', 'data', claim)] }),
        before: () => cluster.create(object('v1', 'ConfigMap', 'bystander', {}, { namespace, labels })),
      },
      { ...upgrade('upgrade', at('b')), scalable: true, releasedCan: true, plan: '' },
      failing('bad upgrade', at('c', stage.badRevision), impatient),
      rollback(at('b')),
      { ...upgrade('upgrade with no policy', at('d'), null), plan: '' },
      { ...apply('unchanged apply', at('d'), null), idle: 'repeat' },
      { ...apply('invalid object', { stamp: 'e', more: oneInvalid }, null), ...refused },
      {
        ...{ name: 'fleet', subject: `fleet/${namespace}`, expectedCode: 0, rolls: ['cache'], before: others },
        wanted: { cache: { image: images.busybox2 }, web: { image: images.busybox2 } },
        args: ['upgrade', '-f', file({ ...fleet, stableFor: '0s', rollout: { gates: [metricGate] } })],
      },
      { ...roll('roll', 'cache', 'e'), plan: '' },
      {
        ...{ name: 'delete', subject: 'db', args: ['delete', 'db', '-n', namespace] },
        ...{ expectedCode: 0, codeIfDone: 2, wanted: {}, manifests: [] },
      },
    ];
  },
};

export const configuration: Subject = {
  script(stage) {
    const { apply, upgrade, failing, rollback, evict } = writing(stage);
    const restarting = upgrade(
      'restart for a ConfigMap',
      { stamp: 'b', config: 'second' },
      { restartOnConfigChange: true },
    );
    return [
      apply('install', { stamp: 'a' }),
      { ...upgrade('upgrade', { stamp: 'b' }), releasedCan: true },
      failing('bad configuration', { stamp: 'c', config: 'rejected', pods: { fault: 'sick' } }, impatient),
      // An old pod restarts, and reads the configuration that is about to be rejected.
      { ...rollback({ stamp: 'b' }), before: () => evict('db-0') },
      ...(stage.tool === 'released' ? [] : [{ ...restarting, scalable: true }]),
    ];
  },
};

/** While any pod is down, the gate fails on the old pods too, and they quote the old password. */
export const password: Subject = {
  script(stage) {
    const { apply, upgrade, failing } = writing(stage);
    const [old, rotated] = stage.passwords;
    const policy = { gates: [clusterGate] };
    const at = (stamp: string, given: string, fault?: string): Revision => ({
      ...{ stamp, password: given },
      pods: { fault, members: ['db-0', 'db-1', 'db-2'] },
    });
    return [
      apply('install', at('a', old), policy),
      { ...upgrade('upgrade', at('b', old), policy), releasedCan: true },
      failing('rotation that fails', at('c', rotated, 'sick'), { ...policy, ...impatient }),
      { ...upgrade('rotation', at('d', rotated), policy), scalable: true },
    ];
  },
};

export const volume: Subject = {
  isNew: true,
  script(stage) {
    const { apply, upgrade } = writing(stage);
    const growing = (command: typeof apply, name: string, stamp: string, storage: string): Command => {
      const pods = { volume: { storageClassName: 'expandable-on-restart', storage } };
      return { ...command(name, { stamp, pods }), wanted: { db: { stamp, storage } }, remakes: true };
    };
    const startResizer = async () => {
      const args = ['resizer', '--namespace', stage.namespace, '--backdate', '600'];
      const resizer = start(labPath, args, { env: { LAB_DIR: process.env.KUBECONFIG!.replace(/\/[^/]+$/, '') } });
      stage.defer(resizer.kill);
      await until(() => resizer.stdout() || !resizer.alive(), { everyMs: 100 });
      return resizer.alive();
    };
    return [
      { ...growing(apply, 'install', 'a', '1Gi'), before: () => until(startResizer) },
      growing(upgrade, 'grow', 'a', '2Gi'),
      growing(upgrade, 'grow and upgrade', 'b', '3Gi'),
    ];
  },
};

export const stack: Subject = {
  isNew: true,
  script(stage) {
    const { namespace, file } = stage;
    const { chart, render } = writing(stage);
    const run = (name: string, stamp: string, more: object[] = []): Command => {
      const db = render({ stamp, more: [migration] });
      const api = render({ stamp, release: 'api', sets: [], more: [deployment('api', stamp), ...more] });
      const releases = [
        {
          name: 'db',
          chart,
          namespace,
          valuesFiles: [file({ objects: db.objects })],
          rollout: { gates: [metricGate] },
        },
        { name: 'api', chart, namespace, valuesFiles: [file({ objects: api.objects })], needs: ['db'] },
      ];
      return {
        ...{ name, subject: `stack/${namespace}`, args: ['run', '-f', file({ name: namespace, releases })] },
        ...{ expectedCode: 0, wanted: { ...db.wanted, api: { stamp } }, needs: { workload: 'api', first: 'db' } },
        ...{ manifests: [...db.manifests, ...api.manifests], leaves: 'succeeded' },
      };
    };
    return [
      run('install', 'a'),
      { ...run('upgrade', 'b'), rolls: ['db'] },
      { ...run('invalid object in the second release', 'c', oneInvalid), ...refused },
      { ...run('second upgrade', 'c'), rolls: ['db'], scalable: true },
    ];
  },
};

/** A release that Helm installed, and ways for an apply to fail that are not in a pod of its rollout. */
export const mishaps: Subject = {
  script(stage) {
    const { namespace, file } = stage;
    const { chart, render, apply, upgrade, failing, rollback, remove, evict } = writing(stage);
    const at = (stamp: string, more: Partial<Revision> = {}): Revision => ({ stamp, pods: { replicas: 2 }, ...more });
    const secret = (stringData: object) => ({ more: [object('v1', 'Secret', 'keys', { stringData })] });
    const { objects } = render(at('a', secret({ kept: 'yes', dropped: 'yes' })));
    const install = () => helm(['upgrade', '--install', '--wait', 'db', chart, '-f', file({ objects })], { namespace });
    const badHook = at('c', { more: [job('verify', 'false', 'post-upgrade')] });
    const { manifests, wanted } = render(at('b'));
    const renamed = at('e', { sets: [{ name: 'renamed', image: 'no such image' }] });
    return [
      { ...apply('adopt', at('a', secret({ kept: 'yes' })), {}, ['--adopt']), before: () => until(install) },
      upgrade('upgrade', at('b')),
      {
        ...apply('failed hook', badHook, { onFailure: 'rollback' }),
        expectedCode: 1,
        goesBack: true,
        manifests,
        wanted,
      },
      failing('failed Job', at('d', { more: [job('once', 'false', undefined, { ttlSecondsAfterFinished: 0 })] })),
      upgrade('fix', at('d')),
      {
        ...failing('crash after an orphaning', at('f', { pods: { replicas: 2, fault: 'crash' } }), {
          podTimeout: '12s',
        }),
        ...{ planned: true, before: () => remove('StatefulSet', 'db', { propagationPolicy: 'Orphan' }) },
      },
      { ...rollback(at('d')), before: () => evict('db-0') },
      failing('rename to a bad image', renamed, {}, ['--wait=false']),
      { ...rollback(at('d')), name: 'rollback of the rename' },
    ];
  },
};
