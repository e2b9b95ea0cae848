// Generated evals that await review. They never take a verdict's colour or symbol: they count for nothing yet.

const LISTED_DRAFTED_RULES = 10;

function draftsPart(rule) {
  return rule.drafts.length > 0 && part(data.draftHeading, h("div.stack.drafts",
    h("p.muted.small", "These drafts count in no metric until you accept them."),
    rule.drafts.map(draft)));
}

function draft({ id, proof, kind, evidence, input, checks, assertion, accept, sides }, index) {
  const pairs = Object.entries({ Input: input, Checks: checks, Evidence: evidence, "Or add to the test": assertion })
    .filter(([, text]) => text);
  const side = ({ title, groups }, place) =>
    h("div.stack", h("h4", title), groups.map((group) => run(group, firstOutput(sides[place ? 0 : 1]?.groups ?? []))));
  return h("details.trial", { open: index < OPEN_TRIALS },
    h("summary", h("b", id), h("span.muted.small", ` ${kind}`), h("span.outcome", proof)),
    h("div.stack",
      h("dl.pairs", pairs.map(([name, text]) => [h("dt", name), h("dd", { dir: "auto" }, text)])),
      sides.length > 0 && h("div.sides", sides.map(side)),
      commandLine("Accept it", accept)));
}

function draftedRules(shown) {
  const drafted = data.rules.filter((rule) => rule.drafts.length && shown.has(rule.id));
  const row = (rule) =>
    ruleLink(rule.id, "a", h("b", rule.id), h("span.text", h("span.statement", statement(rule))), h("span.muted", rule.draftTally));
  return drafted.length > 0 && part(data.draftHeading,
    h("ul.gaps.drafted", drafted.slice(0, LISTED_DRAFTED_RULES).map((rule) => h("li", row(rule)))),
    drafted.length > LISTED_DRAFTED_RULES && h("p.muted.small", `And ${count(drafted.length - LISTED_DRAFTED_RULES, "more rule")}.`));
}
