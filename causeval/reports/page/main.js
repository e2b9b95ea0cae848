// What is selected and filtered, and the keys and clicks that change it.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const detail = byId("detail");
const tabs = all("[role=tab]");
const chips = all(".chip");
const narrow = matchMedia("(max-width: 959px)");
const sections = all(".section");
const toggles = [...chips, ...sections];

let view = "prompt";
let shown = data.rules;
let selected = null;
let tabStop = null;
// After a rule is opened from the list of gaps, the arrows follow that list.
let followsGaps = false;
// Where the list and the page were scrolled to when a rule was opened.
let placeInList = null;

const query = () => byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
const isPressed = (chip) => chip?.getAttribute("aria-pressed") === "true";
const anchorOf = (id) => all("a[data-rule]", byId(view)).find((anchor) => anchor.dataset.rule === id);

function applyFilters() {
  const states = chips.filter(isPressed).map((chip) => chip.dataset.state).filter(Boolean);
  const highRiskOnly = isPressed(byId("high-risk"));
  const wanted = query();
  const inSections = new Set(sections.filter(isPressed).flatMap((button) => data.sections[button.dataset.section] ?? []));
  shown = data.rules.filter((rule) => (!states.length || states.includes(rule.state)) && (!highRiskOnly || rule.highRisk)
    && (!inSections.size || inSections.has(rule.id)) && matchesSearch(rule, wanted));
  placeInList = null;
  const ids = new Set(shown.map((rule) => rule.id));
  const isFiltered = shown.length < rules.size;
  for (const sheet of all(".sheet")) {
    const lines = all(".line", sheet);
    for (const line of lines) {
      const marks = all(".rule", line);
      for (const mark of marks) mark.classList.toggle("dimmed", !ids.has(mark.dataset.rule));
      const isFound = wanted.length > 0 && !toggles.some(isPressed) && hasWords(line.textContent.toLowerCase(), wanted);
      line.hidden = isFiltered && !isFound && !marks.some((mark) => ids.has(mark.dataset.rule));
    }
    sheet.hidden = lines.every((line) => line.hidden);
  }
  for (const name in pages) pages[name] = 0;
  drawView();
  if (!selected) drawDetail();
  backToTop();
}

function drawView() {
  for (const tab of tabs) {
    const name = tab.getAttribute("aria-controls");
    tab.setAttribute("aria-selected", name === view);
    tab.tabIndex = name === view ? 0 : -1;
    byId(name).hidden = name !== view;
  }
  byId("filters").hidden = view === "evals";
  byId("matches").hidden = view === "evals" || !(query().length || toggles.some(isPressed));
  byId("matches").firstChild.textContent = `${shown.length.toLocaleString("en")} of ${count(rules.size, "rule")}`;
  if (view !== "prompt") {
    const parts = view === "matrix" ? matrixView(shown, drawView) : evalsView(query(), drawView);
    byId(view).replaceChildren(...parts.filter(Boolean));
  }
  markSelection();
}

function markSelection() {
  for (const mark of all(".views .selected")) {
    mark.classList.remove("selected");
    mark.removeAttribute("aria-current");
  }
  for (const mark of selected ? all(`.views [data-rule="${CSS.escape(selected)}"]`) : []) {
    mark.classList.add("selected");
    mark.setAttribute("aria-current", true);
  }
  // The prompt is one stop for Tab, however many rules it has; arrows move within it.
  const reachable = all("#prompt a.rule:not(.dimmed)");
  const stop = reachable.find((anchor) => anchor.dataset.rule === selected) ?? (reachable.includes(tabStop) ? tabStop : reachable[0]);
  if (tabStop) tabStop.tabIndex = -1;
  if ((tabStop = stop)) tabStop.tabIndex = 0;
}

function drawDetail() {
  const focused = detail.contains(document.activeElement) && document.activeElement;
  const parts = selected ? rulePanel(rules.get(selected), { step, close, widen }) : gapsPanel(new Set(shown.map((rule) => rule.id)), query(), toggles.some(isPressed));
  detail.replaceChildren(...parts);
  detail.scrollTop = 0;
  detail.classList.toggle("open", Boolean(selected));
  // On a phone the panel covers the page, which must then take no focus.
  const covers = Boolean(selected) && narrow.matches;
  for (const region of all(".job, .top, .views, footer")) region.inert = covers;
  if (focused || covers) {
    const same = focused && all("button", detail).find((button) => button.title === focused.title);
    (same || detail).focus({ preventScroll: true });
  }
}

