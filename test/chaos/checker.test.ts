import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { check } from './checker.js';
import { type Story, story } from './story.js';

/** Tells one story twice: as it should go, and with the one falsehood that the checker must then name. */
type Row = [what: string, tell: (it: Story, wrong: boolean) => unknown, sets?: Record<string, number>];

const regions = { east: 2, west: 2 };
const charted = { labels: { chart: 'db' } };
const hook = { annotations: { 'helm.sh/hook': 'pre-upgrade' } };
const head = (state: string, updatedAt = 'noon') => ({ 'pawl.dev/head': JSON.stringify({ state, updatedAt }) });
const theSet = { kind: 'StatefulSet', metadata: { name: 'db' } };

/** Rolls `db` with both hooks around each pod, but for what is left out on `db-1`. */
function drained(it: Story, leftOut?: string) {
  it.intends({ drains: true });
  it.roll('db', (name) => {
    const note = (event: string) => (name === 'db-1' && event === leftOut) || it.note(name, event);
    ['drain', 'drained'].forEach(note);
    it.replace(name);
    note('undrain');
  });
}

/** Takes the pods of `db` in batches, after the first. */
function inBatches(it: Story, ...batches: string[][]) {
  it.intends({ batch: 2 });
  it.write('db', 'b', 'OnDelete');
  for (const batch of batches) {
    batch.forEach((name) => it.stop(name));
    batch.forEach((name) => it.start(name, 'b'));
  }
  it.open('db', 0);
}

