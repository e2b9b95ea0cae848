// What a search looks through, and the words around a match.

const SNIPPET_MARGIN = 40;
const searchFields = new Map();

// All that the rule's panel shows, as pairs of a label and a text.
function fieldsOf(rule) {
  const texts = (value, key) => typeof value === "string" ? [value]
    : key === "output" ? [data.outputs[value] ?? ""]
    : value && typeof value === "object" ? Object.entries(value).flatMap(([name, part]) => texts(part, name)) : [];
  if (!searchFields.has(rule)) {
    const tried = (rule.trials ?? []).map((trial) => evals.get(trial.id) ?? {});
    const fields = {
      Rule: [rule.id, statement(rule)],
      Verdict: [data.words[rule.state], rule.why, rule.effect, rule.acceptedRisk],
      Place: [rule.section, rule.places, rule.key, rule.severity, rule.type],
      Test: [rule.links.map((link) => link.id), tried.map(({ about, input, checks }) => [about, input, checks]), rule.assertion],
      Answer: [rule.sideBySide, rule.violatingOutput, rule.trials],
      Draft: rule.drafts,
    };
    searchFields.set(rule, Object.entries(fields).flatMap(([label, value]) => texts(value).map((text) => [label, text])));
  }
  return searchFields.get(rule);
}

const matchesSearch = (rule, words) =>
  words.every((word) => fieldsOf(rule).some(([, text]) => text.toLowerCase().includes(word)));

// One line for each word that the rule's own text lacks.
function whyItMatches(rule, words) {
  const found = words.map((word) => [word, fieldsOf(rule).find(([, text]) => text.toLowerCase().includes(word))]);
  return found.filter(([, field]) => field && field[0] !== "Rule").map(([word, [label, text]]) => {
    const start = text.toLowerCase().indexOf(word);
    const end = start + word.length;
    return h("span.why", `${label}: ${start > SNIPPET_MARGIN ? "…" : ""}`, text.slice(Math.max(start - SNIPPET_MARGIN, 0), start),
      h("mark", text.slice(start, end)), text.slice(end, end + SNIPPET_MARGIN), end + SNIPPET_MARGIN < text.length && "…");
  });
}
