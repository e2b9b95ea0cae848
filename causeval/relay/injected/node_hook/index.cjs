// Sends the model calls of a Node process to the relay, and puts the process inside the fence.
// It is loaded first, so every mock intercepts a call before the hook sees it.
// A process that starts warm does many runs. It emits "causeval:run" when the variables are those of the next.
"use strict";

const INSTALLED = Symbol.for("causeval.hook");

// A hooked process needs no redirected variable, and its mocks must see the address that they were written for.
function restoreVariables() {
  for (const key of Object.keys(process.env).filter((variable) => variable.startsWith("CAUSEVAL_REDIRECTED_"))) {
    const [name, ours, theirs] = process.env[key].split("\n");
    delete process.env[key];
    if (process.env[name] !== ours) continue;
    if (theirs) process.env[name] = theirs;
    else delete process.env[name];
  }
}

if (!globalThis[INSTALLED]) {
  Object.defineProperty(globalThis, INSTALLED, { value: true });
  // The settings are gone when this process was started by one that has outlived its run.
  if (require("node:fs").existsSync(process.env.CAUSEVAL_FENCE ?? "")) require("./fence_hooks.cjs").install();
  require("./children.cjs").install();
  if (process.env.CAUSEVAL_RELAY) {
    restoreVariables();
    process.on("causeval:run", restoreVariables);
    require("./project_use.cjs").install();
    require("./fetch.cjs").install();
    require("./http.cjs").install();
    require("./http2.cjs").install();
  }
}
