// Writes vitest's results in the shape of jest's JSON report. vitest's own JSON does not say which errors are failed
// expectations, and a file that the project's config names for it beats the one on the command line.
import { writeFileSync } from "node:fs";
// Vite compiles this file with the project's config, which may replace the global's variables, as for Cloudflare Workers.
import { env } from "node:process";

const STATUS = { pass: "passed", fail: "failed" };

// A matcher from expect.extend throws a class of its own, and a snapshot a plain error with both values.
const isFailedExpectation = (error) =>
  error.name === "AssertionError" ||
  "__vitest_error_context__" in error ||
  String(error.constructor).includes("JestExtendError") ||
  ("actual" in error && "expected" in error);

// When `.resolves` meets a rejected promise, vitest throws an assertion error whose cause is what really went wrong.
const isRejection = (error) => Boolean(error.cause) && !("actual" in error) && error.name === "AssertionError";

function described(errors = []) {
  const causes = errors.map((error) => (isRejection(error) ? error.cause : error));
  return {
    // The first line of a stack says "Error" for any error that came out of a promise.
    failureMessages: causes.map((error) => {
      const frames = String(error.stack ?? "").split("\n").filter((line) => /^\s+at /.test(line));
      return [`${error.name ?? "Error"}: ${error.message ?? error}`, ...frames].join("\n");
    }),
    failureDetails: errors.map((error) => ({ matcherResult: !isRejection(error) && isFailedExpectation(error) })),
  };
}

function testsIn(suite, ancestorTitles) {
  return suite.tasks.flatMap((task) => {
    if (task.tasks) return testsIn(task, [...ancestorTitles, task.name]);
    const status = STATUS[task.result?.state] ?? "skipped";
    return { ancestorTitles, title: task.name, status, meta: task.meta, ...described(task.result?.errors) };
  });
}

const hookErrorsIn = (suite) =>
  suite.tasks ? [...(suite.result?.errors ?? []), ...suite.tasks.flatMap(hookErrorsIn)] : [];

export default class Reporter {
  onTestRunEnd(modules) {
    this.onFinished(modules.map((module) => module.task));
  }

  // Before version 3, vitest calls only this.
  onFinished(files = []) {
    const testResults = files.map((file) => {
      const { failureMessages, failureDetails } = described(hookErrorsIn(file));
      return {
        name: file.filepath,
        status: STATUS[file.result?.state] ?? "skipped",
        message: failureMessages[0],
        failureDetails,
        assertionResults: testsIn(file, []),
      };
    });
    writeFileSync(env.CAUSEVAL_REPORT, JSON.stringify({ testResults }));
  }
}
