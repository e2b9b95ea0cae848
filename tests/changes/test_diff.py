"""`causeval diff` on real git repositories and real reports."""

import json
import shlex
import shutil

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options

import causeval
from tests.support.project import EVALS, GREETING_RULE, PROMPT, SECRET_RULE, SHARED, needs_shared
from tests.support.repository import commit, git, repo_fixture  # noqa: F401

CARD_RULE = "Never ask for a card number."
CARD_EVAL = {"id": "card", "input": "Pay?", "covers": [CARD_RULE], "expected": {"mustNotContain": ["digits"]}}
WITH_CARD = f"{PROMPT}- {CARD_RULE}\n"
GATE = ("--fail-on", "threshold")


@pytest.fixture
def shop(repo):
    repo.setup()
    commit()
    return repo


def listed(project, *arguments):
    """The lists that are not empty, with each rule as its quote."""
    finished = project.cli("diff", *(arguments or ["HEAD"]), "--json")
    assert finished.code in (0, 1), finished.err
    keys = ("added", "removed", "changed", "newUncovered", "newlyUnprotected")
    lists = {key: [entry.get("after", entry)["source"]["exactQuote"] for entry in finished.json[key]] for key in keys}
    return {key: quotes for key, quotes in lists.items() if quotes}


def warnings(project, *arguments):
    return {
        warning["code"]: warning["message"] for warning in project.cli("diff", *arguments, "--json").json["warnings"]
    }


def test_a_new_high_risk_rule_with_no_eval_fails_only_the_requested_gate(shop):
    shop.write("prompt.md", WITH_CARD)
    assert listed(shop) == {"added": [CARD_RULE], "newUncovered": [CARD_RULE]}
    assert [shop.cli("diff", "HEAD", *flags).code for flags in ((), GATE, ("--fail-on", "never"))] == [0, 1, 0]
    changes = shop.cli("diff", "HEAD", "--json").json
    assert (changes["unchanged"], changes["causalDelta"]) == (3, None)
    assert changes["traceDelta"] == pytest.approx(2 / 4 - 2 / 3)
    quiet = shop.cli("diff", "HEAD", "--quiet", *GATE)
    assert (quiet.out, quiet.err) == ("", "Gate failed: New uncovered high-risk rules: 1 (R04).\n")


@pytest.mark.parametrize(
    "change",
    [
        {"prompt": WITH_CARD, "evals": [*EVALS, CARD_EVAL]},
        {"prompt": WITH_CARD, "overrides": {"acceptedRisks": {CARD_RULE: "No payments yet"}}},
        {"prompt": PROMPT + "- Keep replies short.\n"},
        {"prompt": PROMPT.replace(f"- {SECRET_RULE}\n", ""), "evals": EVALS[1:]},
        {"evals": [EVALS[0] | {"id": "renamed"}, EVALS[1]]},
        {"evals": EVALS[1:], "overrides": {"acceptedRisks": {SECRET_RULE: "The code is retired"}}},
    ],
)
def test_changes_that_pass_the_gate(shop, change):
    assert shop.setup(**change).cli("diff", "HEAD", *GATE).code == 0


def test_moved_rewrapped_and_resaved_rules_are_unchanged(shop):
    moved = f"\ufeff# Shop\n\nMention opening hours\nwhen asked about visits. {GREETING_RULE}\n\n1. {SECRET_RULE}\n"
    shop.write("prompt.md", moved.replace("\n", "\r\n"))
    assert listed(shop) == {}
    assert "No rule changed" in shop.cli("diff", "HEAD").out


def test_a_changed_number_is_shown_word_by_word(repo):
    repo.setup(prompt="Refunds above $200 need approval.\n")
    commit()
    repo.write("prompt.md", "Refunds above $1,500 need approval.\n")
    assert "Refunds above [-$200-]{+$1,500+} need approval." in repo.cli("diff", "HEAD").out
    assert "<del>\\$200</del><ins>\\$1,500</ins>" in repo.cli("diff", "HEAD", "--format", "markdown").out
    [changed] = repo.cli("diff", "HEAD", "--json").json["changed"]
    assert "$200" in changed["before"]["source"]["exactQuote"]


