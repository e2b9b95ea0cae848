import json
import re
import runpy

import pytest
import yaml
from jsonschema import Draft202012Validator

from tests.support.browser import CHROMIUM, chromium
from tests.support.project import REPOSITORY

DOCS = REPOSITORY / "docs"
GENERATOR = runpy.run_path(str(DOCS / "generate.py"))
GENERATED = GENERATOR["PAGES"]
WALK = GENERATOR["WALK"].read_text(encoding="utf-8")
SCREENSHOT = runpy.run_path(str(DOCS / "screenshot.py"))


@pytest.mark.parametrize("page", GENERATED)
def test_generated_pages_are_current(page):
    assert (DOCS / page).read_text(encoding="utf-8") == GENERATED[page](), "run python docs/generate.py"


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    linked = {}
    for page in (REPOSITORY / "README.md", *DOCS.glob("*.md")):
        targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
        linked[page.name] = {(page.parent / target).resolve() for target in targets}
    assert [path for paths in linked.values() for path in paths if not path.exists()] == []
    assert {page.resolve() for page in DOCS.glob("*.md")} <= linked["README.md"]


@pytest.mark.slow
def test_the_walk_runs_as_written_and_shows_what_it_prints(project):
    assert GENERATOR["walk"]() == WALK, "run python docs/generate.py --walk"
    assert all(step[4] for step in GENERATOR["STEP"].finditer(WALK))


def test_the_walk_quotes_the_demos_own_files():
    shop = REPOSITORY / "examples/bike-shop"
    for kind, file in (("text", "assistant.py"), ("python", "tests/test_assistant.py")):
        assert re.search(rf"```{kind}\n(.*?)```", WALK, re.DOTALL)[1] in (shop / file).read_text(encoding="utf-8")


def test_the_architecture_names_only_files_that_exist():
    named = re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", (DOCS / "architecture.md").read_text(encoding="utf-8"))
    roots = (REPOSITORY, REPOSITORY / "causeval", REPOSITORY / "causeval/pipeline")
    assert [name for name in named if not any((root / name).exists() for root in roots)] == []


def test_links_to_headings_lead_to_them():
    for page in (REPOSITORY / "README.md", *DOCS.glob("*.md"), *REPOSITORY.glob("examples/*/README.md")):
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text(encoding="utf-8")):
            text = (page.parent / target if target else page).read_text(encoding="utf-8")
            headings = re.findall(r"(?m)^#+ (.+)", text.lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], page.name


def validator(name):
    return Draft202012Validator(json.loads((DOCS / f"{name}.schema.json").read_bytes()))


@pytest.mark.parametrize("config", sorted(REPOSITORY.glob("[be]*/**/causeval.yaml")), ids=lambda path: path.parent.name)
def test_an_editor_accepts_every_example(config):
    validator("config").validate(yaml.safe_load(config.read_bytes()))
    for file in config.parent.glob("evals/*.yaml"):
        validator("evals").validate(yaml.safe_load(file.read_bytes()))


def test_an_editor_takes_short_forms_and_marks_mistakes():
    evals = validator("evals")
    assert evals.is_valid({"evals": [{"id": 7, "covers": "A rule", "expected": {"mustContain": 404, "mustCall": "f"}}]})
    assert not evals.is_valid({"evals": [{"id": "a", "expected": {"mustContian": ["x"]}}]})
    assert not validator("config").is_valid({"causal": {"maxRunsPerEval": "many"}})


def test_ci_runs_the_readmes_commands_and_its_text_and_picture_are_the_demos(project):
    readme = (REPOSITORY / "README.md").read_text(encoding="utf-8")
    commands, shown = (re.search(rf"```{kind}\n(.*?)```", readme, re.DOTALL)[1].splitlines() for kind in ("sh", "text"))
    for command, script in zip(commands, (".ci/slow", ".ci/run"), strict=True):
        steps = [line.strip() for line in (REPOSITORY / script).read_text(encoding="utf-8").splitlines()]
        assert [step for step in command.split(" && ") if step not in steps] == []
    printed = project.cli("demo", "--dir", ".").out
    assert [line for line in shown if line not in printed] == []
    first_step = GENERATOR["STEP"].search(WALK)
    assert first_step[4] == GENERATOR["shown_of"](printed, first_step[2]), "run python docs/generate.py --walk"
    if CHROMIUM:
        with chromium() as browser:
            text = SCREENSHOT["text_of"](SCREENSHOT["open_report"](browser, project.folder))
        assert text == (DOCS / "report.txt").read_text(encoding="utf-8"), "run python docs/screenshot.py"
