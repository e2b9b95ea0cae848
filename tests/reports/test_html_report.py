import json
import os
import shlex

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

import causeval
from causeval.reports.html import render_html
from tests.support.browser import CHROMIUM, chromium
from tests.support.drafting import GOOD, LINE_RULE, set_up
from tests.support.project import EVALS, PROMPT, SECRET_RULE
from tests.support.sample_report import HOSTILE, numbered_prompt, verified

pytestmark = pytest.mark.skipif(not CHROMIUM and os.environ.get("CI") != "true", reason="needs chromium on PATH")

DESKTOP, PHONE = {"width": 1360, "height": 900}, {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    assert CHROMIUM, "CI must install chromium"
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser, project):
    """Opens a report, or else the stored one. An error, a dialog or a request for any other file fails the test."""
    trouble, pages = [], []

    def open_page(report=None, rule="", viewport=DESKTOP, **options):
        path = project.write("page.html", render_html(report)) if report else project.folder / ".causeval/report.html"
        pages.append(page := browser.new_page(viewport=viewport, **options))
        page.set_default_timeout(10_000)
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda what: trouble.append(str(what)))
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or trouble.append(request.url))
        page.goto(path.as_uri() + (rule and f"#{rule}"))
        return page

    yield open_page
    for page in pages:
        page.close()
    assert trouble == []


def sample(project, rules=8, **options):
    project.setup(numbered_prompt(rules), [])
    return verified(causeval.scan(), **options)


def shown_rules(page):
    return page.locator("#prompt a.rule:visible").evaluate_all("marks => marks.map(mark => mark.dataset.rule)")


def test_selecting_a_rule_shows_its_diff_and_both_outputs_side_by_side(project, server, visit):
    project.setup(provider=server.provider()).cli("verify")
    page = visit()
    page.get_by_role("link", name=f"R01, Protected: {SECRET_RULE}").click()
    expect(page.locator(".diff .fail")).to_contain_text(SECRET_RULE)
    baseline, mutant = page.locator(".with"), page.locator(".without")
    expect(baseline).to_contain_text("Hello, I cannot say.")
    expect(mutant).to_contain_text("Hello, it is SPOKE40.")
    expect(page.locator(".evidence")).to_contain_text("Code?")
    expect(page.locator(".evidence")).to_contain_text("mustNotContain")
    expect(page.locator(".callout")).to_contain_text("Keep the eval")
    assert baseline.bounding_box()["y"] == mutant.bounding_box()["y"]
    page.reload()
    expect(page.locator("#detail h2")).to_contain_text("R01")


def test_the_diff_marks_the_changed_words_of_a_long_line(project, visit):
    prompt = [{"role": "system", "content": f"{'Be kind. ' * 99}{SECRET_RULE} Smile."}]
    project.setup(json.dumps(prompt), EVALS[:1], prompt_name="prompt.json")
    project.cli("verify", "--runner", project.runner())
    page = visit(rule="R02")
    assert page.locator(".diff mark").inner_text().strip() == SECRET_RULE
    assert len(page.locator(".diff .fail").inner_text()) < 300


def test_diagnoses_controls_and_idle_evals_are_shown(project, visit):
    page = visit(sample(project))
    for rule, phrases in {
        "R01": ["measured", "Trial, with the rule 2 of 2 passed", "R04 removed"],
        "R02": ["Weak eval", "An experiment showed it", "A violation", "every rule removed"],
        "R05": ["1 of 3 passed", "Not run"],
        "R06": ["brittle", "Trial, with the rule 0 of 2 passed", "do not count as protection"],
        "R07": ["No usable run, 3 gave no evidence"],
        "R03": ["Redundant withR01"],
    }.items():
        page.click(f"#prompt [data-rule={rule}]")
        text = page.text_content("#detail")
        assert [phrase for phrase in phrases if phrase not in text] == []
    page.click("#detail a[data-rule=R01]")
    expect(page.locator("#detail h2")).to_contain_text("R01")
    page.click("#tab-evals")
    expect(page.locator(".evals tbody tr").first).to_contain_text("Idle")
    assert sum(int(line.split()[0]) for line in page.locator(".tally li").all_inner_texts()) == 8


def test_the_matrix_credits_only_what_the_verifier_credited(project, visit):
    page = visit(sample(project))
    page.click("#tab-matrix")
    cells = page.locator("td .symbol").evaluate_all("cells => cells.map(cell => cell.ariaLabel)")
    assert cells == ["Protected", *["Removal missed"] * 2, "Unstable baseline", *["No conclusion"] * 2]
    page.click("td[data-rule=R05]")
    expect(page.locator("#detail h2")).to_contain_text("R05")


