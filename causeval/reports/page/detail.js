// The side panel: one rule's evidence or, with none selected, the worst gaps.

const OPEN_TRIALS = 2;
const LISTED_LINKS = 50;
const STATUS_WORDS = { pass: "pass", fail: "fail", "no-evidence": "no evidence" };
const SIDE_WORDS = {
  pooled: ["Pooled runs", "This rule was removed together with others. A pass shows that the eval needs none of them."],
  control: ["Trial, with the rule", "Something else was changed. An eval that fails here too is not specific to this rule."],
  trial: ["Trial, with the rule changed", "Something else was changed too. A coin picked this arm or the other."],
  recheck: ["Recheck", "The original and the changed prompt in turn. A failure that follows a pass is not one long outage."],
  diagnosis: ["Diagnosis runs", "Further changes, made to explain the miss. They never alter the verdict."],
};

const part = (title, ...content) => h("section", h("h3", title), content);
const output = (text, other) =>
  h("pre.output", { tabindex: 0, dir: "auto" }, text && other ? withDifferences(text, other) : text || "(empty)");
const firstOutput = (groups) => data.outputs[groups.find((group) => group.output !== null)?.output];
// Only for our own advice, which marks code with backticks.
const withCode = (text) => text.split("`").map((piece, index) => (index % 2 ? h("code", piece) : piece));

// With a search or a filter it lists every rule that matches, and otherwise those that need work.
function gapsPanel(shown, words, isFiltered) {
  const isSearch = words.length > 0 || isFiltered;
  const listed = [...new Set([...data.gaps, ...(isSearch ? shown : [])])].filter((id) => shown.has(id)).map((id) => rules.get(id));
  const row = (rule) =>
    ruleLink(rule.id, `a.${rule.state}`, symbol(rule.state, data.words[rule.state]), h("b", rule.id),
      h("span.text", h("span.statement", statement(rule)), rule.isOpinion && h("span.why", "In the opinion of a model"),
        rule.assertion && h("code.why", rule.assertion.line), whyItMatches(rule, words)),
      h("span.muted", rule.acceptedRisk ? "accepted risk" : rule.severity));
  // The order is by urgency, so kinds can alternate. Each is explained where it first appears.
  const item = (rule, index) => h("li",
    listed[index - 1]?.state !== rule.state && h(`p.term.${rule.state}`, h("b", `${data.words[rule.state]}. `),
      listed.findIndex((other) => other.state === rule.state) === index && data.meanings[rule.state]),
    row(rule));
  const none = !rules.size ? "No rule was found in this prompt."
    : isSearch ? "No rule matches." : data.partial ? "No gap was found among the rules that were checked." : "This run found no gap.";
  const key = (name) => h("kbd", name);
  return [
    h("header", h("h2", isSearch ? "Matching rules" : "Gaps, most urgent first", h("span.muted", listed.length.toLocaleString("en")))),
    h("div.body",
      listed.length ? h("ul.gaps", listed.map(item)) : h("p", none),
      h("p.muted.small", rules.size > 0 && "Select any rule to see its evidence."),
      draftedRules(shown),
      h("p.muted.small.keys", key("j"), " ", key("k"), " next and previous rule · ", key("Enter"), " read it · ",
        key("Esc"), " back · ", key("/"), " search")),
  ];
}

