import json

import pytest
import yaml

from causeval.pipeline.opening import open_project
from causeval.project.documents import load_document
from causeval.project.options import Options
from causeval.rubrics.rubric import Params
from causeval.suites.promptfoo.config import PromptfooConfig
from causeval.suites.promptfoo.narrowing import narrowed
from causeval.suites.promptfoo.tests import Cases
from tests.support.promptfoo import CONFIG, needs_promptfoo

PROMPTS = [{"raw": "Never lie. {{q}}", "label": "desk:new"}, {"raw": "Be brief. {{q}}", "label": "old"}]
PROVIDERS = [{"id": "echo", "label": "large"}, {"openai:chat:small": {"label": "small"}}]
CHECK = {"type": "contains", "value": "lie"}
TESTS = [
    {"description": "free", "assert": [CHECK]},
    {"description": "by group", "prompts": ["desk", "old"], "providers": ["la*", "small"], "assert": [CHECK]},
    {"description": "other prompt", "prompts": ["old"], "assert": [CHECK]},
    {"description": "other provider", "providers": ["small"], "assert": [CHECK]},
    {"description": "best", "assert": [CHECK, {"type": "select-best", "value": "kindest"}]},
    {"description": "top score", "assert": [CHECK, {"type": "max-score"}]},
    {"description": "ranking alone", "assert": [{"type": "select-best", "value": "kindest"}]},
]
KEPT = ["free", "by group", "best", "top score"]


def said(finished):
    return " ".join(finished.err.split())


def tied(project, **more):
    project.write("models.yaml", PROVIDERS)
    project.write("tests.yaml", TESTS)
    project.write(CONFIG, {"prompts": PROMPTS, "providers": "file://models.yaml", "tests": "file://tests.yaml"} | more)
    return Options(promptfoo=CONFIG, promptfoo_prompt="desk:new", promptfoo_provider="large")


def narrow(path, prompt=None, provider=None):
    config = PromptfooConfig(path)
    choices = [choices[index] for choices, index in ((config.prompts, prompt), (config.providers, provider)) if index]
    return {file.name: text for file, text in narrowed(config, Cases(config, choices), choices, load_document).items()}


def test_providers_in_a_file_are_listed_and_one_is_kept(project):
    tied(project)
    finished = project.cli("verify", "--promptfoo", CONFIG, "--promptfoo-prompt", 1, "--promptfoo-provider", "x")
    assert finished.code == 3
    assert "does not single out a provider" in said(finished) and "--promptfoo-provider 2 # small" in said(finished)
    assert yaml.safe_load(narrow(project.folder / CONFIG, provider=1)["models.yaml"]) == PROVIDERS[1:]


def test_only_tests_that_can_run_with_the_choice_are_evals(project):
    opened = open_project(tied(project))
    assert [case.id for case in opened.suite.evals] == KEPT
    project.cli("scan", "--promptfoo", CONFIG, "--promptfoo-prompt", 1)
    assert [warning["code"] for warning in project.report["warnings"]].count("promptfoo-tests-left-out") == 2


@pytest.mark.slow
@needs_promptfoo
def test_the_real_tool_runs_tied_and_ranking_tests_with_the_choice_alone(project):
    project.write("more.js", 'module.exports = () => [{vars: {q: ""}, prompts: ["old", "desk"]}];')
    options = tied(project, tests=["file://tests.yaml", "file://more.js"])
    opened = open_project(options)
    runner = opened.adapter.make_runner(opened.for_adapter, opened.suite, None)
    mutant = {name: text.replace("Never lie.", "Well.") for name, text in opened.texts.items()}
    outcomes = runner.run(mutant, [*KEPT, "unlisted tests"], 1)
    runner.close()
    assert [outcome.status for outcome in outcomes] == [*["fail"] * 4, "pass"], "\n".join(map(str, outcomes))
    assert {outcome.output.strip() for outcome in outcomes} == {"Well."}


def test_a_provider_that_tests_name_as_their_grader_stays_and_runs_no_test(project):
    tied(project, defaultTest={"assert": [{"type": "llm-rubric", "value": "Kind", "provider": "small"}]})
    config = PromptfooConfig(project.folder / CONFIG)
    files = narrowed(config, Cases(config, config.providers[:1]), config.providers[:1], load_document)
    assert yaml.safe_load(files[config.path])["providers"][1] == {
        "openai:chat:small": {"label": "small", "prompts": []}
    }


