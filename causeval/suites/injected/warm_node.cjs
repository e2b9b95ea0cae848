// Keeps the process of vitest or promptfoo alive after a run, to do the next. warm/node_processes.py is the other end.
// The tool's own modules are evaluated anew for each run. Only the libraries that it depends on stay loaded.
"use strict";

const { AsyncLocalStorage } = require("node:async_hooks");
const childProcess = require("node:child_process");
const fs = require("node:fs");
const Module = require("node:module");
const { pathToFileURL } = require("node:url");

const TOOLS = {
  vitest: {
    versions: /^[3-5]\./,
    // Vite bundles the config with the project's files that it imports, and loads the bundle anew for each run.
    config: /\/(vite(st)?\.([^/]+\.)?config(\.[^/]+)?\.[cm]?[jt]s|[^/]*\.timestamp-[^/]*)$/,
    // These do nothing when they are imported, and remember no file's content.
    configLibraries: /\/node_modules\/(vite|vitest|@vitest|@vitejs|vite-tsconfig-paths|dotenv(?=.*\/(main|index)\.c?js$))\//,
    prepare() {
      // For each run, vitest 5 starts one more Node, to end the workers if it is killed. causeval does that itself.
      const { fork } = childProcess;
      const standIn = () => Object.assign(new childProcess.ChildProcess(), { disconnect() {} });
      childProcess.fork = (file, ...rest) => (/\/vitest\/dist\/workers\/watchdog\.js$/.test(file) ? standIn() : fork(file, ...rest));
      Module.syncBuiltinESMExports();
    },
  },
  promptfoo: {
    versions: /^0\.1(2[1-9]|[3-9]\d)\./,
    // It is loaded at every start, in case a file is TypeScript, and makes each later import several times slower.
    leftOut: "tsx",
    // Inline JavaScript gets the tool's own `require`.
    lendsRequire: true,
    restore(requireAsTool) {
      // promptfoo destroys the agent through which fetch connects.
      const { Agent, setGlobalDispatcher } = requireAsTool("undici");
      setGlobalDispatcher(new Agent());
    },
  },
};
const LIBRARY_GLOBALS = /^__(zod_|EXSOLVE_)/;
// promptfoo allows itself 100 ms to wind down, which is too little on a busy machine.
const SHORTEST_EXIT_DELAY = 2000;
const RUN_MARK = "?causeval-run=";

const channel = Number(process.env.CAUSEVAL_WARM);
let runNumber = 0;
let whyCold;

function readRun() {
  const chunks = [];
  while (!chunks.at(-1)?.includes("\n")) {
    const buffer = Buffer.alloc(65536);
    const size = fs.readSync(channel, buffer);
    if (!size) process.exit();
    chunks.push(buffer.subarray(0, size));
  }
  return JSON.parse(Buffer.concat(chunks));
}

const report = (message) => fs.writeSync(channel, `${JSON.stringify(message)}\n`);

function findTool(entry) {
  const folder = /^.*\/node_modules\/(?:vitest|promptfoo)\//.exec(entry)?.[0];
  const { name, version, type } = folder ? require(`${folder}package.json`) : {};
  const isKnown = type === "module" && TOOLS[name]?.versions.test(version);
  return isKnown ? { ...TOOLS[name], url: pathToFileURL(folder).href } : undefined;
}