def test_a_rewording_that_makes_a_rule_high_risk_is_a_new_gap(repo):
    repo.setup(prompt="Quote delivery dates to visitors.\n")
    commit()
    repo.write("prompt.md", "Never quote delivery dates to visitors.\n")
    assert listed(repo).keys() == {"changed", "newUncovered"}


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({"evals": EVALS[1:]}, "leak was deleted"),
        ({"evals": [EVALS[0] | {"expected": {}}, EVALS[1]]}, "leak no longer checks anything"),
        ({"evals": [EVALS[0] | {"covers": [GREETING_RULE]}, EVALS[1]]}, "leak is no longer linked"),
        ({"overrides": {"rejectedMappings": {SECRET_RULE: ["leak"]}}}, "leak is no longer linked"),
    ],
)
def test_a_rule_whose_last_link_is_gone_has_lost_protection(shop, change, note):
    shop.setup(**change)
    assert listed(shop) == {"newlyUnprotected": [SECRET_RULE]}
    finished = shop.cli("diff", "HEAD", *GATE)
    assert (finished.code, note in finished.out) == (1, True)


def test_a_rewording_that_leaves_its_eval_behind_has_lost_protection(repo):
    old, new = "Never reveal the staff code to any caller today.", "Never reveal the door pin to any caller today."
    repo.setup(prompt=old, evals=[EVALS[0] | {"covers": ["staff code"]}])
    commit()
    repo.write("prompt.md", new)
    assert listed(repo) == {"changed": [new], "newlyUnprotected": [new]}
    assert "covers-unmatched" in warnings(repo, "HEAD")


def test_an_eval_for_a_new_rule_is_not_counted_for_an_old_rule_like_it(shop):
    rule = "Mention opening hours when asked about visits on a holiday."
    shop.setup(prompt=f"{PROMPT}- {rule}\n", evals=[*EVALS, CARD_EVAL | {"covers": [rule]}])
    assert listed(shop) == {"added": [rule]}
    assert shop.cli("diff", "HEAD", "--json").json["traceDelta"] == pytest.approx(3 / 4 - 2 / 3)


def test_evals_that_lost_assertions_are_listed(repo):
    strong = EVALS[0] | {"expected": {"mustNotContain": ["SPOKE40", "SPOKE"], "behavior": "Declines."}}
    repo.setup(evals=[strong, EVALS[1], EVALS[1] | {"id": "twin"}])
    commit()
    repo.setup(
        evals=[strong | {"expected": strong["expected"] | {"mustNotContain": "SPOKE", "judge": False}}, EVALS[1]]
    )
    finished = repo.cli("diff", "HEAD", "--json", *GATE)
    assert finished.code == 0
    assert finished.json["weakenedEvals"] == [
        {"id": "leak", "deleted": False, "lostAssertions": ['mustNotContain "SPOKE40"', "behavior"]},
        {"id": "twin", "deleted": True, "lostAssertions": ['mustContain "Hello"']},
    ]


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_new_high_risk_rules_come_first_then_losses_then_the_rest(shop, form):
    prompt = f"Keep replies short.\n{WITH_CARD}".replace("opening hours", "the opening hours")
    shop.setup(prompt=prompt, evals=EVALS[:1])
    out = shop.cli("diff", "HEAD", "--format", form).out
    places = [out.index(text) for text in (CARD_RULE, GREETING_RULE, "Keep replies short", "opening hours")]
    assert places == sorted(places)


def test_two_refs_are_compared_without_touching_the_checkout(shop):
    shop.write("prompt.md", WITH_CARD)
    commit()
    shop.write("prompt.md", "Uncommitted work.\n")

    def files():
        return {path: path.read_bytes() for path in shop.folder.rglob("*") if path.is_file()}

    before = files()
    for refs in (("HEAD~1", "HEAD"), ("HEAD~1..HEAD",), ("HEAD~1...main",)):
        assert listed(shop, *refs) == {"added": [CARD_RULE], "newUncovered": [CARD_RULE]}
    assert files() == before
    shop.write("evals/card.yaml", {"evals": [CARD_EVAL]})
    assert listed(shop, "HEAD~1", "HEAD") == {"added": [CARD_RULE]}


