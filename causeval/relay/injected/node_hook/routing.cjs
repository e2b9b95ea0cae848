// Decides whether a call goes to the relay, and notes why when it does not.
"use strict";

const dns = require("node:dns");
const { appendFileSync } = require("node:fs");
const net = require("node:net");
const tls = require("node:tls");
const { threadId } = require("node:worker_threads");
const { frames } = require("./project_use.cjs");
const { caller } = require("./running_test.cjs");

let settings = JSON.parse(process.env.CAUSEVAL_RELAY);
const fence = require.cache[require.resolve("./fence.cjs")]?.exports;
const [READABLE, UNREADABLE, CERTAIN] = ["paths", "otherPaths", "certainPaths"].map((key) => new RegExp(settings[key]));
const OWN_TLS = ["ca", "cert", "key", "pfx", "secureContext"];

// A mock or a block that replaces one of these would see only the relay's address, which it may well allow.
const network = () => [net.connect, net.createConnection, net.Socket.prototype.connect, tls.connect, dns.lookup];
const originalNetwork = network();

const pathOf = (url) => url.split(/[?#]/)[0];
const isReadable = (url) => READABLE.test(pathOf(url));
const isModelPath = (url) => isReadable(url) || UNREADABLE.test(pathOf(url));

function isUrl(text) {
  try {
    return Boolean(new URL(text).host);
  } catch {
    return false;
  }
}

// An application's own /messages or /api/chat names no model. A body that cannot be seen is taken to name one.
function isModelCall(method, url, body) {
  if (String(method).toUpperCase() !== "POST" || !isModelPath(url) || !isUrl(url)) return false;
  return typeof body !== "string" || body.includes('"model"') || CERTAIN.test(pathOf(url));
}

// Notes go into a file, because the network may be blocked.
function write(entry) {
  try {
    appendFileSync(settings.log, `\n${JSON.stringify(entry)}`);
  } catch {
    // This process has outlived the run.
  }
}

function note(url, cause, id) {
  if (isUrl(url)) write({ host: new URL(url).hostname, cause, id, ...caller() });
}

// Nothing tells us when a mock has answered. So a call is noted as it begins, and the note is taken back if it leaves.
const begun = new Map();
let count = 0;
const keyOf = (url) => new URL(url).href.split("#")[0];

function begin(url) {
  const id = `${process.pid}-${threadId}-${count++}`;
  if (!begun.has(keyOf(url))) begun.set(keyOf(url), []);
  begun.get(keyOf(url)).push(id);
  note(url, "mock", id);
}

function takeBack(url) {
  const id = begun.get(keyOf(url))?.pop();
  if (id) write({ takeBack: id });
}

// Each address that `route` has left alone, with its test.
const leftAlone = new Set();

function noteIfUnseen(url) {
  if (leftAlone.has(`${caller().test} ${url}`)) return;
  takeBack(url);
  note(url, "own-transport");
}

function causeOf(url, { obstacle, proxyAddress, tlsOptions }) {
  if (obstacle === "mock") return obstacle;
  if (network().some((current, index) => current !== originalNetwork[index])) return "network-block";
  if (!isReadable(url)) return "other-api";
  if (proxyAddress && !settings.proxies.includes(proxyAddress)) return "own-proxy";
  if (obstacle) return obstacle;
  const checksNames = [undefined, tls.checkServerIdentity].includes(tlsOptions.checkServerIdentity);
  if (url.startsWith("https:") && (!checksNames || OWN_TLS.some((key) => tlsOptions[key]))) return "own-tls";
  return null;
}

// Returns the header with which to send a model call to the relay, or null to leave it alone.
function route(url, { obstacle, proxy, tlsOptions = {} }) {
  const proxyAddress = proxy && `${proxy.hostname}:${proxy.port || (proxy.protocol === "https:" ? 443 : 80)}`;
  const cause = causeOf(url, { obstacle, proxyAddress, tlsOptions });
  if (cause) {
    leftAlone.add(`${caller().test} ${url}`);
    note(url, cause);
    return null;
  }
  // The relay passes on whatever it is sent, and this may be an application's own /messages.
  if (fence?.refusalOf(() => fence.checkRequest("POST", url))) return null;
  const verify = tlsOptions.rejectUnauthorized ?? process.env.NODE_TLS_REJECT_UNAUTHORIZED !== "0";
  const said = JSON.stringify({ token: settings.token, url, proxy: proxyAddress, verify, frames: frames(), ...caller() });
  // A header holds only ASCII.
  return said.replace(/[^ -~]/g, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

// An error in a hook must never become the suite's. The call then goes on as it was written.
function orUntouched(url, prepare) {
  try {
    return prepare();
  } catch {
    note(url, "hook-error");
    return null;
  }
}

process.on("causeval:run", () => {
  settings = JSON.parse(process.env.CAUSEVAL_RELAY);
  exports.port = settings.port;
  begun.clear();
  leftAlone.clear();
});

Object.assign(exports, { HEADER: "x-causeval", port: settings.port, isReadable, isModelPath, isModelCall });
Object.assign(exports, { note, noteIfUnseen, begin, takeBack, route, orUntouched });