// Node keeps a module by its address, so each run gets addresses of its own for the tool's modules.
function hookModules(tool) {
  const isTools = (url) => url.startsWith(tool.url) && !url.slice(tool.url.length).includes("node_modules/");
  const isOurs = (url) => url.startsWith(`${pathToFileURL(__dirname)}/`);
  const sources = new Map();
  const libraries = new Map();

  // The tool's modules ask for the same libraries in every run, and each search reads many folders.
  function find(specifier, context, next) {
    const parent = (context.parentURL ?? "").split(RUN_MARK)[0];
    const key = JSON.stringify([specifier, parent, [...context.conditions]]);
    if (libraries.has(key)) return libraries.get(key);
    const found = next(specifier, context);
    if (isTools(parent) && found.url.includes("/node_modules/")) libraries.set(key, { ...found, shortCircuit: true });
    return found;
  }

  // A module that the suite has chosen could keep what one variant left in it.
  function isSuites(specifier, url, parent, isImport) {
    if (!url.startsWith("file:") || isTools(url) || isOurs(url) || isOurs(parent) || tool.config?.test(url)) return false;
    if (tool.config?.test(parent)) return !tool.configLibraries.test(url);
    if (tool.lendsRequire && !isImport && isTools(parent)) return true;
    return !url.includes("/node_modules/") || specifier.startsWith("file:");
  }

  Module.registerHooks({
    resolve(specifier, context, next) {
      if (specifier === tool.leftOut) return { url: "data:text/javascript,", shortCircuit: true };
      const found = find(specifier, context, next);
      const isImport = [...context.conditions].includes("import");
      if (isSuites(specifier, found.url, context.parentURL ?? "", isImport)) {
        const name = found.url.split(found.url.includes("/node_modules/") ? "/node_modules/" : "/").at(-1);
        whyCold ??= `the tool loads ${decodeURI(name)} into its own process`;
      }
      const isFresh = isTools(found.url) && /\.m?js$/.test(found.url) && isImport;
      return isFresh ? { ...found, url: found.url + RUN_MARK + runNumber } : found;
    },
    load(markedUrl, context, next) {
      const [url, mark] = markedUrl.split(RUN_MARK);
      if (!mark) return next(markedUrl, context);
      if (!sources.has(url)) sources.set(url, fs.readFileSync(new URL(url), "utf8"));
      // Under its real address, a module's compiled code is reused.
      return { format: "module", source: sources.get(url), responseURL: url, shortCircuit: true };
    },
  });
}

// Returns a set to which each run adds how to undo what it has left in the process.
function trackLeftovers() {
  const undoings = new Set();
  // Both tools end with a timer that makes the process exit in case it hangs.
  globalThis.setTimeout = new Proxy(setTimeout, {
    apply(original, _, args) {
      const [callback, delay, ...rest] = args;
      if (!String(callback).includes("process.exit(")) return original(...args);
      const timer = original(callback, Math.max(delay, SHORTEST_EXIT_DELAY), ...rest);
      undoings.add(() => clearTimeout(timer));
      return timer;
    },
  });
  process.on("newListener", (event, listener) => undoings.add(() => process.off(event, listener)));
  // Until it is disabled, each storage slows down every promise. It is enabled again when it is used.
  const { run } = AsyncLocalStorage.prototype;
  AsyncLocalStorage.prototype.run = function (...args) {
    undoings.add(() => this.disable());
    return run.apply(this, args);
  };
  return undoings;
}

function serve(tool, entry, firstRun) {
  const [node, program] = process.argv;
  const folder = process.cwd();
  const globals = new Set(Object.keys(globalThis));
  // pnpm starts a tool through a script that sets variables.
  const fromLauncher = Object.entries(process.env).filter(([name, value]) => value !== firstRun.variables[name]);
  // Nothing is left to wait for, so this is where the process would end.
  process.on("beforeExit", () => setImmediate(endRun));
  const undoings = trackLeftovers();
  hookModules(tool);
  tool.prepare?.();

  function endRun() {
    // promptfoo's inline JavaScript and vitest's global setup run in this process.
    const isState = (name) => !globals.has(name) && typeof globalThis[name] !== "function" && !LIBRARY_GLOBALS.test(name);
    // Without the library that was left out, the suite's own code may not have done what it does cold.
    const exitCode = whyCold && tool.leftOut ? 1 : Number(process.exitCode ?? 0);
    for (const name of Object.keys(globalThis).filter(isState)) whyCold ??= `a run leaves the global variable ${name}`;
    for (const undo of undoings) undo();
    undoings.clear();
    report({ exitCode, whyCold });
    startRun(readRun());
  }

  function startRun(run) {
    runNumber++;
    tool.restore?.(Module.createRequire(entry));
    // The line above has used the tool's `require`, which is no reason to start cold.
    whyCold = undefined;
    process.chdir(folder);
    process.exitCode = undefined;
    process.argv = [node, program, ...run.arguments];
    for (const name of Object.keys(process.env)) delete process.env[name];
    Object.assign(process.env, run.variables, Object.fromEntries(fromLauncher));
    process.emit("causeval:run");
    setImmediate(() => import(pathToFileURL(entry).href));
  }
}

// The tool's workers and children start as they do cold.
if (channel) {
  delete process.env.CAUSEVAL_WARM;
  const firstRun = readRun();
  const entry = fs.realpathSync(process.argv[1]);
  const tool = findTool(entry);
  if (!tool) report({ whyCold: "this version of the tool is not known to start warm" });
  else if (!Module.registerHooks) report({ whyCold: "a warm start needs Node 22.15 or later" });
  else serve(tool, entry, firstRun);
}