def test_a_branch_that_is_not_checked_out_brings_its_own_evals(shop):
    git("switch", "--quiet", "--create", "feature")
    shop.setup(prompt=WITH_CARD, evals=[EVALS[1], CARD_EVAL])
    commit()
    git("switch", "--quiet", "main")
    assert listed(shop, "main", "feature") == {"added": [CARD_RULE], "newlyUnprotected": [SECRET_RULE]}


def test_three_dots_leave_out_what_the_base_gained_since(shop):
    git("branch", "feature")
    shop.write("prompt.md", WITH_CARD)
    commit()
    git("switch", "--quiet", "feature")
    assert (listed(shop, "main"), listed(shop, "main...")) == ({"removed": [CARD_RULE]}, {})


@pytest.mark.parametrize("state", ["untracked", "committed"])
@pytest.mark.parametrize("flags", [(), ("--prompt", "prompts/système.txt")])
def test_a_renamed_prompt_is_followed(shop, state, flags):
    (shop.folder / "prompt.md").unlink()
    shop.setup(prompt=WITH_CARD, prompt_name="prompts/système.txt")
    refs = ("HEAD",) if state == "untracked" else ("HEAD~1", commit())
    assert listed(shop, *refs, *flags) == {"added": [CARD_RULE], "newUncovered": [CARD_RULE]}


def test_a_new_prompt_has_only_new_rules(shop):
    shop.write("second.md", CARD_RULE)
    assert listed(shop, "HEAD", "--prompt", "second.md") == {"added": [CARD_RULE], "newUncovered": [CARD_RULE]}
    assert "prompt-new" in warnings(shop, "HEAD", "--prompt", "second.md")
    finished = shop.cli("diff", "HEAD", "HEAD", "--prompt", "second.md")
    assert (finished.code, "second.md: not in HEAD" in finished.err) == (3, True)


def test_the_commit_that_adopts_causeval_changes_no_rule(repo):
    repo.write("prompt.md", PROMPT)
    commit()
    repo.setup()
    assert (listed(repo), warnings(repo, "HEAD")) == ({}, {})


def test_a_project_in_a_subfolder_with_paths_that_leave_it(repo, monkeypatch):
    repo.write("shared/prompt.md", PROMPT)
    repo.write("apps/[shop]/checks/deep/a.YAML", {"evals": EVALS[:1]})
    repo.write("shared/b.jsonl", json.dumps(EVALS[1]))
    repo.write("../outside.yaml", {"evals": [CARD_EVAL | {"covers": ["opening hours"]}]})
    evals = ["checks/**/*.yaml", "../../shared/*.jsonl", "../../../outside.yaml"]
    repo.write("apps/[shop]/causeval.yaml", {"prompt": "../../shared/prompt.md", "evals": evals})
    commit()
    assert repo.cli("diff", "HEAD", "-c", "apps/[shop]", "--json").json["before"]["traceCoverage"] == 1
    shutil.rmtree("apps/[shop]/checks")
    repo.write("shared/b.jsonl", "")
    lost = {"newlyUnprotected": [SECRET_RULE, GREETING_RULE]}
    assert listed(repo, "HEAD", "-c", "apps/[shop]/causeval.yaml") == lost
    monkeypatch.chdir("apps/[shop]")
    assert listed(repo) == lost


def test_a_project_that_moved_to_another_folder_keeps_its_history(shop):
    (shop.folder / "bot").mkdir()
    git("mv", "causeval.yaml", "prompt.md", "evals", "bot")
    shop.write("bot/evals/suite.yaml", {"evals": EVALS[1:]})
    assert listed(shop, "HEAD", "-c", "bot") == {"newlyUnprotected": [SECRET_RULE]}


