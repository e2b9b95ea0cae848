// Notes which of the project's files a process loads, reads or lists, and which programs it starts.
"use strict";

const { AsyncLocalStorage } = require("node:async_hooks");
const childProcess = require("node:child_process");
const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const { fileURLToPath } = require("node:url");
const { caller } = require("./running_test.cjs");

const { CAUSEVAL_PROJECT: project, CAUSEVAL_COPY: copy } = process.env;
const { appendFileSync, existsSync } = fs;
const DEPENDENCIES = /[\\/](?:node_modules|\.git)(?:[\\/]|$)/;
const CODE = /\.[cm]?[jt]sx?$/;
const MOST_FRAMES = 40;

let log;
const noted = new Set();
const framesOfFetch = new AsyncLocalStorage();

const absolute = (name) => (String(name).startsWith("file:") ? fileURLToPath(name) : path.resolve(String(name)));

// The user's own path, for a file in the copy or in the project itself.
function inProject(file) {
  const top = [copy, project].find((folder) => folder && (file + path.sep).startsWith(folder + path.sep));
  return top && !DEPENDENCIES.test(file.slice(top.length)) ? project + file.slice(top.length) : null;
}

function note(kind, name, outsideCopy = false) {
  const line = `\n${JSON.stringify({ use: kind, name, outsideCopy, ...caller() })}`;
  if (noted.has(line)) return;
  noted.add(line);
  appendFileSync(log, line);
}

function notePath(name, isFolder) {
  if (typeof name !== "string" && !name?.href) return;
  const file = absolute(name);
  const ownPath = inProject(file);
  // A test tool lists folders to find its tests, which says nothing about the project's code.
  if (!ownPath || !existsSync(file) || (isFolder && !stackFrames().length)) return;
  note(isFolder ? "folder" : CODE.test(file) ? "code" : "file", ownPath, ownPath === file);
}

function before(owner, names, notice) {
  for (const name of names.filter((key) => typeof owner[key] === "function")) {
    owner[name] = new Proxy(owner[name], {
      apply(original, receiver, args) {
        try {
          notice(...args);
        } catch {
          // An error here must not become the error of the suite's own call.
        }
        return Reflect.apply(original, receiver, args);
      },
    });
  }
}

// The project's own frames on the stack, the outermost first.
function stackFrames() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  try {
    Object.assign(Error, { prepareStackTrace: (_, sites) => sites, stackTraceLimit: 100 });
    return new Error().stack
      .map((site) => [site, site.getFileName() ?? ""])
      .filter(([, name]) => name.startsWith("file:") || path.isAbsolute(name))
      .map(([site, name]) => [inProject(absolute(name)), site.getFunctionName() ?? "", site.getLineNumber(), site.getColumnNumber()])
      .filter(([file]) => file)
      .reverse()
      .slice(0, MOST_FRAMES);
  } catch {
    // The suite has frozen Error, or a frame has a name that is no path.
    return [];
  } finally {
    Reflect.set(Error, "prepareStackTrace", prepareStackTrace);
    Reflect.set(Error, "stackTraceLimit", stackTraceLimit);
  }
}

// fetch sends its request some ticks after it is called, when its caller is no longer on the stack.
exports.keepingFrames = (startFetch) => framesOfFetch.run(stackFrames(), startFetch);
exports.frames = () => framesOfFetch.getStore() ?? stackFrames();

function beginRun() {
  ({ log } = JSON.parse(process.env.CAUSEVAL_RELAY));
  noted.clear();
  try {
    note("hook", "node");
  } catch {
    // This process has outlived the run.
  }
}

exports.install = function () {
  if (!copy) return;
  beginRun();
  process.on("causeval:run", beginRun);
  const read = (name) => notePath(name, false);
  const opened = (name, flags) => (/^[wa]/.test(typeof flags === "string" ? flags : "") ? null : read(name));
  for (const owner of [fs, fs.promises]) {
    before(owner, ["readFile", "readFileSync", "createReadStream"], read);
    before(owner, ["open", "openSync"], opened);
    before(owner, ["readdir", "readdirSync", "opendir", "opendirSync"], (name) => notePath(name, true));
  }
  const started = (program) => note("process", path.basename(program));
  before(childProcess.ChildProcess.prototype, ["spawn"], (options) => started(options.file));
  before(childProcess, ["spawnSync", "execFileSync"], started);
  before(childProcess, ["execSync"], () => started("sh"));
  Module.syncBuiltinESMExports();
};
