// Hooks fetch and undici at the agent that is about to connect. Redirects and interceptors keep the original address.
"use strict";

const { subscribe } = require("node:diagnostics_channel");
const Module = require("node:module");
const { keepingFrames } = require("./project_use.cjs");
const routing = require("./routing.cjs");

const GLOBAL_DISPATCHERS = [1, 2].map((version) => Symbol.for(`undici.globalDispatcher.${version}`));
const hooked = new WeakSet();
// Set while a hooked agent hands a request on to an agent inside it.
let isDecided = false;

// undici keeps its fields under symbols that it does not export.
const symbolOf = (owner, name) => Object.getOwnPropertySymbols(owner).find((symbol) => symbol.description === name);
const fieldOf = (owner, name) => owner[symbolOf(owner, name)];

function headerPairs(headers) {
  if (!Array.isArray(headers)) return headers?.[Symbol.iterator] ? [...headers] : Object.entries(headers ?? {});
  if (Array.isArray(headers[0])) return headers;
  return headers.flatMap((name, index) => (index % 2 ? [] : [[name, headers[index + 1]]]));
}

function settingsOf(agent) {
  const proxy = fieldOf(agent, "proxy agent options");
  if (proxy) return { proxy: new URL(proxy.uri), tlsOptions: fieldOf(agent, "request tls settings") };
  // A MockAgent puts its pools into an ordinary agent.
  const clients = [...(fieldOf(agent, "clients")?.values() ?? [])];
  const pools = clients.map((client) => client.dispatcher ?? client.deref?.() ?? client);
  if (pools.some((pool) => pool.constructor.name.includes("Mock"))) return { obstacle: "mock" };
  const { connect, tls, socketPath, localAddress } = fieldOf(agent, "options") ?? {};
  const isUsual =
    /^defaultFactory/.test(fieldOf(agent, "factory")?.name) &&
    typeof connect !== "function" &&
    !(socketPath || localAddress || connect?.socketPath || connect?.lookup);
  return { obstacle: isUsual ? null : "own-transport", tlsOptions: { ...tls, ...connect } };
}

function forTheRelay(agent, options, url) {
  routing.takeBack(url);
  const settings = settingsOf(agent);
  const header = routing.route(options.query ? `${url}?${new URLSearchParams(options.query)}` : url, settings);
  if (!header) return null;
  const headers = [...headerPairs(options.headers), [routing.HEADER, header]].flat();
  // The relay goes through the proxy, and we must not.
  const PlainAgent = settings.proxy && fieldOf(agent, "proxy agent").constructor;
  return { relayed: { ...options, origin: `http://127.0.0.1:${routing.port}`, headers }, PlainAgent };
}

function hookAgentClass(prototype) {
  if (!prototype || hooked.has(prototype) || !/^_?(Proxy)?Agent\d*$/.test(prototype.constructor?.name)) return;
  // An Agent has a private method, and a ProxyAgent only the public one.
  const key = symbolOf(prototype, "dispatch") ?? (symbolOf(prototype, "close") && "dispatch");
  if (!key) return;
  hooked.add(prototype);
  const dispatch = prototype[key];
  prototype[key] = function (options, handler) {
    const url = `${String(options.origin).replace(/\/$/, "")}${options.path}`;
    if (isDecided) return dispatch.call(this, options, handler);
    if (options.upgrade && routing.isModelPath(url)) routing.note(url, "websocket");
    if (!routing.isModelCall(options.method, url, options.body)) return dispatch.call(this, options, handler);
    const prepared = routing.orUntouched(url, () => forTheRelay(this, options, url));
    isDecided = true;
    try {
      if (!prepared) return dispatch.call(this, options, handler);
      if (!prepared.PlainAgent) return dispatch.call(this, prepared.relayed, handler);
      return new prepared.PlainAgent().dispatch({ ...prepared.relayed, reset: true }, handler);
    } finally {
      isDecided = false;
    }
  };
}

// Node's own undici, and one in a bundle, can be reached only through their instances.
function hookAgentsIn(dispatcher) {
  if (!dispatcher) return;
  const inner = Object.getOwnPropertySymbols(dispatcher).map((key) => dispatcher[key]);
  for (const agent of [dispatcher, ...inner]) {
    if (typeof agent?.dispatch === "function") hookAgentClass(Object.getPrototypeOf(agent));
  }
}

function hookInstalledUndici() {
  const load = Module._load;
  Module._load = function (request, ...rest) {
    const exported = load.call(this, request, ...rest);
    if (/\/(proxy-)?agent(\.js)?$/.test(request) && typeof exported === "function") hookAgentClass(exported.prototype);
    return exported;
  };
}

function hookFetch() {
  const original = globalThis.fetch;
  globalThis.fetch = function fetch(input, options = undefined) {
    // Reading this makes Node load its undici, which makes the global agent.
    void globalThis.Headers;
    for (const agent of [options?.dispatcher, ...GLOBAL_DISPATCHERS.map((key) => globalThis[key])]) hookAgentsIn(agent);
    const start = () => original.call(this, input, options);
    return routing.isModelPath(String(input?.url ?? input)) ? keepingFrames(start) : start();
  };
}

// nock and msw replace fetch, so it never hears of their calls. But the first thing that they do is to make a Request.
function observeRequests() {
  const descriptor = Object.getOwnPropertyDescriptor(globalThis, "Request");
  const define = (value) =>
    Object.defineProperty(globalThis, "Request", { value, writable: true, configurable: true, enumerable: false });
  Object.defineProperty(globalThis, "Request", {
    configurable: true,
    set: define,
    get() {
      const Original = descriptor.value ?? descriptor.get.call(globalThis);
      const observed = new Proxy(Original, {
        construct(target, args, newTarget) {
          const [input, options] = args;
          const request = Reflect.construct(target, args, newTarget === observed ? target : newTarget);
          const hasText = typeof options?.body === "string";
          const url = String(input);
          // A test of the application's own /api/chat makes a Request too.
          const mayBeOwn = /\/api\/(chat|generate)/.test(url) && !url.includes(":11434/");
          if (hasText && !mayBeOwn && routing.isReadable(url) && routing.isModelCall(options.method, url, options.body)) {
            routing.begin(url);
          }
          return request;
        },
      });
      define(observed);
      return observed;
    },
  });
}

// A Pool or a Client that is used on its own has no agent.
function noteOthers({ request }) {
  const url = `${String(request.origin).replace(/\/$/, "")}${request.path}`;
  if (routing.isModelCall(request.method, url) && !String(request.headers).includes(routing.HEADER)) {
    routing.noteIfUnseen(url);
  }
}

exports.install = function () {
  subscribe("undici:request:create", noteOthers);
  hookInstalledUndici();
  if (globalThis.fetch) {
    hookFetch();
    observeRequests();
  }
};