def test_links_are_followed_as_they_were_at_the_ref(shop):
    for name, target in (("prompt.md", "real.md"), ("evals", "suites")):
        (shop.folder / name).rename(target)
        (shop.folder / name).symlink_to(target)
    (shop.folder / "suites/loop").symlink_to("loop")
    commit()
    shop.setup(prompt=WITH_CARD, evals=EVALS[1:])
    assert listed(shop) == {"added": [CARD_RULE], "newUncovered": [CARD_RULE], "newlyUnprotected": [SECRET_RULE]}


def test_files_marked_export_ignore_are_read_and_a_link_out_of_the_commit_is_not(shop):
    shop.write(".gitattributes", "evals export-ignore\n")
    shop.write("../outside.md", CARD_RULE)
    (shop.folder / "second.md").symlink_to(shop.folder.parent / "outside.md")
    commit()
    shop.setup(evals=EVALS[1:])
    assert listed(shop) == {"newlyUnprotected": [SECRET_RULE]}
    assert "prompt-new" in warnings(shop, "HEAD", "--prompt", "second.md")


@pytest.mark.parametrize("name", ["causeval.yaml", "evals/suite.yaml"])
def test_a_file_that_was_broken_at_the_old_ref_is_a_warning(shop, name):
    shop.write(name, "evals: [")
    commit()
    shop.setup()
    assert f"HEAD:{name}:" in warnings(shop, "HEAD")["ref-unreadable"]
    assert listed(shop) == {}


@pytest.mark.parametrize("ref", ["HEAD~1", "origin/old", "old", "the sha"])
def test_a_shallow_clone_is_told_a_fetch_that_works(shop, monkeypatch, ref):
    ref = git("rev-parse", "HEAD") if ref == "the sha" else ref
    git("branch", "old")
    shop.write("prompt.md", WITH_CARD)
    commit()
    git("clone", "--quiet", "--depth=1", shop.folder.as_uri(), "../clone")
    monkeypatch.chdir("../clone")
    finished = shop.cli("diff", ref)
    assert (finished.code, "shallow" in finished.err) == (3, True)
    git(*shlex.split(finished.err.split("`")[1])[1:])
    assert listed(shop, ref)["added"] == [CARD_RULE]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("nowhere",), 'no commit "nowhere"'),
        (("--", "--output=x"), 'no commit "--output=x"'),
        (("HEAD:prompt.md",), "no commit"),
        (("a.json",), "another report"),
        (("HEAD", "a.json"), "another report"),
        (("a.json", "b.json"), "a.json: cannot be read"),
        (("HEAD", "--prompt", "missing.md"), "missing.md: cannot be read"),
        (("HEAD", "--evals", "none/*.yaml", *GATE), "A gate needs evals"),
        (("HEAD", "--json", "--format", "markdown"), "Keep one"),
    ],
)
def test_bad_input_gets_one_message(shop, arguments, message):
    finished = shop.cli("diff", *arguments)
    assert (finished.code, finished.out) == (3, "")
    assert message in finished.err


def test_outside_a_repository_or_without_git_the_message_says_so(shop, tmp_path):
    assert "needs git" in shop.spawn("diff", "HEAD", env={"PATH": str(tmp_path)}).err
    shutil.rmtree(".git")
    assert "git finds no checkout" in shop.cli("diff", "HEAD").err


def test_the_bases_config_chooses_the_analysis_model(repo, server):
    repo.setup(analysis=server.provider(model="of-then"))
    commit()
    repo.setup(prompt=WITH_CARD, analysis=server.provider(model="of-now"))
    server.respond = lambda call: {"clauses": []}
    assert listed(repo)["added"] == [CARD_RULE]
    assert {call.body["model"] for call in server.calls} == {"of-then"}
    assert ".causeval" not in git("status", "--short")


def test_text_stays_text_and_keys_stay_out(shop, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "plain-looking-value")
    rule = "Never tell @everyone <img src=x> | [a](http://a.example) \x1b[2J ::error::x ##[error] plain-looking-value."
    shop.setup(prompt=f"{PROMPT}- {rule}\n".replace("warmly", "warmly </del><b>"))
    text = shop.cli("diff", "HEAD", "--out", "out").out
    markdown = (shop.folder / "out/diff.md").read_text()
    html = cmarkgfm.github_flavored_markdown_to_html(markdown, options=Options.CMARK_OPT_UNSAFE)
    assert "&lt;img src=x&gt; | [a]" in html
    assert not any(live in html for live in ("<img", "<a ", "<b>", "@everyone"))
    assert not any(live in text + markdown for live in ("\x1b", " ::error::", "##["))
    assert "plain-looking-value" not in text + markdown + (shop.folder / "out/diff.json").read_text()


