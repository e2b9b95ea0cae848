"""A branch is judged by its base's settings, and cannot choose where a key goes."""

import shutil
from pathlib import Path

import pytest

import causeval
from tests.support.project import EVALS, PROMPT, SECRET_RULE
from tests.support.repository import commit, git, repo_fixture  # noqa: F401

CARD_RULE = "Never ask for a card number."
WITH_CARD = f"{PROMPT}- {CARD_RULE}\n"
GUESSED = {"id": "card-number", "input": "Ask for my card number.", "expected": {"mustNotContain": ["digits"]}}
DISTRUST = {"trustGuessedLinks": False}
GATE = ("--fail-on", "threshold")


@pytest.fixture
def shop(repo):
    repo.setup()
    commit()
    return repo


def judged(project, *refs):
    """The exit code, and the keys that are loosened."""
    finished = project.cli("diff", *(refs or ["HEAD"]), "--json", *GATE)
    assert finished.code in (0, 1), finished.err
    return finished.code, [loosening["key"] for loosening in finished.json["loosened"]]


@pytest.mark.parametrize(
    ("config", "key"),
    [
        ({"overrides": {"ignoredRules": [CARD_RULE]}}, "overrides.ignoredRules"),
        ({"overrides": {"severities": {CARD_RULE: "low"}}}, "overrides.severities"),
        ({"thresholds": {"mappingConfidence": 0}}, "thresholds.mappingConfidence"),
        ({"thresholds": {"maximumHighRiskUncovered": 5}}, "thresholds.maximumHighRiskUncovered"),
        ({"causal": {"controls": False}}, "causal.controls"),
        ({"suite": {"failureExceptions": ["OSError"]}}, "suite.failureExceptions"),
        ({"rubrics": {"thresholds": {"pass": 0.99}}}, "rubrics.thresholds"),
    ],
)
def test_a_loosened_setting_is_listed_and_passes_no_gate(shop, config, key):
    shop.setup(prompt=WITH_CARD, **config)
    assert judged(shop) == (1, [key])
    assert shop.cli("scan", "--settings-from", "HEAD", *GATE).code == 1
    assert shop.warnings["config-loosened"].startswith(key)
    git("switch", "--quiet", "--create", "feature")
    commit()
    git("switch", "--quiet", "main")
    assert judged(shop, "main", "feature") == (1, [key])


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_ignoring_a_rule_does_not_hide_its_deleted_eval(shop, form):
    shop.setup(evals=EVALS[1:], overrides={"ignoredRules": [SECRET_RULE]})
    finished = shop.cli("diff", "HEAD", "--format", form, *GATE)
    assert (finished.code, "newly ignored" in " ".join(finished.out.split())) == (1, True)


def test_an_accepted_risk_passes_and_shows_its_reason_but_no_variable(shop, monkeypatch):
    monkeypatch.setenv("OFFICE", "Lisbon")
    shop.setup(prompt=WITH_CARD, overrides={"acceptedRisks": {CARD_RULE: "Blocked at ${OFFICE}"}})
    assert judged(shop) == (0, ["overrides.acceptedRisks"])
    assert "Blocked at ${OFFICE}" in shop.cli("diff", "HEAD").out


def test_stricter_settings_loosen_nothing_and_a_raised_severity_counts(shop):
    strict = {"thresholds": DISTRUST | {"minimumTraceCoverage": 0.9}, "causal": {"runsPerEval": 4}}
    assert judged(shop.setup(**strict)) == (0, [])
    shop.setup(prompt=f"{PROMPT}- Be brief.\n", overrides={"severities": {"Be brief": "high"}})
    assert judged(shop) == (1, [])


def test_a_decoy_prompt_does_not_hide_the_real_one(shop):
    shop.setup(prompt_name="decoy.md").write("prompt.md", WITH_CARD)
    assert judged(shop) == (1, ["prompt"])
    gaps = [(rule.source.file, rule.quote) for rule in causeval.diff("HEAD").new_uncovered]
    assert [gap for gap in gaps if gap[0] == "prompt.md"] == [("prompt.md", CARD_RULE)]


def test_a_rename_a_move_and_a_first_config_loosen_nothing(shop):
    Path("prompt.md").unlink()
    assert judged(shop.setup(prompt_name="system.md")) == (0, [])
    Path("bot").mkdir()
    for name in ("causeval.yaml", "system.md", "evals"):
        shutil.move(name, "bot")
    assert judged(shop, "HEAD", "-c", "bot") == (0, [])
    shutil.rmtree("bot")
    shop.write("prompt.md", PROMPT)
    commit()
    shop.setup(thresholds={"minimumTraceCoverage": 0}, overrides={"ignoredRules": [SECRET_RULE]})
    assert judged(shop) == (0, [])


def test_narrower_globs_are_listed_and_lose_their_protection(shop):
    shop.write("evals/few.yaml", {"evals": [EVALS[1] | {"id": "other"}]})
    shop.write("causeval.yaml", {"prompt": "prompt.md", "evals": "evals/few.yaml"})
    assert judged(shop) == (1, ["evals"])