const rows: Record<string, Row[]> = {
  'one at a time': [
    [
      'db-1 stopped while db-2 was missing',
      (it, wrong) => {
        it.intends({ batch: 2, faults: wrong ? [] : ['worker frozen'] });
        it.edit('db-1', (pod) => (pod.metadata.labels.zone = 0));
        it.write('db', 'b', 'OnDelete');
        it.stop('db-2');
        it.wait(7000);
        it.stop('db-1');
        it.fails();
      },
    ],
    [
      'db-1 stopped while db-2 was not caught up',
      (it, wrong) => {
        it.write('db', 'b');
        it.replace('db-2', { until: wrong ? 'ready' : 'healthy' });
        it.replace('db-1');
        it.fails();
      },
    ],
    [
      'east-1 stopped while west-1 was not Ready',
      (it, wrong) => {
        it.stop('west-1');
        it.start('west-1', 'bad', { fault: 'crash', until: 'started' });
        it.begins();
        for (const app of wrong ? ['east', 'west'] : ['west', 'east']) it.roll(app);
      },
      regions,
    ],
    [
      'db-2 stopped while db-0 was not caught up',
      (it, wrong) => {
        it.write('db', 'b');
        it.note('db-0', 'sick');
        it.wait(wrong ? 6000 : 500);
        it.replace('db-2');
        it.fails();
      },
    ],
    [
      'db-2 stopped while db-0 was missing',
      (it, wrong) => {
        it.write('db', 'b');
        it.evict('db-0');
        it.wait(wrong ? 1500 : 500);
        it.replace('db-2');
        it.fails();
      },
    ],
    [
      'db-2 stopped while db-0 was not Ready',
      (it, wrong) => {
        it.stop('db-2');
        it.start('db-2', 'bad', { fault: 'sick', until: 'ready' });
        it.begins();
        it.evict('db-0');
        it.start('db-0', 'a', { until: wrong ? 'started' : 'ready' });
        it.write('db', 'b');
        it.replace('db-2');
        it.fails();
      },
    ],
    [
      'db-1 stopped while db-0 was missing',
      (it, wrong) => inBatches(it, ...(wrong ? [['db-0', 'db-1'], ['db-2']] : [['db-0', 'db-2'], ['db-1']])),
    ],
    [
      'db-4 stopped while db-0 was missing',
      (it, wrong) =>
        inBatches(it, ['db-1', 'db-3'], ...(wrong ? [['db-0', 'db-2', 'db-4']] : [['db-0', 'db-2'], ['db-4']])),
      { db: 5 },
    ],
  ],
  'unknown is unhealthy': [
    [
      'db-1 stopped while db-2 was not caught up',
      (it, wrong) => {
        it.write('db', 'b');
        it.replace('db-2', { fault: 'mute', until: 'ready' });
        if (wrong) it.replace('db-1');
        it.fails();
      },
    ],
    [
      '18 commands of a gate were left hanging',
      (it, wrong) => (it.note('db-0', 'hang', wrong ? '18' : '1'), it.fails()),
    ],
  ],
  'a crash loses nothing': [
    ['db-0 was stopped twice', (it, wrong) => (it.roll(), wrong && it.replace('db-0'))],
    ['it ended with 1, not 0', (it, wrong) => (it.roll(), it.intends({ code: Number(wrong) }))],
    ['it did not end', (it, wrong) => it.intends({ expectedCode: 1, code: wrong ? null : 1 })],
    [
      'the hook migrate ran again',
      (it, wrong) => {
        it.add('Job', 'migrate', hook);
        it.add('Secret', 'pawl.db.v2', { annotations: head(wrong ? 'pending' : 'failed') });
        it.add('Job', 'migrate', hook);
        it.roll();
      },
    ],
    ['db-1 was drained, and never got afterPod', (it, wrong) => drained(it, wrong ? 'undrain' : undefined)],
    [
      'beforePod ran 2 times on db-2',
      (it, wrong) => {
        it.intends({ faults: wrong ? [] : ['worker killed'] });
        it.note('db-2', 'drain');
        drained(it);
      },
    ],
  ],
  'holds still': [
    ['got a new template with its partition at 0', (it, wrong) => (it.write('db', 'b', wrong ? 0 : 3), it.fails())],
    ['released several pods at once', (it, wrong) => (it.write('db', 'b'), it.open('db', wrong ? 1 : 2), it.fails())],
    [
      'db-2 stopped after a pause',
      (it, wrong) => {
        it.operation.halts.push({ from: it.now(), to: it.now() + 5000 });
        it.wait(wrong ? 2000 : 6000);
        it.roll();
      },
    ],
    [
      'db-2 was updated, and returned on an older revision',
      (it, wrong) => {
        it.write('db', 'b');
        it.replace('db-2');
        it.evict('db-2');
        it.start('db-2', wrong ? 'a' : 'b');
        it.fails();
      },
    ],
    [
      'db-0 was evicted, and returned on the new revision',
      (it, wrong) => {
        it.write('db', 'b', wrong ? 3 : 'OnDelete');
        it.evict('db-0');
        it.start('db-0', 'b');
        it.fails();
      },
    ],
    [
      'db-1 was evicted, and returned on the new revision',
      (it, wrong) => {
        it.write('db', 'b', 0);
        it.begins();
        it.evict('db-1');
        it.start('db-1', wrong ? 'b' : 'a', wrong ? { fault: 'crash', until: 'started' } : {});
        it.fails();
      },
    ],
    [
      'went to OnDelete, and the plan did not say so',
      (it, wrong) => (it.intends({ plan: wrong ? '' : 'needs OnDelete' }), it.write('db', 'b', 'OnDelete'), it.fails()),
    ],
    [
      'db-2 stopped, and the plan did not name it',
      (it, wrong) => (it.intends({ plan: wrong ? 'no pod restarts' : 'restarts db-2, db-1, db-0' }), it.roll()),
    ],
  ],
  'prune only our own': [
    [
      'ConfigMap/other was deleted',
      (it, wrong) => (it.add('ConfigMap', 'other'), it.roll(), wrong && it.remove('other')),
    ],
    [
      'PersistentVolumeClaim/data was deleted',
      (it, wrong) => {
        it.intends({ manifests: [theSet] });
        it.add('PersistentVolumeClaim', 'data', charted);
        it.roll();
        if (wrong) it.remove('data');
      },
    ],
    ...[
      'pruned by an apply that failed',
      'pruned before the pods had rolled',
      'left behind',
      'pruned, and the chart still has it',
    ].map((what): Row => [
      what,
      (it, wrong) => {
        const does = (word: string) => wrong && what.includes(word);
        it.intends({
          manifests: [theSet, ...(does('still') ? [{ kind: 'ConfigMap', metadata: { name: 'old' } }] : [])],
        });
        it.add('ConfigMap', 'old', charted);
        if (does('before')) it.remove('old');
        it.roll();
        if (!does('before') && !does('left')) it.remove('old');
        if (does('failed')) it.fails();
      },
    ]),
  ],
  'no change, no write': [
    [
      'StatefulSet/db was modified',
      (it, wrong) => {
        it.intends({ idle: 'repeat', wanted: {} });
        it.edit('db', (set) => (set[wrong ? 'metadata' : 'status'].touched = true));
      },
    ],
  ],
  'one writer': [
    [
      'a rival wrote StatefulSet/db mid-rollout',
      (it, wrong) => {
        it.write('db', 'b');
        for (const name of wrong ? ['db-2'] : ['db-2', 'db-1', 'db-0']) it.replace(name);
        it.open('db', 3);
        it.edit('db', (set) => (set.spec.template.metadata.annotations = { rival: 'yes' }));
        it.fails();
      },
    ],
    [
      'had been replaced sent PUT /db',
      (it, wrong) => (it.roll(), it.intends({ lateWrites: wrong ? ['PUT /db'] : [] })),
    ],
  ],
  'secrets stay in the cluster': [
    [
      'a password is in a log',
      (it, wrong) => (it.roll(), (it.evidence.texts['a log'] = wrong ? 'with hush' : 'with ***')),
    ],
    [
      'a password is in a history',
      (it, wrong) => (it.roll(), (it.evidence.texts['a history'] = wrong ? 'aHVzaA==' : '')),
    ],
  ],
  'success is observed': [
    ['it ended with 0, not 1', (it, wrong) => (it.roll(), it.intends({ expectedCode: 1, code: wrong ? 0 : 1 }))],
    [
      'db-0 is on an old revision',
      (it, wrong) => it.roll('db', (name) => void ((wrong && name === 'db-0') || it.replace(name))),
    ],
    ['db-0 is not healthy', (it, wrong) => (it.roll(), wrong && it.note('db-0', 'sick'))],
    ['db has 2 pods of 3', (it, wrong) => (it.roll(), wrong && it.evict('db-0'))],
    ['db did not get its update strategy back', (it, wrong) => (it.roll(), it.open('db', wrong ? 'OnDelete' : 0))],
    [
      'db-0 runs on the configuration "rejected"',
      (it, wrong) =>
        it.roll('db', (name) => it.replace(name, { config: wrong && name === 'db-0' ? 'rejected' : 'first' })),
    ],
    [
      'the volume of db-0 has 1Gi, not 2Gi',
      (it, wrong) => {
        it.intends({ wanted: { db: { storage: '2Gi' } } });
        it.add('PersistentVolumeClaim', 'data-db-0', {}, { status: { capacity: { storage: wrong ? '1Gi' : '2Gi' } } });
      },
      { db: 1 },
    ],
    [
      'db-2 is on an old revision',
      (it, wrong) => {
        it.intends({ expectedCode: 1, code: 1, goesBack: true, wanted: { db: { stamp: 'a' } } });
        it.write('db', 'b');
        it.replace('db-2');
        if (wrong) return;
        it.write('db', 'a');
        it.replace('db-2', {}, 'a');
        it.open('db', 0);
      },
    ],
    [
      'on another machine status said succeeded, not failed',
      (it, wrong) => (
        it.fails(),
        it.operation.looks.push({ verb: 'status', state: wrong ? 'succeeded' : 'failed', truth: ['failed'] })
      ),
    ],
    [
      'lost the time at which it was deployed',
      (it, wrong) => {
        it.add('Secret', 'pawl.db.v1', { annotations: head('deployed') });
        it.roll();
        it.edit('pawl.db.v1', ({ metadata }) => (metadata.annotations = head('superseded', wrong ? 'night' : 'noon')));
      },
    ],
  ],
  'what you wrote is applied': [
    [
      'Secret/keys is not as the chart wrote it',
      (it, wrong) => {
        it.intends({
          wanted: {},
          manifests: [{ kind: 'Secret', metadata: { name: 'keys' }, stringData: { kept: 'yes' } }],
        });
        it.add('Secret', 'keys', {}, { data: { kept: 'eWVz', ...(wrong && { dropped: 'eWVz' }) } });
      },
    ],
    [
      'ConfigMap/here is not as the chart wrote it',
      (it, wrong) => {
        it.intends({ wanted: {}, manifests: [{ kind: 'ConfigMap', metadata: { name: 'here', namespace: 'db' } }] });
        it.add('ConfigMap', 'here', { namespace: wrong ? 'default' : 'db' });
      },
    ],
  ],
  'never silently unprotected': [
    [
      'db-1 stopped while db-2 was not caught up',
      (it, wrong) => {
        it.intends({ inherits: true });
        it.write('db', 'b');
        it.replace('db-2', { until: wrong ? 'ready' : 'healthy' });
        it.replace('db-1');
        it.fails();
      },
    ],
    [
      'it ended with 0, not 2',
      (it, wrong) => it.intends({ idle: 'refused', wanted: {}, expectedCode: 2, code: wrong ? 0 : 2 }),
    ],
    [
      'was written by a command that had to be refused',
      (it, wrong) => (
        it.intends({ idle: 'refused' }),
        it.add('Secret', wrong ? 'db-keys' : 'pawl.db.1a.0'),
        it.fails()
      ),
    ],
    ['db-1 stopped without a finished beforePod', (it, wrong) => drained(it, wrong ? 'drained' : undefined)],
    [
      'db-0 stopped as the leader',
      (it, wrong) => {
        it.intends({ leads: true });
        it.roll('db', (name) => {
          if (name !== 'db-0') return it.replace(name);
          if (!wrong) it.note(name, 'hand-over');
          it.open('db', 0);
          it.stop(name, wrong ? 'leader' : undefined);
          it.start(name, 'b');
        });
      },
    ],
    [
      'the leader db-1 stopped before its follower db-0',
      (it, wrong) => {
        it.intends({ leads: true });
        it.roll('db', (name) => {
          if (name === (wrong ? 'db-1' : 'db-0')) it.note(name, 'hand-over');
          it.replace(name);
        });
      },
    ],
    ...[0, 2].map((pods): Row => [
      `${pods} pods of db were updated before the approval, not 1`,
      (it, wrong) => {
        it.intends({ approveAfter: { statefulSet: 'db', pods: 1 } });
        it.roll('db', (name) => {
          if (name === `db-${2 - (wrong ? pods : 1)}`) it.intends({ approvedAt: it.now() });
          it.replace(name);
        });
      },
    ]),
    [
      'db-1 started on the new revision, and the plan did not name it',
      (it, wrong) => {
        it.intends({
          approveAfter: { statefulSet: 'db', pods: 0 },
          approvedAt: it.now(),
          plan: wrong ? 'db-0' : 'db-0, db-1',
        });
        it.roll();
        it.edit('db', (set) => (set.spec.replicas = 2));
        it.start('db-1', 'b');
      },
      { db: 1 },
    ],
    [
      'api was written before db, which it needs, had finished',
      (it, wrong) => {
        it.intends({ needs: { workload: 'api', first: 'db' } });
        if (!wrong) it.roll();
        it.add('Deployment', 'api', {}, { spec: { template: {} } });
        if (wrong) it.roll();
      },
    ],
  ],
};

describe.for(Object.entries(rows))('%s', ([guarantee, ofGuarantee]) => {
  test.for(ofGuarantee)('%s', ([what, tell, sets]) => {
    const verdict = (wrong: boolean) => {
      const it = story(sets);
      tell(it, wrong);
      return check(it.evidence);
    };
    expect(verdict(false)).toEqual([]);
    expect(verdict(true)).toContainEqual({ guarantee, what: expect.stringContaining(what) });
  });
});

test('the checker imports only its own files', () => {
  const checks = readdirSync(join(import.meta.dirname, 'checks')).map((name) => `checks/${name}`);
  const sources = ['checker.ts', 'evidence.ts', ...checks].map((name) =>
    readFileSync(join(import.meta.dirname, name), 'utf8'),
  );
  const imports = sources.flatMap((source) => [...source.matchAll(/ from '(.+)';/g)].map(([, path]) => path!));
  expect(imports.filter((path) => !/^(node:|\.\/checks\/|\.\/world\.js|\.\.?\/evidence\.js)/.test(path))).toEqual([]);
  expect(imports).toContain('./world.js');
});
