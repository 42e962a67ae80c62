#!/usr/bin/env node
// The `pawl` program. It loads the chunks that scripts/build.js made, through V8's code cache.
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { cachedDataVersionTag, setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';
import { heavyWorkChannel } from '../runtime/heavy-work.js';
import { homePath, isPrivate } from '../tools/home.js';

declare const MAIN_CHUNK: string;
type Chunk = (module: { exports: unknown }, require: (name: string) => unknown, fileUrl: string) => void;

// Most commands end before V8's optimising compiler pays off, so it is kept for code that is really hot, such as the
// parser of a large chart. Only Node 20 has this flag.
const hasInterruptBudget = process.versions.v8.startsWith('11.');
if (hasInterruptBudget) setFlagsFromString('--interrupt-budget=1500000');

heavyWorkChannel.subscribe(() => {
  // A large release runs the same code for each object, so it gets V8's default back.
  if (hasInterruptBudget) setFlagsFromString('--interrupt-budget=67584');
  // It also makes much garbage, and V8 would let the heap grow to four times its live size before it collects.
  setFlagsFromString('--heap-growing-percent=30');
});

/** V8 rejects a cache from another version, or from a process with other flags. */
const cacheTag = `${process.version}-${cachedDataVersionTag()}`;
const minCachedChunkBytes = 30_000;
const maxCacheAgeMs = 30 * 86_400_000;
const cache = homePath('cache');
const modules = new Map<string, { exports: unknown }>();
const uncached = new Map<string, Script>();

function load(name: string): unknown {
  // eslint-disable-next-line @typescript-eslint/no-require-imports
  if (!name.startsWith('./')) return require(name);
  const known = modules.get(name);
  if (known) return known.exports;

  const filename = join(__dirname, name);
  const source = readFileSync(filename, 'utf8');
  // A chunk's name holds the hash of its content, so a cache is never stale.
  const cacheFile = source.length > minCachedChunkBytes ? join(cache, `${name}.${cacheTag}`) : undefined;
  // A code cache is executable, so never read one that another user could have written.
  const cachedData =
    cacheFile && ignoreErrors(() => (isPrivate(statSync(cache)) ? readFileSync(cacheFile) : undefined));
  const script = new Script(`(function (module, require, __fileUrl) {${source}\n})`, {
    filename,
    cachedData: cachedData || undefined,
  });
  if (cacheFile && (!cachedData || script.cachedDataRejected)) uncached.set(cacheFile, script);

  const module = { exports: {} };
  modules.set(name, module);
  (script.runInThisContext() as Chunk)(module, load, pathToFileURL(filename).href);
  return module.exports;
}

/** Runs after a command has succeeded, when V8 has compiled the functions that it used. */
function saveCache(): void {
  // The stat throws if PAWL_HOME is missing, so the cache alone never creates that folder.
  if (uncached.size === 0 || !isPrivate(statSync(homePath()))) return;
  // The flags have changed since the start, so the next start would reject this cache.
  if (!cacheTag.endsWith(`-${cachedDataVersionTag()}`)) return;
  mkdirSync(cache, { recursive: true, mode: 0o700 });
  for (const [file, script] of uncached) {
    writeFileSync(`${file}.${process.pid}`, script.createCachedData(), { mode: 0o600 });
    renameSync(`${file}.${process.pid}`, file);
  }
  for (const file of readdirSync(cache).map((name) => join(cache, name))) {
    if (Date.now() - statSync(file).mtimeMs > maxCacheAgeMs) rmSync(file);
  }
}

/** The cache only saves time, so a missing or read-only one is no error. */
function ignoreErrors<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

process.on('exit', (code) => code === 0 && ignoreErrors(saveCache));
load(`./${MAIN_CHUNK}`);
