// Hooks node:http and node:https, which axios and node-fetch use, where a request asks its agent for a socket.
"use strict";

const { subscribe } = require("node:diagnostics_channel");
const http = require("node:http");
const https = require("node:https");
const routing = require("./routing.cjs");

const USUAL_CONNECTS = [http.Agent.prototype.createConnection, https.Agent.prototype.createConnection];
const { addRequest, createSocket } = http.Agent.prototype;

function obstacleOf(agent, request, options) {
  if (/mock/i.test(agent.constructor.name)) return "mock";
  // Node's own support for proxies does not say which one it will use.
  if (agent.options?.proxyEnv) return "own-proxy";
  if (request.headersSent || options.socketPath || options.lookup || options.localAddress) return "own-transport";
  // The older SDKs of OpenAI and Anthropic use agentkeepalive, which only adds time limits.
  const keepsAlive = Object.getOwnPropertySymbols(agent).some((symbol) => symbol.description?.startsWith("agentkeepalive"));
  const isUsual = USUAL_CONNECTS.includes(agent.createConnection) && agent.createSocket === createSocket;
  return isUsual || keepsAlive || agent.proxy instanceof URL ? null : "own-transport";
}

const seen = new WeakSet();

// Some agents do not inherit from Node's.
function noteOthers({ request }) {
  const url = `${request.protocol}//${request.getHeader("host") ?? request.host}${request.path}`;
  if (!seen.has(request) && routing.isModelCall(request.method, url)) routing.note(url, "own-transport");
}

exports.install = function () {
  subscribe("http.client.request.start", noteOthers);
  const relayAgent = new http.Agent();
  http.Agent.prototype.addRequest = function (request, options, ...rest) {
    seen.add(request);
    const host = options.host?.includes(":") ? `[${options.host}]` : options.host;
    const origin = `${request.protocol}//${host}:${options.port}`;
    // A proxy is given the whole address.
    const isForProxy = /^https?:/.test(request.path);
    const address = isForProxy ? request.path : origin.replace(/^(http:.*):80$|^(https:.*):443$/, "$1$2") + request.path;
    if (request.getHeader("upgrade") && routing.isModelPath(address)) routing.note(address, "websocket");
    if (!routing.isModelCall(request.method, address)) return addRequest.call(this, request, options, ...rest);
    const header = routing.orUntouched(address, () => {
      routing.takeBack(address);
      const merged = { ...options, ...this.options };
      const proxy = isForProxy ? new URL(origin) : this.proxy;
      return routing.route(address, { obstacle: obstacleOf(this, request, merged), proxy, tlsOptions: merged });
    });
    if (!header) return addRequest.call(this, request, options, ...rest);
    request.setHeader(routing.HEADER, header);
    return addRequest.call(relayAgent, request, { host: "127.0.0.1", port: routing.port });
  };
};
