import { defineConfig } from 'vitest/config';
import { saveCpu } from './test/support/save-cpu.js';
import Sequencer from './test/support/sequencer.js';

saveCpu();

// Files share a process, because loading Temporal's client anew for each would take minutes in all.
const shared = { setupFiles: ['test/support/setup-file.ts'], isolate: false };

export default defineConfig({
  cacheDir: '.cache/vite',
  test: {
    // Cluster tests mostly wait, so more files run at once than there are cores.
    maxWorkers: Number(process.env.PAWL_TEST_FILES ?? 3),
    reporters: ['default', './test/support/failure-reporter.ts', './test/support/skip-reporter.ts'],
    sequence: { sequencer: Sequencer },
    teardownTimeout: 60_000,
    projects: [
      {
        test: {
          name: 'unit',
          include: ['test/**/*.test.ts'],
          exclude: ['**/*.cluster.test.ts', '**/*.workflow.test.ts'],
          ...shared,
          testTimeout: 60_000,
          hookTimeout: 60_000,
          sequence: { groupOrder: 0 },
        },
      },
      {
        test: {
          name: 'workflows',
          include: ['test/**/*.workflow.test.ts'],
          // Vitest runs the projects' set-ups one after another and before any test, so their builds cannot overlap.
          globalSetup: ['test/workflows/global-setup.ts'],
          ...shared,
          testTimeout: 180_000,
          hookTimeout: 120_000,
          sequence: { groupOrder: 0 },
        },
      },
      {
        test: {
          name: 'cluster',
          include: ['test/**/*.cluster.test.ts'],
          globalSetup: ['test/support/global-setup.ts'],
          ...shared,
          maxConcurrency: Number(process.env.PAWL_TEST_CONCURRENCY ?? 2),
          testTimeout: 600_000,
          hookTimeout: 120_000,
          sequence: { groupOrder: 1 },
        },
      },
    ],
  },
});
