import { rmSync } from 'node:fs';
import { afterAll, vi } from 'vitest';
import { adoptEnv, isolatedEnv } from './environment.js';
import { useKubectlProxy } from './kubectl-proxy.js';
import { killLeftovers } from './process.js';
import { makeScratch } from './scratch.js';
import { services } from './services.js';

const dir = services?.dir ?? makeScratch();
adoptEnv(isolatedEnv(dir, services));
useKubectlProxy(services);
if (!services) afterAll(() => rmSync(dir, { recursive: true, force: true }));
// The next file runs in the same process.
afterAll(() => void vi.unstubAllEnvs().useRealTimers());
afterAll(killLeftovers);
