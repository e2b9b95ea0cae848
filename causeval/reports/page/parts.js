// The report's data, and the small pieces that every view is built from.
// Text reaches the page only as text nodes and attribute values, never as markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const rules = new Map(data.rules.map((rule) => [rule.id, rule]));
// An id such as R03 moves when the prompt is edited, so addresses use the stable key.
const rulesByKey = new Map(data.rules.map((rule) => [rule.key, rule]));
const evals = new Map(data.evals.map((test) => [test.id, test]));
const symbols = { ...data.symbols, weak: "·" };
const cellWords = { ...data.words, linked: data.verified ? "Linked, not tried" : "Linked", weak: "Too weak to count" };

// A browser would hide these characters, or obey them and reverse the direction of the text.
const UNSEEN = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

function visible(text) {
  return text.replace(UNSEEN, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

// h("p.muted", {title: "…"}, child, [children]). Empty children are left out.
function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat(Infinity).filter(Boolean)) {
    if (typeof child === "string") element.append(visible(child));
    else if (child instanceof Node) element.append(child);
    else {
      for (const [key, value] of Object.entries(child)) {
        if (typeof value === "function") element.addEventListener(key, value);
        else if (value !== false) element.setAttribute(key, visible(String(value)));
      }
    }
  }
  return element;
}

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const hasWords = (text, words) => words.every((word) => text.includes(word));
const statement = (rule) => (rule.condition ? `${rule.condition} ${rule.quote}` : rule.quote);
const symbol = (state, label) =>
  h(`i.symbol.${state}`, label ? { role: "img", "aria-label": label } : { "aria-hidden": true }, symbols[state]);
const outcome = (cell) => h(`span.outcome.${cell}`, symbol(cell), cellWords[cell]);
const ruleLink = (id, name, ...content) => h(name, { href: `#${rules.get(id)?.key ?? id}`, "data-rule": id }, content);
