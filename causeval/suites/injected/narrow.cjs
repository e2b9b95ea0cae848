// A promptfoo extension. It runs after promptfoo has checked the config and loaded every test, whatever their source.
// It changes lists in place, because promptfoo takes no new list of providers from an extension.

const isStandIn = (entry) => entry.label?.endsWith(":left out by causeval");
const isComparison = (check) => check.type === "select-best" || check.type === "max-score";

function discard(list, isUnwanted) {
  for (let index = (list?.length ?? 0) - 1; index >= 0; index--) {
    if (isUnwanted(list[index])) list.splice(index, 1);
  }
}

// Each known test with its description, its plain vars and whether to leave it out. The closest fit decides.
function isLeftOut(test, known) {
  const fits = (candidate) =>
    candidate.description === (test.description || null) &&
    Object.entries(candidate.vars).every(([name, value]) => String(test.vars?.[name]) === value);
  const size = (candidate) => Object.keys(candidate.vars).length;
  return known.filter(fits).sort((first, second) => size(second) - size(first))[0]?.isLeftOut;
}

exports.narrow = (hookName, context) => {
  if (hookName !== "beforeAll") return context;
  const { prompts, providers, defaultTest, tests, scenarios } = context.suite;
  discard(prompts, isStandIn);
  discard(providers, isStandIn);
  if (process.env.CAUSEVAL_KNOWN_TESTS) {
    const known = require(process.env.CAUSEVAL_KNOWN_TESTS);
    discard(tests, (test) => isLeftOut(test, known));
  }
  // A comparison needs the replies of the prompts and providers that were left out.
  const inScenarios = (scenarios ?? []).flatMap((scenario) => [scenario.config ?? [], scenario.tests ?? []].flat());
  for (const test of [defaultTest, ...(tests ?? []), ...inScenarios]) discard(test?.assert, isComparison);
  return context;
};
