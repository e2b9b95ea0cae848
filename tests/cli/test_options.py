"""One declaration gives an option its flag, its keyword and its static type. Usage errors carry a code."""

import subprocess
import sys

import pytest

from causeval.errors import ERROR_CODE_VARIABLE
from causeval.project.options import Options
from tests.support.project import REPOSITORY


def test_a_suggested_command_repeats_only_what_it_takes_and_a_stored_one_has_no_command_line():
    options = Options("my prompt.md", config="c.yaml", evals=["a", "b"], model="m", runner="KEY=secret run", runs=3)
    start = "causeval verify 'my prompt.md' -c c.yaml --evals a --evals b --model m --runner"
    assert options.next_command("verify") == f"{start} 'KEY=secret run'"
    assert options.stored_commands()["verify"] == f"{start} YOUR_COMMAND"
    review = "causeval review 'my prompt.md' -c c.yaml --evals a --evals b --runner YOUR_COMMAND"
    assert options.stored_commands()["review"] == review
    assert options.next_command("show R01") == "causeval show R01 -c c.yaml"


@pytest.mark.parametrize(
    ("provider", "code"),
    [
        ({"model": "any", "apiKeyEnv": "ABSENT_KEY"}, "no-key"),
        ({"model": "any", "apiKey": "${ABSENT_TOKEN}"}, "no-key"),
        ({"model": "${ABSENT_MODEL}"}, "no-setting"),
        ({"type": "compatible", "model": "any"}, "no-setting"),
        ({"type": "compatible"}, "no-setting"),
        ({"modle": "any"}, "bad-input"),
    ],
)
def test_a_usage_error_leaves_its_code_for_the_action(project, monkeypatch, provider, code):
    monkeypatch.setenv(ERROR_CODE_VARIABLE, "code")
    assert project.setup(provider=provider).cli("verify").code == 3
    assert (project.folder / "code").read_text() == code


@pytest.mark.slow
def test_a_type_checker_knows_the_keywords_and_the_results(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        "import causeval\n"
        "causeval.verify('p', runs=2, no_diagnose=True).exit_code\n"
        "causeval.verify('p', dry_run=True).most\n"
        "causeval.diff(before='a', after='b', prompt='p', format='json').added\n"
        "causeval.scan('p', modle='m')\n"
        "causeval.verify('p', runs='many')\n"
        "causeval.diff('a', offline='yes')\n"
    )
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", str(program)]
    printed = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=False).stdout
    assert [line.split(":")[1] for line in printed.splitlines() if ": error:" in line] == ["5", "6", "7"]
