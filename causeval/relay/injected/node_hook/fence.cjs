// Records what the first pass does outside its copy, and refuses anything else on a variant.
// relay/fence.py writes the settings and reads the log, and causeval_hook/fence.py decides in the same way.
"use strict";

// These are taken before fence_hooks.cjs or a test replaces them.
const { closeSync, lstatSync, openSync, readFileSync, realpathSync, writeSync } = require("node:fs");
const path = require("node:path");
const { caller } = require("./running_test.cjs");

const LOOPBACK = "127.0.0.1";
const WRITING_METHODS = ["POST", "PUT", "PATCH", "DELETE"];
const noted = new Set();
let settings;
let relayPort;

const isWholly = (pattern, text) => new RegExp(`^(?:${settings[pattern]})$`).test(text);
const hostOf = (name) => (isWholly("loopback", name.toLowerCase()) ? LOOPBACK : name.toLowerCase());
const withParents = (file) => (path.dirname(file) === file ? [file] : [file, ...withParents(path.dirname(file))]);

class Refused extends Error {
  code = "EACCES";
}

function write(entry) {
  try {
    const log = openSync(settings.log, "a");
    writeSync(log, `\n${JSON.stringify(entry)}`);
    closeSync(log);
  } catch {
    // This process has outlived the run.
  }
}

function note(kind, target) {
  if (noted.has(`${kind} ${target}`)) return;
  noted.add(`${kind} ${target}`);
  write({ kind, target });
}

function beginRun() {
  settings = JSON.parse(readFileSync(process.env.CAUSEVAL_FENCE, "utf8"));
  relayPort = JSON.parse(process.env.CAUSEVAL_RELAY ?? "{}").port;
  noted.clear();
  note("hook", "node");
}

// The targets that any process of the run has noted.
function inThisRun(kind) {
  let lines = [];
  try {
    lines = readFileSync(settings.log, "utf8").split("\n");
  } catch {
    // This process has outlived the run.
  }
  const entries = lines.filter((line) => line.includes(`"${kind}"`) && line.endsWith("}")).map((line) => JSON.parse(line));
  return entries.filter((entry) => entry.kind === kind).map((entry) => entry.target);
}

// `names` are the values of --allow that permit the action. The first is the one to suggest.
function check(kind, target, names, detail = target) {
  if (settings.isRecording) return note(kind, target);
  if (settings.known[kind]?.includes(target) || names.some((name) => settings.allowed.includes(name))) return;
  write({ kind, target: detail, allow: names[0], ...caller() });
  throw new Refused(`causeval refused this ${kind}, which the first pass did not make: ${detail}`);
}

function isOwnServer(host, port) {
  if (host !== LOOPBACK) return false;
  if (port === relayPort || inThisRun("port").includes(String(port))) return true;
  // A server that has no hook cannot announce its port, but the port was free when the run began.
  const wasFree = settings.busyPorts !== null && !settings.busyPorts.includes(port);
  if (wasFree) note("unannounced-port", String(port));
  return wasFree;
}

function isOwnPath(file) {
  const isIn = (folder) => (file + path.sep).startsWith(folder);
  if (settings.ownFolders.some(isIn) || new RegExp(settings.harmlessPaths).test(file)) return true;
  return inThisRun("made").some((folder) => isIn(folder + path.sep));
}

// The path with its links resolved, as far as it exists.
function real(file) {
  const absolute = path.resolve(file);
  try {
    return realpathSync.native(absolute);
  } catch {
    const parent = path.dirname(absolute);
    return parent === absolute ? absolute : path.join(real(parent), path.basename(absolute));
  }
}

function checkRequest(method, address, tool) {
  method = method.toUpperCase();
  if (!WRITING_METHODS.includes(method)) return;
  const url = new URL(address);
  const host = hostOf(url.hostname.replace(/^\[|\]$/g, ""));
  const port = Number(url.port || (url.protocol === "https:" ? 443 : 80));
  if (method === "POST" && new RegExp(settings.modelCalls).test(`${host}:${port}${url.pathname}`)) {
    note("model-call", "");
  } else if (!isOwnServer(host, port)) {
    const shape = url.pathname.replace(new RegExp(settings.ids, "g"), "*") + (tool ? ` (tool ${tool})` : "");
    check("request", `${method} ${host}:${port}${shape}`, [`${host}:${port}`, host]);
  }
}