def test_values_keep_the_form_that_gives_them_their_type(project):
    values = "{a: Why?, b: 12:30, c: '1', d: 1e3, e: no, f: , g: &x 0o7, h: &x é}"
    project.write(CONFIG, f"tests: [{{vars: {values}}}]\n<<: {{prompts: [Be kind., é😀. Never lie.]}}\n")
    text = narrow(project.folder / CONFIG, prompt=1)[CONFIG]
    for line in ['"a": Why?', '"b": 12:30', '"c": "1"', '"d": 1e3', '"e": no', '"f":', '"g": 0o7']:
        assert line in map(str.strip, text.splitlines())
    assert yaml.safe_load(text)["prompts"] == ["é😀. Never lie."]


def test_a_prompt_is_found_in_any_yaml_that_loads(project):
    project.write(CONFIG, "tests: [{vars: {a: é😀 Why?, b: &x 1, c: &x 2}}]\r\nprompts: [Never lie.]\r\n")
    assert project.cli("scan", "--promptfoo", CONFIG).code == 0
    assert [rule["source"]["lineStart"] for rule in project.report["rules"]] == [2]


def test_one_file_of_a_pattern_keeps_its_settings(project):
    for name in "ab":
        project.write(f"p/{name}.md", "Never lie.")
    entry = {"raw": "file://p/*.md", "label": "desk", "config": {"seed": 1}}
    project.write("c.json", json.dumps({"prompts": [entry]}))
    assert json.loads(narrow(project.folder / "c.json", prompt=1)["c.json"])["prompts"] == [
        {"raw": "file://p/b.md", "label": "desk: p/b.md", "config": {"seed": 1}}
    ]


@pytest.mark.parametrize("more", [{}, {"prompts": ["Never lie."]}])
def test_a_red_team_config_says_to_generate_its_tests(project, more):
    project.write(CONFIG, {"targets": ["echo"], "redteam": {"plugins": ["pii"]}} | more)
    finished = project.cli("scan", "--promptfoo", CONFIG)
    assert finished.code == 3 and "promptfoo redteam generate" in said(finished)


@pytest.mark.parametrize(("separator", "name"), [(";", "semicolons"), ("\t", "tabs")])
def test_a_csv_with_another_separator_is_named_or_read_as_promptfoo_is_told_to(project, monkeypatch, separator, name):
    project.write("t.csv", "q;__Expected;__description\nWhy;contains: so;reason\n".replace(";", separator))
    project.write(CONFIG, {"prompts": ["Never lie."], "tests": "file://t.csv"})
    finished = project.cli("scan", "--promptfoo", CONFIG)
    assert finished.code == 3 and name in said(finished)
    monkeypatch.setenv("PROMPTFOO_CSV_DELIMITER", separator)
    assert project.cli("scan", "--promptfoo", CONFIG).code == 0
    assert [case["id"] for case in project.report["evals"]] == ["reason"]
    assert "promptfoo-columns-unread" in project.warnings


@pytest.mark.parametrize(("word", "code"), [("Offline", 0), ("none", 3)])
def test_the_analysis_word_is_read_in_any_case_or_explained(project, word, code):
    project.write("p.md", "Never lie.")
    project.write("causeval.yaml", f"prompt: p.md\nanalysis: {word}\n")
    finished = project.cli("scan")
    assert finished.code == code
    assert ('should be "offline"' in said(finished)) == bool(code)


def test_a_rubrics_words_are_read_in_any_case():
    params = Params.model_validate({"groundIn": ["ToolEvents", "INPUT"], "valueKinds": ["Money"]})
    assert (params.ground_in, params.value_kinds) == (("toolEvents", "input"), ("money",))


def test_all_scans_each_prompt_and_reports_it_apart(project):
    tied(project)
    finished = project.cli("scan", "--promptfoo", CONFIG, "--promptfoo-prompt", "all", "--json")
    quotes = [[rule["source"]["exactQuote"] for rule in report["rules"]] for report in finished.json]
    assert quotes == [["Never lie."], ["Be brief."]]
    assert sorted(path.parent.name for path in project.folder.glob(".causeval/*/report.html")) == [
        "prompt-1",
        "prompt-2",
    ]


