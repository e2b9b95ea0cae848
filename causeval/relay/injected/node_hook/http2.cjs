// Watches model calls over node:http2, which is how AWS's SDK calls Bedrock.
//
// The relay speaks only HTTP/1.1, and a signature covers HTTP/2's own headers. So the call stays on its stream, and the
// relay gets a copy. Once the budget admits it, the relay passes the copy to a server in this process. That server lets
// the real body go, and answers with a copy of the real reply.
"use strict";

const http = require("node:http");
const http2 = require("node:http2");
const { setImmediate } = require("node:timers");
const routing = require("./routing.cjs");

const plainHeaders = (headers) => Object.fromEntries(Object.entries(headers).filter(([name]) => name[0] !== ":"));

function copyReply(stream, copy) {
  const { push } = stream;
  stream.once("response", (headers) => copy.writeHead(headers[":status"], plainHeaders(headers)));
  // A listener for "data" would start the stream before the client reads it.
  stream.push = function (chunk, ...rest) {
    // Node emits "response" on the next tick, which may be after the first chunk.
    process.nextTick(() => (chunk === null ? stream.rstCode || copy.end() : copy.write(chunk)));
    return push.call(this, chunk, ...rest);
  };
  stream.once("close", () => setImmediate(() => copy.writableEnded || copy.destroy()));
}

function holdBody(stream, header, headers) {
  const { write, end } = stream;
  const chunks = [];
  const keep = (chunk, ...rest) => {
    if (typeof chunk === "string" || ArrayBuffer.isView(chunk)) chunks.push(Buffer.from(chunk));
    for (const callback of [chunk, ...rest]) if (typeof callback === "function") process.nextTick(callback);
  };
  stream.write = (...args) => !keep(...args);
  stream.end = (...args) => {
    keep(...args);
    Object.assign(stream, { write, end });
    const body = Buffer.concat(chunks);
    let isAdmitted = false;
    const server = http.createServer((request, copy) => {
      isAdmitted = true;
      request.resume();
      server.close();
      copy.setHeader("connection", "close");
      copyReply(stream, copy);
      stream.end(body);
    });
    const refuse = () => isAdmitted || (server.close(), stream.destroy(new Error("causeval refused this model call")));
    server.listen(0, "127.0.0.1", () => {
      const via = `{"via":"http://127.0.0.1:${server.address().port}/",${header.slice(1)}`;
      const options = { host: "127.0.0.1", port: routing.port, method: "POST", agent: new http.Agent() };
      http
        .request({ ...options, headers: { ...plainHeaders(headers), [routing.HEADER]: via } })
        .on("response", (response) => response.on("error", refuse).on("end", refuse).resume())
        .on("error", refuse)
        .end(body);
    });
    return stream;
  };
}

exports.install = function () {
  const { connect } = http2;
  http2.connect = function (authority, ...rest) {
    const session = connect.call(this, authority, ...rest);
    const { request } = session;
    session.request = function (headers, ...options) {
      const stream = request.call(this, headers, ...options);
      const url = `${String(authority).replace(/\/$/, "")}${headers?.[":path"]}`;
      routing.orUntouched(url, () => {
        if (!routing.isModelCall(headers?.[":method"], url)) return;
        const header = routing.route(url, {});
        if (header) holdBody(stream, header, headers);
      });
      return stream;
    };
    return session;
  };
};
