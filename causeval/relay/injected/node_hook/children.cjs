// Keeps the programs that a Node process starts watched and fenced. causeval_hook/children.py does the same.
"use strict";

const childProcess = require("node:child_process");
const path = require("node:path");
const { caller } = require("./running_test.cjs");

let relay;
let inherited;

// They are read as a run begins, because a test may empty the environment.
function readVariables() {
  relay = JSON.parse(process.env.CAUSEVAL_RELAY ?? "{}");
  inherited = JSON.parse(process.env.CAUSEVAL_HOOKS ?? "{}");
  for (const [name, value] of Object.entries(process.env)) {
    if (/^(CAUSEVAL_(RELAY|FENCE|HOOKS|PROJECT|COPY)|TMPDIR)$/.test(name)) inherited[name] = value;
  }
}

// A child with an environment of its own, as an MCP server has, would run without the hooks.
function lostVariables(given) {
  const lost = Object.fromEntries(Object.entries(inherited).filter(([name]) => !(name in given)));
  for (const [name, separator] of [["PYTHONPATH", path.delimiter], ["NODE_OPTIONS", " "]]) {
    const ours = inherited[name];
    if (ours && given[name] && !given[name].includes(ours)) lost[name] = `${ours}${separator}${given[name]}`;
  }
  return lost;
}

// A program in another language is watched through its providers' variables. A hooked one puts them back.
function redirections(given, program) {
  if (!relay.baseUrlVariables?.length || new RegExp(`^(?:${relay.remotePrograms})$`).test(program)) return {};
  const addresses = Object.fromEntries(relay.baseUrlVariables.map((name) => [name, given[name]]));
  // Claude Code, which the Claude Agent SDK starts for a query, reads no .env file that this could hide.
  const isClaude = /^claude(\.exe)?$/.test(program);
  if (isClaude) addresses.ANTHROPIC_BASE_URL ||= "https://api.anthropic.com";
  const prefix = `http://127.0.0.1:${relay.port}/${relay.token}/`;
  const ours = {};
  for (const [name, url] of Object.entries(addresses)) {
    // An error message may quote the address, and encoded credentials would escape redaction.
    if (!/^https?:[^@]+$/.test(url) || url.startsWith(prefix)) continue;
    ours[name] = prefix + Buffer.from(JSON.stringify({ url, ...(isClaude ? caller() : {}) })).toString("hex");
  }
  const exempt = given.no_proxy || given.NO_PROXY;
  if (Object.keys(ours).length && relay.proxies.length && exempt !== "*") {
    // Otherwise the proxy would be sent the requests that are meant for the relay, keys and all.
    ours.no_proxy = ours.NO_PROXY = exempt ? `${exempt},127.0.0.1` : "127.0.0.1";
  }
  const toRestore = Object.entries(ours).map(([name, value]) => [name, value, given[name] ?? ""].join("\n"));
  return { ...ours, ...Object.fromEntries(toRestore.map((text, number) => [`CAUSEVAL_REDIRECTED_${number}`, text])) };
}

function environmentFor(command, given) {
  try {
    return { ...given, ...lostVariables(given), ...redirections(given, path.basename(command)) };
  } catch {
    return given;
  }
}

exports.install = function () {
  readVariables();
  process.on("causeval:run", readVariables);
  const { spawn } = childProcess.ChildProcess.prototype;
  childProcess.ChildProcess.prototype.spawn = function (options) {
    if (!Array.isArray(options?.envPairs)) return spawn.call(this, options);
    const given = Object.fromEntries(options.envPairs.map((pair) => /^(.[^=]*)=(.*)$/s.exec(pair)?.slice(1) ?? [pair, ""]));
    const envPairs = Object.entries(environmentFor(options.file, given)).map((pair) => pair.join("="));
    return spawn.call(this, { ...options, envPairs });
  };
  for (const name of ["spawnSync", "execFileSync", "execSync"]) {
    const start = childProcess[name];
    childProcess[name] = function (command, ...rest) {
      const options = rest.find((argument) => argument && typeof argument === "object" && !Array.isArray(argument));
      const program = name === "execSync" ? String(command).split(" ")[0] : command;
      const env = environmentFor(program, options?.env ?? process.env);
      return start.call(this, command, ...rest.filter(Array.isArray), { ...options, env });
    };
  }
};