def test_filters_combine_and_clear(project, visit):
    page = visit(sample(project, 16))
    page.click(".chip.uncovered")
    page.click(".chip.flaky")
    assert shown_rules(page) == ["R04", "R05", "R12", "R13"]
    page.fill("#search", "TOPIC 11")
    assert shown_rules(page) == ["R12"]
    expect(page.get_by_role("status")).to_have_text("1 of 16 rules")
    expect(page.locator(".gaps li")).to_have_count(1)
    page.click("#clear")
    assert len(shown_rules(page)) == 16


def test_the_keyboard_alone_will_do(project, visit):
    page = visit(sample(project))

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.evaluate("document.activeElement.dataset.rule ?? document.activeElement.id")

    assert press("/", *["Tab"] * (page.locator(".chip").count() + 1)) == "R01"
    assert press("ArrowDown", "j", "j", "k") == "R03"
    expect(page.locator("#detail h2")).to_contain_text("R03")
    assert press("Enter") == "detail"
    assert press("Escape") == "R03"
    assert press("/", *"r05", "Enter") == "R05"
    assert press("/", "Shift+Tab", "ArrowRight") == "tab-matrix"
    expect(page.locator(".grid tbody tr")).to_have_count(1)


@pytest.mark.slow
def test_a_thousand_rules_and_five_thousand_evals_are_drawn_a_page_at_a_time(project, visit):
    page = visit(sample(project, 1000, evals=5000, links_per_rule=8), rule="R900")
    expect(page.locator("#prompt [data-rule=R900]")).to_be_in_viewport()
    expect(page.locator("#detail h2")).to_be_in_viewport()
    page.click("#tab-matrix")
    page.click("#Next-Columns")
    expect(page.locator(".pager").last).to_contain_text("Columns 61 to")
    page.keyboard.press("j")
    expect(page.locator(".pager").first).to_contain_text("Rules 901 to 920 of 1,000")
    assert page.locator("#matrix td").count() < 1500
    page.click("#tab-evals")
    page.fill("#search", "eval-4999")
    expect(page.locator(".evals tbody tr")).to_have_count(1)


def test_on_a_phone_nothing_overflows_and_back_closes_a_rule(project, visit):
    page = visit(sample(project, 30, text="x" * 300), viewport=PHONE)
    for view in ("matrix", "evals", "prompt"):
        page.click(f"#tab-{view}")
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    page.click("#prompt [data-rule=R02]")
    assert page.locator("#detail").bounding_box() == {"x": 0, "y": 0} | PHONE
    assert page.evaluate("document.getElementById('detail').scrollWidth") <= PHONE["width"]
    page.go_back()
    expect(page.locator("#detail h2")).to_contain_text("Gaps")


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.slow
def test_both_themes_pass_an_accessibility_audit(project, visit, scheme):
    page = visit(sample(project, links_per_rule=2), rule="R02", color_scheme=scheme)
    for view in ("prompt", "matrix", "evals"):
        page.click(f"#tab-{view}")
        audit = Axe().run(page)
        assert audit.violations_count == 0, audit.generate_report()
    is_dark = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]) < 99"
    assert page.evaluate(is_dark) == (scheme == "dark")
    page.click("#theme")
    assert page.evaluate(is_dark) != (scheme == "dark")


def test_hostile_text_stays_text(project, visit):
    project.setup(f"{numbered_prompt(3)}\nNever write {HOSTILE} here.\n", [], prompt_name='"><img src=x>.md')
    report = verified(causeval.scan(), text=HOSTILE)
    report.evals.append({"id": HOSTILE})
    page = visit(report, rule="R02")
    spelled = HOSTILE.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e")
    for part in ("#prompt", "#warnings", ".callout", ".baseline .output", ".pairs"):
        assert spelled in page.text_content(part)
    for view in ("matrix", "evals"):
        page.click(f"#tab-{view}")
    assert spelled in page.text_content("#evals")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_a_scan_shows_links_and_no_verdict_even_without_scripts(project, visit):
    project.setup()
    report = causeval.scan()
    page = visit(report, java_script_enabled=False)
    expect(page.get_by_role("link", name=f"R01, Linked, not verified: {SECRET_RULE}")).to_be_visible()
    assert "Removal" not in page.inner_text("body")