// `way` is how the address changes: "pushState" adds a step that Back undoes.
function select(id, way) {
  const before = selected;
  selected = rules.has(id) ? id : null;
  if (selected && !before) placeInList = { list: detail.scrollTop, page: scrollY };
  byId("gone").hidden = true;
  const index = shown.indexOf(rules.get(id));
  const page = Math.floor(index / PAGE_SIZES.Rules);
  if (view === "matrix" && index >= 0 && page !== pages.Rules) {
    Object.assign(pages, { Rules: page, Columns: 0 });
    drawView();
  }
  markSelection();
  drawDetail();
  if (before && !selected) returnToList(before);
  const address = location.href.split("#")[0] + (selected ? `#${rules.get(selected).key}` : "");
  if (address !== location.href && (selected || way === "pushState")) history[way](null, "", address);
}

// On a phone the list leaves the page while a rule is open, so the browser cannot keep the place itself.
function returnToList(id) {
  if (!placeInList) return;
  detail.scrollTop = placeInList.list;
  if (narrow.matches || followsGaps) scrollTo(0, placeInList.page);
  if (followsGaps) all(".gaps a", detail).find((link) => link.dataset.rule === id)?.focus();
}

function widen() {
  document.querySelector("main").classList.toggle("wide");
}

// The toolbar stays in sight, so what it shows can change while the page is scrolled far down.
function backToTop() {
  const views = document.querySelector(".views");
  if (views.getBoundingClientRect().top >= 0) return;
  views.scrollIntoView();
  reveal(selected);
}

function reveal(id) {
  anchorOf(id)?.scrollIntoView({ block: "nearest" });
}

function step(by) {
  const from = selected ?? document.activeElement.dataset?.rule;
  const order = followsGaps && data.gaps.includes(from) ? data.gaps.map((id) => rules.get(id)) : data.rules;
  const here = order.indexOf(rules.get(from));
  const visibleRules = new Set(shown);
  const onward = by > 0 ? order.slice(here + 1) : order.slice(0, Math.max(here, 0)).reverse();
  const next = onward.find((rule) => visibleRules.has(rule));
  if (!next) return;
  const inDetail = detail.contains(document.activeElement);
  select(next.id, selected ? "replaceState" : "pushState");
  if (!inDetail) anchorOf(next.id)?.focus({ preventScroll: true });
  reveal(next.id);
}

function close() {
  const id = selected;
  select(null, "pushState");
  if (!followsGaps) anchorOf(id)?.focus();
}

function showView(tab) {
  view = tab.getAttribute("aria-controls");
  if (selected) pages.Rules = Math.floor(Math.max(shown.indexOf(rules.get(selected)), 0) / PAGE_SIZES.Rules);
  drawView();
  backToTop();
  tab.focus();
}

function onClick(event) {
  const target = event.target.closest("[data-rule]");
  if (!target || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const inDetail = detail.contains(target);
  followsGaps = Boolean(target.closest(".gaps:not(.drafted)"));
  select(target.dataset.rule, "pushState");
  if (inDetail && !narrow.matches) reveal(selected);
  // A click without a pointer is the Enter key.
  if (!event.detail) detail.focus({ preventScroll: true });
}

function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target === byId("search")) {
    if (key === "Enter" && !event.isComposing) anchorOf(shown[0]?.id)?.focus();
    return;
  }
  const onRule = target.matches("#prompt a, #matrix a");
  const sideways = { ArrowRight: 1, ArrowLeft: -1 }[key];
  if (key === "j" || (key === "ArrowDown" && onRule)) step(1);
  else if (key === "k" || (key === "ArrowUp" && onRule)) step(-1);
  else if (key === "Escape" && selected) close();
  else if (key === "/") byId("search").focus();
  else if (sideways && tabs.includes(target)) showView(tabs.at((tabs.indexOf(target) + sideways) % tabs.length));
  else return;
  event.preventDefault();
}

function followAddress() {
  const name = location.hash.slice(1);
  select(rulesByKey.get(name)?.id ?? name, "replaceState");
  byId("gone").hidden = !name || Boolean(selected);
  reveal(selected);
}

for (const mark of all("#prompt a.rule")) mark.tabIndex = -1;
for (const tab of tabs) tab.addEventListener("click", () => showView(tab));
for (const chip of toggles) {
  chip.addEventListener("click", () => {
    chip.setAttribute("aria-pressed", !isPressed(chip));
    applyFilters();
  });
}
byId("search").addEventListener("input", applyFilters);
byId("clear").addEventListener("click", () => {
  for (const chip of toggles) chip.setAttribute("aria-pressed", false);
  byId("search").value = "";
  applyFilters();
  tabs.find((tab) => tab.tabIndex === 0).focus();
});
byId("theme").addEventListener("click", () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
});
document.addEventListener("click", onClick);
document.addEventListener("keydown", onKey);
addEventListener("hashchange", followAddress);
narrow.addEventListener("change", drawDetail);
// A browser may put the old words back into the search box after it has run this script.
addEventListener("pageshow", () => query().length && applyFilters());
history.scrollRestoration = "manual";
drawView();
followAddress();
