"""The Python functions take what the commands take, and refuse the rest with a CausevalError."""

from pathlib import Path

import pytest
import typer.main

import causeval
from causeval.cli import app
from tests.support.project import PROMPT

CASE = {"id": "a", "input": "Price?", "output": "It is $45."}
FUNCTIONS = {
    "scan": causeval.scan,
    "verify": causeval.verify,
    "diff": lambda **keywords: causeval.diff("HEAD", **keywords),
    "evaluate_case": lambda **keywords: causeval.evaluate_case(CASE, ["grounded-values"], **keywords),
}


@pytest.mark.parametrize("name", ["scan", "verify", "diff"])
def test_every_flag_of_a_command_is_a_keyword(project, name):
    parameters = typer.main.get_command(app).commands[name].params
    flags = [
        flag
        for parameter in parameters
        for flag in (*parameter.opts, *parameter.secondary_opts)
        if flag.startswith("--")
    ]
    keywords = {flag[2:].replace("-", "_").replace("rule", "rules"): None for flag in flags}
    assert "quiet" in keywords
    with pytest.raises(causeval.CausevalError, match=r"No prompt is named|git"):
        FUNCTIONS[name](**keywords)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(
    ("keywords", "message"),
    [({"baseurl": "u"}, "Did you mean base_url"), ({"model": 3}, "model: "), ({"max_usd": "much"}, "max_usd: ")],
)
def test_a_wrong_keyword_is_named(project, name, keywords, message):
    with pytest.raises(causeval.CausevalError, match=message):
        FUNCTIONS[name](**keywords)


def test_a_dry_run_returns_what_the_flag_prints_and_runs_nothing(project):
    runner = project.setup().runner("open('ran', 'w')")
    estimate = causeval.verify(Path("prompt.md"), evals=(Path("evals/suite.yaml"),), runner=runner, dry_run=True)
    assert estimate.model_dump() == project.cli("verify", "--runner", runner, "--dry-run", "--json").json
    assert not (project.folder / "ran").exists()


def test_a_runner_can_import_the_file_that_holds_a_named_string(project):
    project.setup(prompt=f"RULES = '''{PROMPT}'''\n", prompt_name="agent.py")
    runner = project.runner(
        "import os; sys.path.insert(0, os.path.dirname(request['promptPath'])); from agent import RULES\n"
        "passes = lambda eval_id, _: eval_id != 'leak' or 'staff code' in RULES"
    )
    report = causeval.verify("agent.py::RULES", runner=runner, method="fixed", runs=2, quiet=True, yes=True)
    assert [result.classification for result in report.causal_results[:2]] == ["causally-covered", "pseudo-covered"]
