// Shows the fence what a Node process is about to do. A refusal arrives in the way that the function's own errors do.
"use strict";

const childProcess = require("node:child_process");
const { subscribe } = require("node:diagnostics_channel");
const fs = require("node:fs");
const http = require("node:http");
const net = require("node:net");
const { fileURLToPath } = require("node:url");
const fence = require("./fence.cjs");

const { O_WRONLY, O_RDWR, O_CREAT, O_TRUNC, O_APPEND } = fs.constants;
const WRITING_FLAGS = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC | O_APPEND;
// The requests on their connections are checked one by one.
const HTTP_CLIENTS = /node:(_http_|https?:)|undici|proxy-agent/;

// `replacement` gets the original and the arguments. Properties stay, since util.promisify reads them.
function replace(owner, name, replacement) {
  const original = owner[name];
  if (typeof original !== "function") return;
  owner[name] = function (...args) {
    return replacement.call(this, original, args);
  };
  const { prototype, ...properties } = Object.getOwnPropertyDescriptors(original);
  Object.defineProperties(owner[name], properties);
}

// A descriptor or a handle was checked when it was opened. It makes this throw, and is passed over.
const pathOf = (file) => (typeof file === "string" || Buffer.isBuffer(file) ? String(file) : fileURLToPath(file));
const changesFile = (file) => typeof file === "number" || fence.checkWrite(pathOf(file));
const changesEntry = (file) => fence.checkWrite(pathOf(file), false);

const FILE_CHECKS = {
  open: (file, flags) => (typeof flags === "number" ? flags & WRITING_FLAGS : /^[rswax]*[wa+][xs+]*$/.test(flags)) && changesFile(file),
  writeFile: changesFile,
  appendFile: changesFile,
  truncate: changesFile,
  chmod: changesFile,
  chown: changesFile,
  copyFile: (_, target) => changesFile(target),
  cp: (_, target) => changesFile(target),
  unlink: changesEntry,
  rm: changesEntry,
  rmdir: changesEntry,
  rename: (...files) => files.slice(0, 2).forEach(changesEntry),
  link: (_, target) => changesEntry(target),
  symlink: (_, target) => changesEntry(target),
  mkdir: (folder) => fence.checkNewFolder(pathOf(folder)),
  mkdtemp: (prefix) => fence.checkNewFolder(`${pathOf(prefix)}XXXXXX`),
};

function hookFiles() {
  for (const [name, check] of Object.entries(FILE_CHECKS)) {
    const refusing = (refuse) =>
      function (original, args) {
        const refusal = fence.refusalOf(() => check(...args));
        return refusal ? refuse(refusal, args) : original.apply(this, args);
      };
    replace(fs, name, refusing((refusal, args) => process.nextTick(args.at(-1), refusal)));
    replace(fs.promises, name, refusing((refusal) => Promise.reject(refusal)));
    replace(fs, `${name}Sync`, refusing(raise));
  }
}

function raise(error) {
  throw error;
}

function isCalledByHttpClient() {
  const { stackTraceLimit, prepareStackTrace } = Error;
  Object.assign(Error, { stackTraceLimit: 12, prepareStackTrace: (_, frames) => frames.map((frame) => frame.getFileName()) });
  const files = new Error().stack;
  Object.assign(Error, { stackTraceLimit, prepareStackTrace });
  return files.some((file) => HTTP_CLIENTS.test(`${file}:`));
}

function checkConnect(args) {
  const [first, second] = Array.isArray(args[0]) ? args[0] : args;
  const isPath = typeof first === "string" && Number.isNaN(Number(first));
  const options = typeof first === "object" ? first : isPath ? { path: first } : { port: first, host: second };
  if (isCalledByHttpClient()) return;
  if (options.path) fence.checkUnixSocket(options.path);
  else fence.checkConnection(typeof options.host === "string" ? options.host : "localhost", Number(options.port));
}

function hookSockets() {
  replace(net.Socket.prototype, "connect", function (original, args) {
    const refusal = fence.refusalOf(() => checkConnect(args));
    if (!refusal) return original.apply(this, args);
    this.connecting = true;
    process.nextTick(() => this.destroy(refusal));
    return this;
  });
  replace(net.Server.prototype, "listen", function (original, args) {
    const isAskedFor = Number(args[0]?.port ?? args[0]) > 0;
    this.prependOnceListener("listening", () => fence.refusalOf(() => fence.noteServer(isAskedFor, this.address())));
    return original.apply(this, args);
  });
}

function checkHttp(method, address, isUpgrade) {
  const url = new URL(address);
  if (isUpgrade) fence.checkConnection(url.hostname, Number(url.port || (url.protocol === "https:" ? 443 : 80)));
  fence.checkRequest(method, address);
}

function hookHttp() {
  // Every request gets its socket here, whatever its agent, and nothing has been sent yet.
  replace(http.ClientRequest.prototype, "onSocket", function (original, args) {
    // A proxy is given the whole address.
    const address = /^https?:/.test(this.path) ? this.path : `${this.protocol}//${this.getHeader("host") ?? this.host}${this.path}`;
    const isReal = args[0] && !/mock/i.test(args[0].constructor.name) && !this.getHeader("x-causeval");
    const refusal = isReal && fence.refusalOf(() => checkHttp(this.method, address, this.getHeader("upgrade")));
    if (refusal) this.destroy(refusal);
    return original.apply(this, args);
  });
  // Only here is a request's body still a text.
  replace(globalThis, "fetch", function (original, args) {
    const refusal = fence.refusalOf(() => fence.checkMcpCall(String(args[0]), args[1].body));
    return refusal ? Promise.reject(refusal) : original.apply(this, args);
  });
  // Every copy of undici reports here, beneath its mocks. It ends a request whose first callback throws.
  subscribe("undici:request:create", ({ request }) => {
    const address = `${String(request.origin).replace(/\/$/, "")}${request.path}`;
    const refusal = fence.refusalOf(() => checkHttp(request.method, /^https?:/.test(request.path) ? request.path : address, request.upgrade));
    if (refusal) request.onConnect = request.onRequestStart = () => raise(refusal);
  });
}

function hookPrograms() {
  replace(childProcess.ChildProcess.prototype, "spawn", function (original, [options]) {
    // A test tool forks workers as it sees fit, and they are fenced too.
    const isWorker = options.file === process.execPath && options.stdio?.includes?.("ipc");
    const refusal = !isWorker && fence.refusalOf(() => fence.checkProgram([options.file, ...options.args.slice(1)]));
    if (!refusal) return original.call(this, options);
    // Starting a program that does not exist gives the caller its streams, and then an error event.
    this.prependOnceListener("error", (error) => Object.assign(error, { message: refusal.message, code: refusal.code }));
    return original.call(this, { ...options, file: `${process.env.CAUSEVAL_FENCE}.refused` });
  });
  for (const name of ["spawnSync", "execFileSync", "execSync"]) {
    replace(childProcess, name, function (original, args) {
      const words = [args[0], ...(Array.isArray(args[1]) ? args[1].map(String) : [])];
      const usesShell = name === "execSync" || args.some((argument) => argument?.shell);
      const refusal = fence.refusalOf(() => fence.checkProgram(usesShell ? ["sh", "-c", words.join(" ")] : words));
      if (!refusal) return original.apply(this, args);
      return name === "spawnSync" ? { error: refusal, status: null, signal: null, output: null } : raise(refusal);
    });
  }
}

exports.install = function () {
  fence.beginRun();
  process.on("causeval:run", fence.beginRun);
  hookFiles();
  hookSockets();
  hookHttp();
  hookPrograms();
};
