// What it takes to bundle Temporal's SDK. Loaded from node_modules, a worker reads 700 files and builds every protobuf
// definition three times. Each edit fails the build if the SDK no longer has the text that it replaces.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const require = createRequire(import.meta.url);
const fromWorker = createRequire(require.resolve('@temporalio/worker'));

/** Both are beside the chunks. `source-map` reads the second from its own folder. */
export const workflowThread = {
  name: 'workflow-thread.js',
  entryPoint: join(dirname(require.resolve('@temporalio/worker')), 'workflow/workflow-worker-thread.js'),
  wasm: join(dirname(fromWorker.resolve('source-map')), 'lib/mappings.wasm'),
};

/** `fileUrl` is an expression for the URL of the bundle's own file. */
export function temporalPlugin(fileUrl) {
  const edits = {
    // The native module stays in its package, wherever the package manager has put that.
    'core-bridge/common.js': () => `
      const { createRequire } = require('node:module');
      const bridge = createRequire(createRequire(${fileUrl}).resolve('@temporalio/worker')).resolve('@temporalio/core-bridge');
      module.exports = createRequire(bridge)('./common.js');`,
    'worker/lib/workflow/threaded-vm.js': (text) =>
      replace(text, "require.resolve('./workflow-worker-thread')", `new URL('${workflowThread.name}', ${fileUrl})`),
    // pawl's workflows are bundled when it is built, so a worker needs neither webpack nor a module for it.
    'worker/lib/workflow/bundler.js': () => '',
    'worker/lib/worker.js': (text) => replace(text, "[require.resolve('./workflow-log-interceptor')]", '[]'),
    'worker/lib/debug-replayer/index.js': () => '',
    'proto/protos/json-module.js': smallerDefinitions,
  };
  return {
    name: 'temporal',
    setup(build) {
      for (const [file, edit] of Object.entries(edits)) {
        const filter = new RegExp(`/@temporalio/${file.replaceAll('.', '\\.')}$`);
        build.onLoad({ filter }, ({ path }) => ({ contents: edit(readFileSync(path, 'utf8'), path) }));
      }
    },
  };
}

/** Leaves out Temporal Cloud's management API and the routes of the HTTP API. V8 reads JSON faster than a literal. */
function smallerDefinitions(text) {
  const literal = text.slice(text.indexOf('.addJSON(') + '.addJSON('.length, text.lastIndexOf('});') + 1);
  const definitions = JSON.parse(literal, (_, value) =>
    value?.requestType ? { ...value, options: undefined, parsedOptions: undefined } : value,
  );
  delete definitions.temporal.nested.api.nested.cloud;
  return replace(text, literal, `JSON.parse(${JSON.stringify(JSON.stringify(definitions))})`);
}

function replace(text, old, fresh) {
  if (!text.includes(old)) throw new Error(`Temporal's SDK no longer has ${old}; update ${import.meta.filename}`);
  return text.replace(old, () => fresh);
}
