import { output, services } from './index.js';

/** Resets a workflow on the tests' Temporal server, as a person would. A number is the ID of an event. */
export function reset(workflowId: string, to: 'FirstWorkflowTask' | 'LastWorkflowTask' | number): Promise<string> {
  const point = [typeof to === 'number' ? '--event-id' : '--type', String(to)];
  const flags = ['--address', services.temporalAddress, '--workflow-id', workflowId, ...point];
  return output('temporal', ['workflow', 'reset', ...flags, '--reason', 'a test']);
}