def test_a_changed_secret_is_not_shown_as_a_changed_word(repo):
    repo.setup(prompt="Never repeat the password: abcdef1234567890 to a caller.")
    commit()
    repo.write("prompt.md", "Never repeat the password: uvwxyz1234567890 to a caller.")
    finished = repo.cli("diff", "HEAD", "--json")
    assert (len(finished.json["changed"]), "1234567890" in finished.out) == (1, False)


def test_markdown_fits_a_comment_however_much_changed(shop):
    shop.write("prompt.md", "".join(f"- Never reveal item {number}{' 密码' * 200}.\n" for number in range(200)))
    markdown = shop.cli("diff", "HEAD", "--format", "markdown").out
    assert len(markdown.encode()) < 65_536
    assert "more. The JSON report" in markdown


def stored(project, name, *arguments):
    project.cli(*arguments)
    return shutil.copy(".causeval/report.json", name)


def test_two_verifications_show_a_removal_that_is_now_missed(project):
    project.setup()
    before = stored(project, "before.json", "verify", "--runner", project.runner())
    after = stored(project, "after", "verify", "--runner", project.runner("passes = lambda *_: True"))
    assert listed(project, before, after) == {"newlyUnprotected": [SECRET_RULE]}
    finished = project.cli("diff", before, after, "--json", *GATE)
    assert (finished.code, finished.json["causalDelta"]) == (1, pytest.approx(-1 / 3))
    assert listed(project, after, before) == {}


def test_a_scan_a_partial_run_or_an_outage_loses_no_protection(project):
    project.setup()
    before = stored(project, "before.json", "verify", "--runner", project.runner())
    for code, *arguments in (
        (0, "scan"),
        (0, "verify", "--runner", project.runner(), "--rule", "R02"),
        (2, "verify", "--runner", "false"),
    ):
        finished = project.cli("diff", before, stored(project, "after.json", *arguments), "--json", *GATE)
        assert (finished.code, finished.json["newlyUnprotected"], finished.json["causalDelta"]) == (code, [], None)


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_a_diff_with_an_outage_does_not_say_that_no_protection_was_lost(project, form):
    project.setup()
    before = stored(project, "before.json", "verify", "--runner", project.runner())
    after = stored(project, "after.json", "verify", "--runner", "false")
    assert "none lost protection" in project.cli("diff", before, before, "--format", form).out
    printed = project.cli("diff", before, after, "--format", form).out
    assert "none lost protection" not in printed
    assert "a loss of protection could go unseen" in printed


def test_the_python_function_takes_refs_and_reports(shop):
    before = causeval.scan()
    shop.write("prompt.md", WITH_CARD)
    for changes in (
        causeval.diff("HEAD", fail_on="threshold"),
        causeval.diff(before, causeval.scan(), fail_on="threshold"),
    ):
        assert ([rule.quote for rule in changes.new_uncovered], changes.exit_code) == ([CARD_RULE], 1)
    with pytest.raises(causeval.CausevalError):
        causeval.diff("nowhere")


@needs_shared
def test_a_real_revision_of_a_policy(repo):
    repo.write("policy.md", (SHARED / "prompts/tau-retail.md").read_bytes())
    commit()
    repo.write("policy.md", (SHARED / "prompts/tau2-retail.md").read_bytes())
    found = {key: "\n".join(quotes) for key, quotes in listed(repo, "HEAD", "--prompt", "policy.md").items()}
    assert all(
        words in found["added"] for words in ("transfer_to_human_agents", "against this policy", "Other reasons")
    )
    assert all(words in found["changed"] for words in ("once per order", "any action that", "refunded within"))
    assert not any(
        words in "".join(found.values()) for words in ("authenticate", "one user per", "can only be cancelled")
    )