// All the tools of an MCP server share one path, so each tool is an action of its own.
function checkMcpCall(address, body) {
  if (typeof body === "string" && body.includes('"tools/call"')) checkRequest("POST", address, JSON.parse(body).params.name);
}

function checkConnection(name, port) {
  const host = hostOf(name);
  if (!isOwnServer(host, port)) check("connection", `${host}:${port}`, [`${host}:${port}`, host]);
}

const socketName = (file) => (file.startsWith("\0") ? file.replace("\0", "@") : real(file));

function checkUnixSocket(file) {
  const name = socketName(file);
  if (!isOwnPath(name) && !inThisRun("socket").includes(name)) check("connection", name, withParents(name));
}

// Removing or renaming a link changes the folder that holds it, and opening it changes what it points to.
function checkWrite(given, followsLink = true) {
  // This comes before links are followed, since /dev/stdout leads to a file of ours.
  if (new RegExp(settings.harmlessPaths).test(path.normalize(given))) return;
  const file = followsLink ? real(given) : path.join(real(path.dirname(given)), path.basename(given));
  if (!isOwnPath(file)) check("write", path.dirname(file), [path.dirname(file), ...withParents(file)], file);
}

// Its name may differ from run to run, so its parent is what counts. What is then written in it is the run's.
function checkNewFolder(given) {
  const folders = withParents(real(given));
  const made = folders.filter((folder) => !lstatSync(folder, { throwIfNoEntry: false })).pop();
  if (!made || isOwnPath(made)) return;
  const parent = path.dirname(made);
  if (!settings.known.write?.includes(parent)) check("folder", parent, [made, ...folders], made);
  note("made", made);
}

function checkProgram(words) {
  const name = path.basename(words[0]).replace(/\.(exe|cmd|bat)$/i, "");
  const flag = words.slice(0, -1).findIndex((word) => /^(-[a-z]*c[a-z]*|\/c)$/.test(word));
  if (isWholly("shells", name) && flag >= 0) return checkShellCommand(words[flag + 1]);
  const subcommand = isWholly("withSubcommands", name) && words.slice(1).find((word) => /^[a-z][a-z-]*$/.test(word));
  const target = subcommand ? `${name} ${subcommand}` : name;
  check("program", target, [target, name]);
}

// A shell has no hook, so its programs and its redirections are read from the command.
function checkShellCommand(command) {
  let words = [];
  let previous = "";
  for (const token of [...(command.match(new RegExp(settings.shellTokens, "g")) ?? []), ";"]) {
    const word = token.replace(/["']/g, "");
    if (previous.endsWith(">") && previous.length < 4) {
      checkWrite(word.replace(/^~/, "$HOME").replace(/\$\{?(\w+)\}?/g, (all, name) => process.env[name] ?? all));
    } else if (";&|()`\n".includes(token)) {
      if (words.length && !isWholly("shellBuiltins", words[0])) checkProgram(words);
      words = [];
    } else if (words.length || !isWholly("shellPrefixes", word)) {
      words.push(word);
    }
    previous = token;
  }
}

// A port that the system chose earlier in the run is not fixed, though the server asks for it by number.
function noteServer(isAskedFor, address) {
  if (typeof address === "string") return note("socket", socketName(address));
  if (isAskedFor && !inThisRun("port").includes(String(address.port))) note("fixed-port", String(address.port));
  note("port", String(address.port));
}

// Returns the error with which to refuse an action, if any. Arguments that a check cannot read are left to the real call.
function refusalOf(checkAction) {
  try {
    checkAction();
  } catch (error) {
    if (error instanceof Refused) return error;
  }
  return undefined;
}

Object.assign(exports, { beginRun, note, noteServer, real, refusalOf });
Object.assign(exports, { checkRequest, checkMcpCall, checkConnection, checkUnixSocket, checkWrite, checkNewFolder, checkProgram });
