import { expect, test } from 'vitest';
import { allocatedPort, withStandInPorts } from '../../../src/release/plan/stand-in-ports.js';

const service = (spec: object) => ({ apiVersion: 'v1', kind: 'Service', metadata: { name: 'app' }, spec });
/** Each pair is a port and its node port. */
const on = (...pairs: number[][]) => ({ ports: pairs.map(([port, nodePort]) => ({ port, nodePort })) });
const old = service({ ...on([80, 110]), healthCheckNodePort: 120 });

test.each([
  ['a held port, beside a new one', on([80, 110], [81, 130]), on([80, 111], [81, 130])],
  ['a held port, past one that it names', on([80, 110], [81, 111]), on([80, 112], [81, 111])],
  ['both protocols of one port', on([80, 110], [80, 110]), on([80, 111], [80, 111])],
  ['only the first of two ports with one node port', on([80, 110], [81, 110]), on([80, 111], [81, 110])],
  [
    'a port and a health check that change places',
    { ...on([80, 120]), healthCheckNodePort: 110 },
    { ...on([80, 121]), healthCheckNodePort: 111 },
  ],
  [
    'a port, and not a health check that repeats it',
    { ...on([80, 110]), healthCheckNodePort: 110 },
    { ...on([80, 111]), healthCheckNodePort: 110 },
  ],
  ['nothing, if it names no node port', { ports: [{ port: 80 }, null] }, { ports: [{ port: 80 }, null] }],
])('a Service gets a stand-in for %s', (_, spec, sent) => {
  const given = service(structuredClone(spec));
  expect(withStandInPorts(given, old, 1, []).object.spec).toEqual(sent);
  expect(given.spec).toEqual(spec);
  expect(withStandInPorts(given, undefined, 1, [])).toEqual({ object: given, standIns: [] });
});

test('stand-ins differ from each other, and from the ports that are taken', () => {
  const both = service(on([80, 110], [81, 111]));
  expect(withStandInPorts(both, both, 1, [113]).standIns).toEqual([112, 114]);
  expect(withStandInPorts(both, both, -1, [109]).standIns).toEqual([108, 107]);
});

test.each([
  ['spec.ports[0].nodePort: Invalid value: provided port is already allocated', 110],
  ['failed to allocate requested HealthCheck NodePort 120: provided port is already allocated', 120],
  ['spec.clusterIPs: provided IP is already allocated', undefined],
])('the port of "%s" is %s', (message, port) => expect(allocatedPort(old, message)).toBe(port));
