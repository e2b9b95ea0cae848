// Names the test that is running. Tests that run at the same time cannot be told apart, so they get no name.
"use strict";

const { readFileSync } = require("node:fs");
const vm = require("node:vm");

const JEST_MATCHERS = Symbol.for("$$jest-matchers-object");

// jest, and vitest's vm pools, run each file in a context with globals of its own.
let sandboxes = [];
const createContext = vm.createContext;
vm.createContext = function (...args) {
  const context = createContext.apply(this, args);
  // Only the newest few can be a running file's, and an application may make thousands.
  const isTestFile = (sandbox) => stateKeysOf(sandbox.deref()).length > 0;
  sandboxes = [new WeakRef(context), ...sandboxes.filter((sandbox, index) => index < 2 || isTestFile(sandbox))].slice(0, 8);
  return context;
};

function stateKeysOf(scope) {
  return [JEST_MATCHERS, "__vitest_worker__"].filter((key) => scope && key in scope);
}

const hasConcurrentRun = (task) =>
  task?.tasks ? task.tasks.some(hasConcurrentRun) : Boolean(task?.concurrent) && task.result?.state === "run";

function inVitest(worker) {
  const names = [];
  const test = worker.current;
  if (test?.type !== "test" || test.concurrent) {
    // Once one of several concurrent tests has ended, the current task is their suite.
    return { file: worker.filepath, phase: hasConcurrentRun(test?.file ?? test) ? "concurrent" : undefined };
  }
  for (let task = test; task && !task.filepath; task = task.suite) names.unshift(task.name);
  return { test: names.join(" > "), file: worker.filepath };
}

function inJest(scope) {
  const { currentTestName, testPath } = scope[JEST_MATCHERS].state;
  const key = Object.getOwnPropertySymbols(scope).find((symbol) => symbol.description === "JEST_STATE_SYMBOL");
  // currentTestName stays as it is between tests.
  const running = scope[key]?.currentlyRunningTest;
  if (running?.concurrent) return { file: testPath, phase: "concurrent" };
  return running ? { test: currentTestName, file: testPath } : { file: testPath };
}

// A process that a pytest test has started counts as that test for only as long as the test runs.
function startedByPytest() {
  const [, test, phase] = /^(.*) \((\w+)\)$/s.exec(process.env.PYTEST_CURRENT_TEST ?? "") ?? [];
  try {
    const isRunning = readFileSync(process.env.CAUSEVAL_RUNNING_TEST, "utf8") === test;
    return isRunning ? { test: process.env.CAUSEVAL_TEST_ID ?? test, phase } : {};
  } catch {
    return {};
  }
}

exports.caller = function () {
  for (const scope of [...sandboxes.map((sandbox) => sandbox.deref()), globalThis]) {
    if (scope?.__vitest_worker__) return inVitest(scope.__vitest_worker__);
    if (scope?.[JEST_MATCHERS]?.state?.testPath) return inJest(scope);
  }
  return startedByPytest();
};
