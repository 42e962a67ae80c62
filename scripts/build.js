// Builds dist/. With --fast it leaves out the typed library, which only the package's export needs.
// With --if-changed it keeps a full build that is up to date: npm runs `prepare` twice to install from a git URL.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, join, resolve } from 'node:path';
import { build, transform } from 'esbuild';
import { temporalPlugin, workflowThread } from './bundle-temporal.js';

const require = createRequire(import.meta.url);
const fast = process.argv.includes('--fast');
const hash = (...parts) => createHash('sha256').update(parts.join('\0')).digest('hex').slice(0, 16);
const read = (path) => readFileSync(path, 'utf8');
const buildScript = read(import.meta.filename) + read(join(import.meta.dirname, 'bundle-temporal.js'));
const shared = { bundle: true, write: false, target: 'node20', logLevel: 'warning' };
/** A thread starts from a file of its own, which must be beside the code that starts it. */
const expressionThread = 'rollout/gates/expression-thread.js';
/** The built-in presets that are files, which are also read from beside the code. */
const presetFiles = 'rollout/presets/files';
const objectHelpers = join(dirname(require.resolve('@temporalio/common')), 'internal-workflow/objects-helpers.js');
const stampFile = '.cache/full-build';

process.chdir(join(import.meta.dirname, '..'));
if (process.argv.includes('--if-changed') && existsSync(stampFile) && read(stampFile) === fingerprint()) process.exit();
if (!fast) rmSync('dist', { recursive: true, force: true });
const made = await Promise.all([bundleCli(), bundleWorkflows()]);
write('dist/build.json', JSON.stringify({ version: JSON.parse(read('package.json')).version, id: hash(...made) }));
if (!fast) {
  write(`dist/${expressionThread}`, read(`src/${expressionThread}`));
  copyPresets(`dist/${presetFiles}`);
  execFileSync(process.execPath, [require.resolve('typescript/bin/tsc'), '-p', 'tsconfig.build.json'], {
    stdio: 'inherit',
  });
  write(stampFile, fingerprint());
}

/** Of all that a full build reads and writes. npm's record of node_modules stands for the packages. */
function fingerprint() {
  const files = ['src', 'dist']
    .filter(existsSync)
    .flatMap((dir) => readdirSync(dir, { recursive: true }).map((name) => join(dir, name)))
    .concat('package.json', 'tsconfig.json', 'tsconfig.build.json', 'node_modules/.package-lock.json')
    .filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile());
  return hash(buildScript, ...files.sort().flatMap((path) => [path, read(path)]));
}

/**
 * The CLI, in chunks that load only when a command needs them. esbuild splits only ES modules, and V8's code cache
 * takes only scripts, so each chunk is then rewritten as CommonJS for src/cli/launch.ts to load.
 */
async function bundleCli() {
  const { outputFiles } = await build({
    ...shared,
    entryPoints: ['src/cli/main.ts'],
    outdir: 'dist/bin',
    entryNames: '[name]-[hash]',
    platform: 'node',
    format: 'esm',
    splitting: true,
    external: ['pino', 'bufferutil', 'utf-8-validate'],
    plugins: [temporalPlugin('__fileUrl')],
    // envconfig pins an older copy of @temporalio/common, and with it a second copy of every protobuf definition.
    alias: {
      '@temporalio/common/lib/internal-workflow': objectHelpers,
      '@temporalio/common/lib/internal-workflow/objects-helpers': objectHelpers,
      '@temporalio/common/lib/encoding': '@temporalio/common/lib/encoding',
    },
    define: { 'import.meta.url': '__fileUrl' },
  });
  const names = outputFiles.map(({ path }) => basename(path));
  const options = { format: 'cjs', platform: 'node', minifyWhitespace: true, supported: { 'dynamic-import': false } };
  await Promise.all(
    outputFiles
      .filter(({ path }) => !existsSync(path))
      .map(async ({ path, text }) => write(path, (await transform(text, options)).code)),
  );
  const launcher = await build({
    ...shared,
    entryPoints: ['src/cli/launch.ts'],
    platform: 'node',
    format: 'cjs',
    define: { MAIN_CHUNK: JSON.stringify(names.find((name) => name.startsWith('main-'))) },
  });
  const thread = await build({ ...shared, entryPoints: [`src/${expressionThread}`], platform: 'node', format: 'cjs' });
  write(`dist/bin/${basename(expressionThread)}`, thread.outputFiles[0].text);
  const sandbox = await build({
    ...shared,
    entryPoints: [workflowThread.entryPoint],
    platform: 'node',
    format: 'cjs',
    minifyWhitespace: true,
    plugins: [temporalPlugin('__filename')],
  });
  write(`dist/bin/${workflowThread.name}`, sandbox.outputFiles[0].text);
  write(`dist/bin/${basename(workflowThread.wasm)}`, readFileSync(workflowThread.wasm));
  write('dist/bin/package.json', '{ "type": "commonjs" }\n');
  write('dist/bin/pawl.js', launcher.outputFiles[0].text);
  chmodSync('dist/bin/pawl.js', 0o755);
  const others = ['pawl.js', 'package.json', expressionThread, presetFiles, workflowThread.name, workflowThread.wasm];
  for (const name of readdirSync('dist/bin')) {
    if (![...names, ...others.map((path) => basename(path))].includes(name))
      rmSync(join('dist/bin', name), { force: true });
  }
  return hash(...names.sort(), thread.outputFiles[0].text, ...copyPresets(`dist/bin/${basename(presetFiles)}`));
}