function rulePanel(rule, { step, close, widen }) {
  const button = (label, text, click) => h("button.quiet", { "aria-label": label, title: label, click }, text);
  const tried = new Set(rule.trials?.map((trial) => trial.id));
  const untried = rule.links.filter((link) => !tried.has(link.id));
  return [
    h("header",
      h(`h2.${rule.state}`, symbol(rule.state), h("span.verdict", data.words[rule.state]), h("span.muted", rule.id)),
      h("span.widen", button("Widen or narrow this panel", "↔", widen)),
      button("Previous rule", "↑", () => step(-1)), button("Next rule", "↓", () => step(1)), button("Close", "✕", close)),
    h("div.body",
      h("div",
        h("p.quote", { dir: "auto" }, rule.condition && h("span.muted", `${rule.condition} `), rule.quote),
        h("p.facts", h(rule.highRisk ? "b" : "span", `${rule.severity} severity`),
          ` · ${rule.type} · ${rule.places.join(", ")} · key `, h("code", rule.key), " ", copyButton("Copy link", "Copy a link to this rule", `${location.href.split("#")[0]}#${rule.key}`)),
        h(`div.callout.${rule.state}`, h("p", h("b", data.meanings[rule.state])), rule.effect && h("p", rule.effect), h("p", rule.why),
          rule.acceptedRisk && h("p", h("b", "Accepted risk: "), rule.acceptedRisk),
          rule.lacks && !rule.assertion && h("p", h("b", "Cases it lacks: "), rule.lacks),
          rule.advice && h("p", h("b", "Next: "), withCode(rule.advice)),
          rule.assertion && snippet(h("b", `Add to ${rule.assertion.evalId}:`), rule.assertion.line, "Copy the assertion"),
          rule.command && commandLine(rule.command.label, rule.command.line))),
      rule.sideBySide && sideBySide(rule.sideBySide),
      explanation(rule),
      draftsPart(rule),
      rule.diff?.length > 0 && part(tried.size ? "The change to the prompt" : "The change to the prompt (not run on its own)", diff(rule.diff)),
      tried.size > 0 && part("Runs", h("div.stack", rule.trials.map((tally, index) => trial(rule, tally, index)))),
      untried.length > 0 && part(tried.size ? "Other links" : "Links", links(untried))),
  ];
}

function copyButton(words, title, text) {
  async function click({ target }) {
    try {
      await navigator.clipboard.writeText(text);
      target.textContent = "Copied";
    } catch {
      prompt("Copy this:", text);
    }
  }
  return h("button.quiet", { title, click }, words);
}

const snippet = (label, text, title) => h("div.snippet", h("p.small", label), h("code", text), copyButton("Copy", title, text));
const commandLine = (label, line) => snippet([h("b", label), h("span.muted", ", from the project's folder:")], line, "Copy the command");

function sideBySide({ evalId, input, withRule, withoutRule, alsoRemoved, alsoRemovedCount, assertion }) {
  const [kept, lost] = [withRule, withoutRule].map((answer) => answer && data.outputs[answer.output]);
  const others = alsoRemovedCount > alsoRemoved.length ? count(alsoRemovedCount, "other rule") : alsoRemoved.join(", ");
  const pairs = (entries) => h("dl.pairs", entries.filter(([, text]) => text).map(([name, text]) => [h("dt", name), h("dd", { dir: "auto" }, text)]));
  return part("Side by side", h("div.stack.evidence",
    pairs([["Test", evalId], ["Input", input]]),
    h("div.sides",
      h("div.stack.with", h("h4", "With the rule"), output(kept, lost)),
      h("div.stack.without", h("h4", data.mutantTitle, others && h("span.muted", ` and ${others}`)),
        lost ? output(lost, kept) : h("p.muted.small", "This test gave no answer without it."))),
    pairs([["The test checks", assertion && h("code", assertion)]])));
}

function explanation(rule) {
  const { confounders = [], violatingOutput, redundantWith = [] } = rule;
  const other = (id) => h("li", ruleLink(id, "a", id), " ", rules.has(id) && statement(rules.get(id)));
  return [
    violatingOutput && part("This output breaks the rule and still passed", output(violatingOutput)),
    redundantWith.length > 0 && part("Redundant with", h("ul.stack", redundantWith.map(other))),
    confounders.length > 0 &&
      part("Possible causes", h("ul.stack.small", confounders.map(([kind, detail]) => h("li", h("b", `${kind}: `), detail)))),
  ];
}

function diff(rows) {
  const tones = { "-": "p.fail", "+": "p.pass" };
  return h("div.diff", rows.map(([sign, before, changed, after]) =>
    h(tones[sign] ?? "p", h("i", tones[sign] && sign), before, changed && h("mark", changed), after)));
}

