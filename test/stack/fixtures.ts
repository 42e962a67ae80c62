import { connect, type Pawl } from '../../src/client/index.js';
import { documents } from '../release/fixtures.js';
import { type Fixtures, writeChart } from '../support/index.js';

export const chartOf = (scratch: string, ...content: (object | string)[]) =>
  writeChart(scratch, { 'templates/all.yaml': documents(content) });

export function clientOf(defer: Fixtures['defer'], options: Parameters<typeof connect>[0] = {}): Pawl {
  const client = connect(options);
  defer(() => client.close());
  return client;
}
