import type { TestProject } from 'vitest/node';
import { launchKubectlProxy } from './kubectl-proxy.js';
import { setStage } from './stage.js';

export default async function setUp(project: TestProject): Promise<() => Promise<void>> {
  const worker = process.env.PAWL_TEST_WORKER !== 'off';
  const { services, cleanUp } = await setStage({ build: worker, worker, inMemory: true });
  const proxy = await launchKubectlProxy(services).catch(async (error: unknown) => {
    await cleanUp();
    throw error;
  });
  project.provide('services', services);
  return () => proxy.kill().then(cleanUp);
}