function links(list) {
  return h("ul.stack.links",
    list.slice(0, LISTED_LINKS).map((link) => h("li",
      h("div", h("b", link.id), h("span.muted.small", ` ${link.origin}`), h("p.muted.small", brief(evals.get(link.id)))),
      h("div", { style: "flex: none" }, outcome(link.cell)))),
    list.length > LISTED_LINKS && h("li.muted", `And ${list.length - LISTED_LINKS} more: see the matrix.`));
}

function brief(test) {
  const text = test?.about || test?.input || "";
  return text.length > 140 ? `${text.slice(0, 140)}…` : text;
}

function trial(rule, { id, baseline, mutant, others }, index) {
  const link = rule.links.find((candidate) => candidate.id === id);
  const { about, input, checks } = evals.get(id) ?? {};
  const pairs = Object.entries({ About: about, Input: input, Checks: checks }).filter(([, text]) => text);
  return h("details.trial", { open: index < (rule.sideBySide ? 0 : OPEN_TRIALS) },
    h("summary", h("b", id), link && [h("span.muted.small", ` ${link.origin}`), outcome(link.cell)]),
    h("div.stack",
      pairs.length > 0 && h("dl.pairs", pairs.map(([name, text]) => [h("dt", name), h("dd", { dir: "auto" }, text)])),
      baseline && h("div.sides",
        side("With the rule", "baseline", baseline, firstOutput(mutant.groups)),
        side(data.mutantTitle, "mutant", mutant, firstOutput(baseline.groups))),
      whyFailuresDoNotCount(link, [mutant, ...others]),
      [...new Set(others.map((run) => run.side))].map((name) => extra(name, others.filter((run) => run.side === name)))));
}

function whyFailuresDoNotCount(link, sides) {
  const has = (status) => sides.some((side) => side?.groups.some((group) => group.status === status));
  const reasons = {
    flaky: "this test also fails with the rule in place.",
    "pseudo-covered": "the test also passed without this rule, so they came from chance or from another change.",
  };
  return [
    has("fail") && link?.cell !== "causally-covered" && h("p.muted.small.uncounted", "Its failures do not count as protection: ",
      reasons[link?.cell] ?? "they were too few, or came with unrelated changes too, to be put down to this rule."),
    has("no-evidence") && h("p.muted.small.uncounted", "A run with no evidence ended in an error. It is neither a pass nor a failure."),
  ];
}

function side(title, name, { passes, runs, lost, bounds: [low, high], words, groups }, opposite) {
  return h(`div.stack.${name}`,
    h("div", h("h4", title),
      h("p", runs ? `${passes} of ${runs} passed` : lost ? "No usable run" : "Not run",
        lost > 0 && h("span.muted", `, ${lost} gave no evidence`)),
      runs > 0 && [
        h("div.interval", h("i", { style: `left: ${low * 100}%; right: ${100 - high * 100}%` }),
          h("b", { style: `left: ${(passes / runs) * 100}%` })),
        h("p.muted.small", `Its true pass rate is likely ${words[0]} to ${words[1]} (95% interval)`),
      ]),
    groups.map((group) => run(group, opposite)));
}

// The words that the `opposite` answer lacks are marked.
function run({ status, detail, output: index, score, runs, label }, opposite) {
  return h("div.run",
    h("p.small", h(`span.status.${status}`, STATUS_WORDS[status]),
      h("span.muted", label ?? `${runs.length > 1 ? "runs" : "run"} ${runs.join(", ")}`, score && ` · score ${score}`, detail && ` · ${detail}`)),
    index !== null && output(data.outputs[index], opposite));
}

function extra(name, variants) {
  const [title, meaning] = SIDE_WORDS[name] ?? [name];
  const statuses = variants.flatMap(({ groups }) => groups.flatMap((group) => group.runs.map(() => group.status)));
  const passes = statuses.filter((status) => status === "pass").length;
  const lost = statuses.filter((status) => status === "no-evidence").length;
  return h("details.extra",
    h("summary", h("b", title), ` ${passes} of ${statuses.length - lost} passed`, lost > 0 && `, ${lost} gave no evidence`),
    h("div.stack", h("p.muted.small", meaning), variants.map(({ variant, groups }) => [h("h4", variant ?? title), groups.map((group) => run(group))])));
}
