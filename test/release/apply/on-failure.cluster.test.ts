import { until } from '../../support/index.js';
import { deployment, hook, job, object, settings, test } from '../fixtures.js';

const rollout = { onFailure: 'rollback' as const };
const stuck = deployment('web', { replicas: 1 }, { image: 'lab.local/absent:1', imagePullPolicy: 'Never' });

// A dry run reserves no node port, so only the second write finds it taken. The server assigns the lowest ports last.
const onePortTwice = ['first', 'second'].map((name) =>
  object('v1', 'Service', name, { spec: { type: 'NodePort', ports: [{ port: 80, nodePort: 30_007 }] } }),
);

test.concurrent.for([
  ['a pre hook', [hook(job('before', 'exit 1'), 'pre-upgrade')]],
  ['an apply stage', onePortTwice],
  // A short timeout in place of the deadline would also limit the rollback's wait for the Deployment to be deleted.
  ['readiness', [{ ...stuck, spec: { ...stuck.spec, progressDeadlineSeconds: 10 } }]],
  ['a post hook', [hook(job('after', 'exit 1'), 'post-upgrade')]],
] as const)('onFailure: rollback takes the release back when %s fails', async ([, broken], { release, expect }) => {
  await release.apply([settings('a', { value: 'good' })], { rollout });
  const status = await release.attempt([settings('a', { value: 'bad' }), ...broken], { rollout });
  expect(status).toMatchObject({ state: 'failed', result: { rolledBackTo: 1 } });
  expect((await release.live(settings('a'))).data).toEqual({ value: 'good' });
  expect(await release.states()).toEqual(['1 superseded', '2 failed', '3 deployed']);
});

test.concurrent('nothing goes back after an abort, or when nothing was written', async ({ release, expect }) => {
  await release.apply([stuck], { wait: false });
  expect((await release.attempt([stuck], { rollout, timeout: '3s' })).state).toBe('failed');
  const handle = await release.start([stuck, settings('a')], { rollout });
  await until(() => release.live(settings('a')));
  await handle.abort();
  await handle.finished();
  expect(await release.states()).toEqual(['1 deployed', '2 failed', '3 aborted']);
});