/** Returns their texts. */
function copyPresets(folder) {
  return readdirSync(`src/${presetFiles}`).map((name) => {
    const text = read(`src/${presetFiles}/${name}`);
    write(join(folder, name), text);
    return text;
  });
}

/**
 * The workflows, as Temporal's sandbox runs them: one bundle for workers with an encryption key, and one for those
 * without. Temporal's bundler is slow, so it runs only when the workflows have changed.
 */
async function bundleWorkflows() {
  const { outputFiles } = await build({
    ...shared,
    entryPoints: ['src/workflows/index.ts'],
    format: 'esm',
    external: ['@temporalio/*'],
  });
  const source = outputFiles[0].text;
  const [converter, interceptor] = await Promise.all(['failure-converter', 'update-order'].map(compileAlone));
  const failureConverterPath = converter.path;
  const id = hash(
    source,
    converter.code,
    interceptor.code,
    buildScript,
    require('@temporalio/worker/package.json').version,
  );
  const workflowsPath = resolve(`.cache/workflows-${id}.mjs`);
  const bundles = {
    'dist/workflow-bundle.js': { workflowsPath, interceptorPath: interceptor.path },
    'dist/workflow-bundle-encrypting.js': { workflowsPath, interceptorPath: interceptor.path, failureConverterPath },
  };
  if (Object.keys(bundles).every((target) => existsSync(target) && read(target).includes(id))) return id;

  write(workflowsPath, source);
  for (const [target, paths] of Object.entries(bundles)) write(target, await bundleForSandbox(paths));
  rmSync(workflowsPath, { force: true });
  return id;
}

/** A module of src/workflows that Temporal loads by its path. */
async function compileAlone(name) {
  const { code } = await transform(read(`src/workflows/${name}.ts`), { loader: 'ts', format: 'cjs' });
  const path = resolve(`dist/${name}.cjs`);
  write(path, code);
  return { path, code };
}

async function bundleForSandbox({ workflowsPath, interceptorPath, failureConverterPath }) {
  const { bundleWorkflowCode, DefaultLogger } = await import('@temporalio/worker');
  const { code } = await bundleWorkflowCode({
    workflowsPath,
    failureConverterPath,
    workflowInterceptorModules: [interceptorPath],
    // Loaded once for all workflows, which is why no module under src/workflows or src/spec may hold state.
    preloadModules: [workflowsPath],
    logger: new DefaultLogger('ERROR'),
    webpackConfigHook: (config) => ({
      ...config,
      devtool: 'inline-nosources-cheap-source-map',
      module: {
        ...config.module,
        rules: [{ test: /\.mjs$/, resolve: { fullySpecified: false }, type: 'javascript/auto' }],
      },
      output: { ...config.output, devtoolModuleFilenameTemplate: '[resource-path]' },
    }),
  });
  return code;
}

/** Writes atomically, because a running pawl may be loading from dist/. */
function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  const temporary = `.cache/${basename(path)}.${process.pid}`;
  mkdirSync('.cache', { recursive: true });
  writeFileSync(temporary, text);
  renameSync(temporary, path);
}
