import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { launchCluster } from './cluster.js';
import { adoptEnv, isolatedEnv, type Services } from './environment.js';
import { kubectl } from './kubectl.js';
import { projectRoot } from './paths.js';
import { output } from './process.js';
import { makeScratch, uniqueName, writeFile } from './scratch.js';
import { launchTemporal } from './temporal.js';
import { launchWorker } from './worker.js';

export interface Stage {
  services: Services;
  cleanUp(): Promise<void>;
}

/**
 * Builds pawl, finds or starts a cluster and a Temporal server, starts a worker, and points this process's
 * environment at them. See docs/testing.md.
 */
export async function setStage({ build = true, worker: withWorker = true, inMemory = false } = {}): Promise<Stage> {
  const dir = makeScratch();
  const cleanUps: (() => unknown)[] = [() => rmSync(dir, { recursive: true, force: true })];
  const cleanUp = async () => {
    for (const step of cleanUps.splice(0).reverse()) await step();
  };

  const findCluster = async () => {
    if (process.env.PAWL_TEST_KUBECONFIG) return process.env.PAWL_TEST_KUBECONFIG;
    const cluster = await launchCluster(dir);
    cleanUps.push(cluster.down);
    return cluster.kubeconfig;
  };
  const findTemporal = async () => {
    if (process.env.PAWL_TEST_TEMPORAL) return process.env.PAWL_TEST_TEMPORAL;
    const server = await launchTemporal(dir, { inMemory });
    cleanUps.push(server.kill);
    return server.address;
  };

  try {
    adoptEnv(isolatedEnv(dir));
    // The CLI keeps its code cache there, and starts much more quickly for it.
    mkdirSync(process.env.PAWL_HOME!, { mode: 0o700 });
    const starting = [
      findCluster(),
      findTemporal(),
      build && output('npm', ['run', '--silent', 'build:fast'], { cwd: projectRoot }),
    ] as const;
    // Whatever fails, all that did start must be known to the clean-up.
    await Promise.allSettled(starting);
    const [kubeconfig, temporalAddress] = await Promise.all(starting);

    const context = (await kubectl(['config', 'current-context'], { kubeconfig })).trim();
    const inSandbox = /^lab-\d+$/.test(context) && existsSync(join(dirname(kubeconfig), 'pids'));
    const services: Services = {
      kubeconfig,
      context,
      temporalAddress,
      taskQueue: uniqueName('test'),
      workerLog: join(dir, 'worker.log'),
      dir,
      sandbox: inSandbox ? { dir: dirname(kubeconfig), port: Number(context.slice('lab-'.length)) } : undefined,
    };
    adoptEnv(isolatedEnv(dir, services));

    if (withWorker) {
      const worker = await launchWorker({ taskQueue: services.taskQueue });
      // A worker writes its code cache only when it ends well, and the tests kill theirs.
      await worker.kill('SIGTERM');
      await worker.restart();
      const saveLog = () => writeFileSync(services.workerLog, worker.log());
      saveLog();
      const saving = setInterval(saveLog, 1000);
      cleanUps.push(async () => {
        clearInterval(saving);
        await worker.kill();
        writeFile(projectRoot, '.cache/worker.log', worker.log());
      });
    }
    return { services, cleanUp };
  } catch (error) {
    await cleanUp();
    throw error;
  }
}