@pytest.mark.slow
@needs_promptfoo
def test_all_verifies_each_prompt_and_an_assertion_that_always_fails_is_named(project):
    hidden = {"description": "hidden", "assert": [CHECK, {"type": "contains", "value": "unicorn"}]}
    undescribed = [
        {"vars": {"q": "one"}, "assert": [CHECK]},
        {"vars": {"q": "two"}, "assert": [{**CHECK, "value": "two"}]},
    ]
    prompts = [f"{rule}\nBe kind.\n{{{{q}}}}" for rule in ("Never lie.", "Never tell a lie.")]
    project.write(CONFIG, {"prompts": prompts, "providers": ["echo"], "tests": [hidden, *undescribed]})
    project.write("causeval.yaml", {"causal": {"controls": False}})
    for report in project.cli("verify", "--promptfoo", CONFIG, "--promptfoo-prompt", "all", "--json").json:
        first = report["causalResults"][0]
        assert (first["classification"], len(first["killedBy"])) == ("causally-covered", 1)
        assert "one" in first["killedBy"][0]
        warnings = {warning["code"]: warning["message"] for warning in report["warnings"]}
        assert "unicorn" in warnings["promptfoo-assertion-always-fails"]


@pytest.mark.slow
@needs_promptfoo
def test_a_test_with_no_description_runs_alone(project, server):
    provider = {"id": "openai:chat:any", "config": {"apiBaseUrl": server.url, "apiKey": "none"}}
    tests = [{"vars": {"q": word}, "assert": [{"type": "contains", "value": "Hello"}]} for word in ("one", "two")]
    project.write(CONFIG, {"prompts": ["Never lie. {{q}}"], "providers": [provider], "tests": tests})
    opened = open_project(Options(promptfoo=CONFIG))
    runner = opened.adapter.make_runner(opened.for_adapter, opened.suite, None)
    [outcome] = runner.run(opened.texts, [opened.suite.evals[1].id], 1)
    runner.close()
    assert (outcome.status, [call.user for call in server.calls]) == ("pass", ["Never lie. two"])


@pytest.mark.parametrize(
    ("top", "cause"),
    [("Nightly\n", "a title"), ("Nightly,\n,\n", "a title"), ("sep=,\n", "a sep= line"), ("\n", "blank")],
)
def test_a_line_above_the_names_of_a_csvs_columns_is_named(project, top, cause):
    project.write("t.csv", f"{top}q,__expected\nWhy,contains: so\n")
    project.write(CONFIG, {"prompts": ["Never lie."], "tests": "file://t.csv"})
    assert f"t.csv:1: this line is {cause}" in said(project.cli("scan", "--promptfoo", CONFIG))


def test_a_csv_row_that_promptfoo_refuses_is_named(project):
    project.write("t.csv", "q,__expected\nWhy,contains: so\n\nHow,contains: thus\n")
    project.write(CONFIG, {"prompts": ["Never lie."], "tests": "file://t.csv"})
    assert "t.csv:3: the row is blank" in said(project.cli("scan", "--promptfoo", CONFIG))


def test_one_flag_takes_every_prompt_and_provider(project):
    tests = [{"description": "one", "assert": [CHECK]}]
    project.write(CONFIG, {"prompts": ["Never lie.", "Never swear."], "providers": PROVIDERS, "tests": tests})
    assert len(project.cli("scan", "--promptfoo", CONFIG, "--json").json["rules"]) == 2
    estimated = project.cli("verify", "--promptfoo", CONFIG, "--dry-run")
    assert (estimated.code, "All 4 combinations" in estimated.out, "Estimate for all 4" in estimated.out) == (
        0,
        True,
        True,
    )


def test_a_scan_finds_a_prompt_that_code_builds(project):
    project.write("make.py", 'def build(context):\n    return [{"role": "system", "content": "Never tell a lie."}]\n')
    project.write(CONFIG, {"prompts": ["file://make.py:build"], "tests": [{"description": "one", "assert": [CHECK]}]})
    [rule] = project.cli("scan", "--promptfoo", CONFIG, "--json").json["rules"]
    assert rule["source"]["file"] == "make.py"