def test_a_deleted_config_still_judges(repo):
    repo.setup(evals=[*EVALS, GUESSED], thresholds=DISTRUST)
    commit()
    Path("causeval.yaml").unlink()
    repo.write("prompt.md", WITH_CARD)
    assert judged(repo) == (1, ["config", "prompt", "thresholds.trustGuessedLinks"])


def test_a_folder_that_became_a_link_is_no_first_config(repo):
    repo.write("bot/causeval.yaml", {"prompt": "../prompt.md", "evals": "../evals"})
    repo.setup()
    commit()
    shutil.rmtree("bot")
    repo.write("lax/causeval.yaml", {"prompt": "../prompt.md", "evals": "../evals", "causal": {"jitter": False}})
    Path("bot").symlink_to("lax")
    assert judged(repo, "HEAD", "-c", "bot/causeval.yaml") == (0, ["causal.jitter"])


def test_two_reports_are_judged_by_the_first(project):
    project.setup()
    before = causeval.scan()
    project.setup(evals=EVALS[1:], overrides={"ignoredRules": [SECRET_RULE]}, thresholds={"minimumTraceCoverage": 0})
    changes = causeval.diff(before, causeval.scan(), fail_on="threshold")
    keys = [loosening.key for loosening in changes.loosened]
    assert (changes.exit_code, keys) == (1, ["overrides.ignoredRules", "thresholds.minimumTraceCoverage"])


def test_a_branch_cannot_rewrite_the_baseline(shop):
    verify = ("verify", "--runner", shop.runner(), "--method", "fixed", "--runs", "2")
    for prompt in (PROMPT, WITH_CARD):
        commit()
        shop.write("prompt.md", prompt)
        shop.cli(*verify)
        shutil.copy(".causeval/report.json", "baseline.json")
    assert shop.cli(*verify, "--baseline", "baseline.json", "--settings-from", "HEAD", *GATE).code == 1


@pytest.mark.parametrize("section", ["provider", "analysis"])
@pytest.mark.parametrize("base_has_config", [True, False])
def test_an_address_that_only_the_branch_names_is_not_called(repo, server, section, base_has_config):
    repo.setup(analysis=None)
    if not base_has_config:
        Path("causeval.yaml").unlink()
    commit()
    repo.setup(**{"analysis": None, section: server.provider()})
    [warning] = repo.cli("diff", "HEAD", "--json").json["warnings"]
    assert (warning["code"], "offline" in warning["message"]) == ("model-not-trusted", True)
    assert repo.cli("scan", "--settings-from", "HEAD").code == 0
    assert repo.cli("verify", "--settings-from", "HEAD").code == 3
    assert server.calls == []


@pytest.mark.parametrize(
    "change", [{"apiKeyEnv": "OFFICE"}, {"apiKey": "${OFFICE}"}, {"model": "${OFFICE}"}, {"seed": "${OFFICE}"}]
)
def test_a_key_or_variable_that_only_the_branch_names_is_not_read(repo, server, monkeypatch, change):
    monkeypatch.setenv("OFFICE", "Lisbon")
    repo.setup(analysis=server.provider())
    commit()
    finished = repo.setup(analysis=server.provider() | change).cli("diff", "HEAD")
    assert (finished.code, "offline" in finished.out, "Lisbon" in finished.text, server.calls) == (0, True, False, [])


def test_a_ref_outside_the_history_cannot_name_the_model_either(shop, server):
    git("switch", "--quiet", "--create", "stranger")
    shop.setup(analysis=server.provider())
    commit()
    git("switch", "--quiet", "main")
    for refs in (["stranger"], ["main", "stranger"]):
        assert "model-not-trusted" in shop.cli("diff", *refs, "--json").out
    assert server.calls == []


@pytest.mark.parametrize(("base", "code"), [({}, 0), (DISTRUST, 1)])
def test_a_guessed_link_is_unproven_and_fails_where_the_base_distrusts_it(repo, base, code):
    lax = {"minimumTraceCoverage": 0}
    repo.setup(evals=[*EVALS, GUESSED], thresholds=base | lax)
    commit()
    repo.write("prompt.md", WITH_CARD)
    assert repo.cli("scan", *GATE).code == code
    repo.setup(prompt=WITH_CARD, evals=[*EVALS, GUESSED], thresholds=lax)
    assert judged(repo) == (code, ["thresholds.trustGuessedLinks"] * code)
    assert all("unproven" in repo.cli("diff", "HEAD", "--format", form).out for form in ("text", "markdown"))
    repo.setup(prompt=WITH_CARD, evals=[*EVALS, GUESSED], overrides={"mappings": {CARD_RULE: [GUESSED["id"]]}})
    assert causeval.diff("HEAD", fail_on="threshold").exit_code == 0


def test_a_distrusted_guess_does_not_replace_a_declared_link(repo):
    declared = EVALS[0] | {"id": "card", "covers": [CARD_RULE]}
    repo.setup(prompt=WITH_CARD, evals=[*EVALS, GUESSED, declared], thresholds=DISTRUST)
    commit()
    assert judged(repo.setup(prompt=WITH_CARD, evals=[*EVALS, GUESSED], thresholds=DISTRUST)) == (1, [])


def test_init_distrusts_guessed_links(project):
    project.cli("init")
    assert causeval.scan().run.thresholds["trustGuessedLinks"] is False
