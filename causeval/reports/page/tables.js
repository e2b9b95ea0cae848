// The rule × eval matrix and the list of evals. Both are drawn a page at a time, so size costs nothing.

const PAGE_SIZES = { Rules: 20, Columns: 60, Evals: 50 };
const LISTED_RULES = 12;
const LONGEST_HEADING = 32;
// Every eval has exactly one of these.
const EVAL_STANDINGS = {
  failing: ["Does not pass", "It failed, broke or was skipped on the prompt as it is."],
  idle: ["Idle", "It ran without some rules, and no loss of one was shown to make it fail."],
  other: data.verified ? ["Not tried in full", "Other evals settled its rules first, or it sends none of them."] : ["Linked to no rule", ""],
  linked: ["Linked", "It seems to be about a rule."],
  protects: ["Protects a rule", "It fails when that rule is gone."],
};
const pages = { Rules: 0, Columns: 0, Evals: 0 };

const linksOfEval = new Map(data.evals.map((test) => [test.id, []]));
for (const rule of data.rules) {
  for (const link of rule.links) if (link.cell !== "weak") linksOfEval.get(link.id)?.push([rule.id, link.cell]);
}
for (const links of linksOfEval.values()) links.sort((one, other) => (other[1] === "causally-covered") - (one[1] === "causally-covered"));

// The current page of `items`, and the buttons that turn it.
function paged(name, items, redraw) {
  const size = PAGE_SIZES[name];
  const last = Math.max(Math.ceil(items.length / size) - 1, 0);
  const page = (pages[name] = Math.min(pages[name], last));
  const turn = (words, by) => h("button.quiet", {
    id: `${words}-${name}`,
    "aria-label": `${words} ${name.toLowerCase()}`,
    disabled: page + by < 0 || page + by > last,
    click() {
      pages[name] += by;
      if (name === "Rules") pages.Columns = 0;
      redraw();
      [words, "Next", "Previous"].map((label) => byId(`${label}-${name}`)).find((button) => !button.disabled).focus();
    },
  }, words);
  const shown = items.slice(page * size, (page + 1) * size);
  const range = `${name} ${page * size + 1} to ${page * size + shown.length} of ${items.length.toLocaleString("en")}`;
  return [shown, last > 0 && h("div.pager", h("span", range), turn("Previous", -1), turn("Next", 1))];
}

const legend = (cells) => h("p.legend", Object.keys(cellWords).filter((cell) => cells.includes(cell)).map(outcome));

// A test's own name stands at the end of its id. Its file is added only where two names are alike.
function shortNames(ids) {
  const own = (id) => id.split(/::| > /).at(-1).replace(/^test_/, "");
  const clipped = (name) => (name.length > LONGEST_HEADING ? `${name.slice(0, 14)}…${name.slice(15 - LONGEST_HEADING)}` : name);
  const isUnique = (id) => ids.every((other) => other === id || own(other) !== own(id));
  return new Map(ids.map((id) => [id, clipped(isUnique(id) ? own(id) : id.split("/").at(-1))]));
}

function matrixView(shownRules, redraw) {
  const [rows, rowPager] = paged("Rules", shownRules, redraw);
  if (!rows.length) return [h("p.muted", "No rule to show.")];
  const linked = [...new Set(rows.flatMap((rule) => rule.links.map((link) => link.id)))];
  const [columns, columnPager] = paged("Columns", linked, redraw);
  const headings = shortNames(columns);
  const row = (rule) => {
    const cells = new Map(rule.links.map((link) => [link.id, link]));
    const cell = (link) => !link ? h("td")
      : h("td", { "data-rule": rule.id, title: `${rule.id} × ${link.id}: ${cellWords[link.cell]} (${link.origin})` },
        symbol(link.cell, cellWords[link.cell]));
    const name = ruleLink(rule.id, "a", symbol(rule.state, data.words[rule.state]), h("b", rule.id), statement(rule));
    const total = h("td.total", String(rule.links.filter((link) => link.cell !== "weak").length));
    return h("tr", h("th", { scope: "row", title: statement(rule) }, name), total, columns.map((id) => cell(cells.get(id))));
  };
  return [
    rowPager,
    columnPager,
    legend(rows.flatMap((rule) => rule.links.map((link) => link.cell))),
    h("div.grid", h("table",
      h("thead", h("tr", h("td"), h("th.total", { scope: "col" }, "Links"),
        columns.map((id) => h("th", { scope: "col", title: id }, h("span", headings.get(id)))))),
      h("tbody", rows.map(row)))),
    h("p.muted.small", linked.length ? "Columns are the evals linked to these rules: those that name a rule, share its words or were measured to need it." : "No eval is linked to these rules."),
  ];
}

function evalsView(query, redraw) {
  const text = (test) => [test.id, test.about, test.input, test.checks, ...linksOfEval.get(test.id).map(([id]) => `${id} ${rules.get(id).key}`)];
  const matching = data.evals.filter((test) => !query.length || hasWords(text(test).join(" ").toLowerCase(), query));
  const rank = ({ standing }) => Object.keys(EVAL_STANDINGS).indexOf(standing);
  const [rows, pager] = paged("Evals", matching.sort((one, other) => rank(one) - rank(other)), redraw);
  if (!rows.length) return [h("p.muted", "No eval to show.")];
  const row = (test) => {
    const linked = linksOfEval.get(test.id);
    const link = ([id, cell]) => ruleLink(id, `a.outcome.${cell}`, symbol(cell, cellWords[cell]), id);
    return h("tr",
      h("th", { scope: "row" }, test.id, h("p.muted.small", brief(test))),
      h("td",
        linked.slice(0, LISTED_RULES).map(link),
        linked.length > LISTED_RULES &&
          h("details", h("summary.small", `${linked.length - LISTED_RULES} more`), linked.slice(LISTED_RULES).map(link)),
        h("p.muted.small", EVAL_STANDINGS[test.standing][0])));
  };
  const tally = Object.entries(EVAL_STANDINGS).map(([standing, [words, meaning]]) => {
    const number = matching.filter((test) => test.standing === standing).length;
    return number > 0 && h("li", h("b", `${number.toLocaleString("en")} · ${words}. `), meaning);
  });
  return [
    h("div.small", h("p.muted", `${count(matching.length, "eval")}. An eval is one test of the model's behaviour.`), h("ul.tally", tally)),
    legend(rows.flatMap((test) => linksOfEval.get(test.id).map(([, cell]) => cell))),
    pager,
    h("table.evals", h("thead", h("tr", h("th", "Eval"), h("th", "Rules"))), h("tbody", rows.map(row))),
  ];
}
