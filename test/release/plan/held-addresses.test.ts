import { expect, test } from 'vitest';
import { withoutHeldAddresses } from '../../../src/release/plan/held-addresses.js';

const service = (spec: object) => ({ apiVersion: 'v1', kind: 'Service', metadata: { name: 'app' }, spec });
const old = service({ clusterIPs: ['10.0.0.1'], healthCheckNodePort: 30_001, ports: [{ nodePort: 30_002 }] });
const local = { type: 'LoadBalancer', externalTrafficPolicy: 'Local' };
const on = (...ports: object[]) => ({ type: 'NodePort', ports });

test.each([
  ['its IP address', { clusterIP: '10.0.0.1', clusterIPs: ['10.0.0.1'] }, {}],
  ['its health check', { ...local, healthCheckNodePort: 30_001 }, local],
  ['its node port, beside a new one', on({ nodePort: 30_002 }, { nodePort: 30_003 }), on({}, { nodePort: 30_003 })],
  [
    'a node port for two protocols',
    on({ nodePort: 30_002 }, { nodePort: 30_002, protocol: 'UDP' }),
    on({}, { protocol: 'UDP' }),
  ],
  [
    'only one use of a repeated node port',
    on({ nodePort: 30_002 }, { nodePort: 30_002 }),
    on({}, { nodePort: 30_002 }),
  ],
])('a Service gives up %s', (_, spec, left) => {
  const given = service(structuredClone(spec));
  expect(withoutHeldAddresses(given, old).spec).toEqual(left);
  expect(given.spec).toEqual(spec);
  expect(withoutHeldAddresses(given, undefined).spec).toEqual(spec);
});

test.each([
  ['another IP address', { clusterIP: '10.0.0.2' }],
  ['no IP address', { clusterIP: 'None' }],
  ['another health check', { ...local, healthCheckNodePort: 30_003 }],
  ['a node port that its type forbids', { type: 'ClusterIP', ports: [{ nodePort: 30_002 }] }],
  ['a health check that its policy forbids', { type: 'LoadBalancer', healthCheckNodePort: 30_001 }],
])('a Service still asks for %s', (_, spec) => expect(withoutHeldAddresses(service(spec), old).spec).toEqual(spec));
