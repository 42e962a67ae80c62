// What it takes to bundle Temporal's SDK. Loaded from node_modules, a worker reads 700 files and builds every protobuf
// definition three times. A `replace` fails the build if the SDK no longer has its text.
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
    // Node starts a thread for each call that has a timeout, and src/worker/workflow-sandbox.ts wants none anyway.
    'worker/lib/workflow/reusable-vm.js': (text) => replace(text, 'timeout: isolateExecutionTimeoutMs,', ''),
    'worker/lib/workflow/vm-shared.js': lazyStackTraces,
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

/**
 * For the call stack in Temporal's UI, the SDK formats a stack trace for every promise that a workflow makes, which is a
 * third of a workflow's CPU time. This formats one only when it is asked for. A `Promise.all` then shows each of its parts.
 */
function lazyStackTraces(text) {
  const eager = /\/\/ Reset currentStackTrace just in case.*?(?=\/\/ This is weird but)/s.exec(text)?.[0];
  const lazy = `
    const stackTrace = new LazyStackTrace(this, new (errorOf(promise.constructor))());
  `;
  const helpers = `
    const errorConstructors = new WeakMap();
    function errorOf(type) {
      if (!errorConstructors.has(type)) errorConstructors.set(type, type.constructor('return globalThis.Error')());
      return errorConstructors.get(type);
    }
    class LazyStackTrace {
      constructor(handlers, error) { this.handlers = handlers; this.error = error; }
      read() {
        if (this.frames) return this;
        this.text = common_1.cutoffStackTrace(this.error.stack.replace(/^Error\\n.*\\n(.*initAll.*\\n)?/, ''));
        cutoffStructuredStackTrace((this.frames = this.handlers.currentStackTrace ?? []));
        return this;
      }
      get formatted() { return this.read().text; }
      get structured() { return this.read().frames; }
    }`;
  return replace(text, eager ?? 'its promise hook', lazy) + helpers;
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
  return text.replaceAll(old, () => fresh);
}