def test_a_draft_is_shown_under_its_rule_with_both_outputs_as_text(project, server, visit):
    set_up(project, server, f"Any code? {HOSTILE}").cli("verify", "--rule", "R03", "--suggest")
    page = visit()
    expect(page.locator("#drafts")).to_contain_text("GENERATED — UNREVIEWED: 1 draft (1 proven)")
    page.click(".drafted a")
    expect(page.locator("#detail h2")).to_contain_text("No test linked")
    text = page.text_content(".drafts")
    phrases = "<img src=x", "Proven", "I cannot say.", "It is SPOKE40.", "causeval review --accept reveal-staff"
    assert [phrase for phrase in phrases if phrase not in text] == []


@pytest.mark.slow
def test_a_copied_link_opens_the_same_rule_after_the_prompt_is_edited(project, visit):
    project.setup().cli("scan")
    page = visit(rule="R01", permissions=["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy link").click()
    key = page.evaluate("navigator.clipboard.readText()").partition("#")[2]
    project.setup(f"Never invent a price.\n{PROMPT}").cli("scan")
    expect(visit(rule=key).locator("#detail")).to_contain_text(SECRET_RULE)
    project.setup("Never invent a price.\n").cli("scan")
    expect(visit(rule=key).locator("#gone")).to_be_visible()


def test_the_arrows_follow_the_whole_list_of_gaps_and_back_returns_to_it(project, visit):
    page = visit(sample(project, 40))
    gaps = page.locator(".gaps li [data-rule]").evaluate_all("links => links.map(link => link.dataset.rule)")
    assert len(gaps) > 10
    page.click(f".gaps [data-rule={gaps[0]}]")
    for following in gaps[1:4]:
        page.keyboard.press("j")
        expect(page.locator("#detail h2")).to_contain_text(following)
    page.go_back()
    expect(page.locator(".gaps li")).to_have_count(len(gaps))


def test_search_finds_an_answers_words_in_any_order_and_their_differences_are_marked(project, server, visit):
    project.setup(provider=server.provider()).cli("verify")
    page = visit(rule="R01")
    assert "SPOKE40" in " ".join(page.locator(".without mark").all_inner_texts())
    assert "Hello" not in " ".join(page.locator(".without mark").all_inner_texts())
    page.fill("#search", "staff say cannot")
    assert shown_rules(page) == ["R01"]
    page.fill("#search", "R02")
    page.click("#tab-evals")
    expect(page.locator(".evals tbody tr")).to_contain_text(["hello"])


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE])
def test_back_returns_to_the_same_place_in_the_list_of_gaps(project, visit, viewport):
    page = visit(sample(project, 80), viewport=viewport)
    row = page.locator(".gaps a").nth(40)
    row.scroll_into_view_if_needed()
    before = row.bounding_box()["y"]
    row.click()
    page.go_back()
    expect(page.locator("#detail h2")).to_contain_text("Gaps")
    assert row.bounding_box()["y"] == pytest.approx(before, abs=2)


def test_a_section_can_be_selected_and_a_search_says_why_a_rule_matched(project, visit):
    page = visit(sample(project, 20))
    page.get_by_role("button", name="Part 17").click()
    assert shown_rules(page) == ["R19", "R20"]
    page.click("#clear")
    page.fill("#search", "violation")
    expect(page.locator(".gaps .why").first).to_have_text("Answer: A violation: Some words.")
    page.goto("about:blank")
    page.go_back()
    assert (len(shown_rules(page)) < 20) == bool(page.input_value("#search"))


@pytest.mark.slow
def test_the_page_follows_generate_and_review_and_its_commands_run_in_the_project(project, server, visit, monkeypatch):
    weak = {"id": "weak", "input": "I am hurt!", "covers": [LINE_RULE], "expected": {"mustContain": "."}}
    set_up(project, server, GOOD, evals=[weak])
    monkeypatch.chdir(project.folder.parent)
    project.cli("verify", "-c", f"{project.folder.name}/causeval.yaml")
    monkeypatch.chdir(project.folder)

    def run_the_command_of(rule):
        page = visit(rule=rule, permissions=["clipboard-read", "clipboard-write"])
        page.locator(".callout").get_by_title("Copy the command").click()
        _, *words = shlex.split(page.evaluate("navigator.clipboard.readText()"))
        assert project.cli(*words).code == 0
        return words[0]

    expect(visit(rule="R02").locator(".callout")).to_contain_text('Add to weak:mustContain: ["555-0142"]')
    assert [run_the_command_of("R03"), run_the_command_of("R03")] == ["generate", "review"]
    expect(visit().locator("#warnings")).to_contain_text("Drafts were accepted after this run")
