import { output, services } from './index.js';

/** Resets a workflow on the tests' Temporal server, as a person would. */
export function reset(workflowId: string, type: 'FirstWorkflowTask' | 'LastWorkflowTask'): Promise<string> {
  const flags = ['--address', services.temporalAddress, '--workflow-id', workflowId, '--type', type];
  return output('temporal', ['workflow', 'reset', ...flags, '--reason', 'a test']);
}
