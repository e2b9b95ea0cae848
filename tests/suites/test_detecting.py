"""The command with which a scan ends."""

import json
from pathlib import Path

import pytest

from causeval.suites.detecting.suites import find_suites

APP = {"app/bot.py": "import openai", "app/__init__.py": ""}
SCRIPT = "from app.bot import ask\nif __name__ == '__main__': pass\n"
MOCKED = {"tests/test_bot.py": "from unittest import mock\nfrom app import bot\ndef test_a(): pass"}
LIVE = "from app import bot\ndef test_a(): pass"
WORKFLOW = "jobs: {a: {steps: [{run: 'pip install pytest'}, {run: 'RUN_LIVE=1 API_KEY=$K pytest -q tests -m live'}]}}"


def package(**scripts):
    return {"package.json": json.dumps({"scripts": scripts, "devDependencies": {"vitest": "4"}})}


@pytest.mark.parametrize(
    ("files", "command"),
    [
        (MOCKED | {"evals/run.py": SCRIPT, "evals/make_data.py": SCRIPT}, '--command "python -m evals.run"'),
        (MOCKED | {"evals/run.py": f"import sys\nsys.path.append('.')\n{SCRIPT}"}, '--command "python evals/run.py"'),
        (
            {
                "evals/go.py": SCRIPT,
                "Makefile": "PY ?= python\nci:\n\t$(PY) evals/go.py --mock\neval:\n\t@A=b $(PY) evals/go.py -n 2",
            },
            '--command "A=b python evals/go.py -n 2"',
        ),
        (
            {"bench.py": SCRIPT, "pyproject.toml": '[tool.poe.tasks]\nevals = "python bench.py --all"'},
            '--command "python bench.py --all"',
        ),
        (
            {
                "evals/run.py": SCRIPT,
                ".github/workflows/a.yml": "jobs: {a: {env: {MODE: mock}, steps: [{run: python -m evals.run}]}}",
                "README.md": "```sh\nMODE=openai python -m evals.run\n```",
            },
            '--command "MODE=openai python -m evals.run"',
        ),
        (
            package(eval="bun evals/all.ts")
            | {"evals/all.ts": "await import(name)", "evals/one.eval.ts": 'import x from "openai"\nrun()'},
            '--command "npm run eval"',
        ),
        (MOCKED | {"tests/evals/test_tone.py": LIVE}, "--pytest tests/evals/test_tone.py"),
        ({"save_eval_output.py": SCRIPT, "test_bot.py": LIVE}, "--pytest test_bot.py"),
        (
            {
                "evals.py": SCRIPT + "parser.error('--all is required')",
                "README.md": "python evals.py [OPTIONS]\npython evals.py --all",
            },
            '--command "python evals.py --all"',
        ),
        (
            MOCKED | {"tests/test_x.py": LIVE, ".github/workflows/a.yml": WORKFLOW},
            'RUN_LIVE=1 --pytest "tests -m live"',
        ),
        (
            package(test="vitest", evals="vitest run --config e.config.ts") | {"t/a.test.ts": "", "e.config.ts": ""},
            '--vitest "--config e.config.ts"',
        ),
        (
            package(unit="vitest run -c unit.config.ts", quality="vitest run --config=q.config.ts")
            | {"unit.config.ts": 'include: ["t/*.test.ts"]', "q.config.ts": 'include: ["t/{golden,tone}.test.ts"]'}
            | {"t/sum.test.ts": "", "t/golden.test.ts": 'import x from "openai"'}
            | {"t/tone.test.ts": 'import x from "openai"\ntest("makes up no fake numbers")'},
            '--vitest "--config q.config.ts"',
        ),
        (package(eval="evalite watch") | {"a.eval.ts": 'import { evalite } from "evalite"'}, "--evalite ."),
        (package(check="tsx evals/run.ts") | {"evals/run.ts": 'import x from "openai"'}, '--command "npm run check"'),
        (package(test="node --test") | {"a.test.js": 'import test from "node:test"'}, '--command "npm run test"'),
        (
            {"shop/agent.py": "root_agent = 1", "shop/a.evalset.json": "{}"},
            '--command "adk eval shop shop/a.evalset.json"',
        ),
        ({"tone.py": "import inspect_ai\n@task\ndef tone(): pass"}, '--command "inspect eval tone.py"'),
    ],
)
def test_the_first_suite_is_the_one_that_calls_a_model(project, files, command):
    for name, text in (APP | files).items():
        project.write(name, text)
    first = find_suites(Path())[0]
    assert f"{first.variables} {first.flags}".strip().replace("python3", "python") == command


@pytest.mark.parametrize("name", ["package.json", "pyproject.toml", "Makefile", ".github/workflows/a.yml"])
@pytest.mark.parametrize("text", ["[1", "[]", '{"scripts": {"a": 1}, "jobs": {"a": 2}}', "a:\n\tb '", b"\xff"])
def test_a_broken_file_declares_nothing(project, name, text):
    project.write(name, text)
    assert find_suites(Path()) == []


def test_a_secret_in_a_declared_command_is_left_out(project):
    project.write("evals/run.py", "import openai\nprint(1)")
    secrets = "DB=postgres://me:fern42leaf@db/x CRM_AUTH=zq81hhx7plk20"
    project.write("Makefile", f"eval:\n\t{secrets} MODE=live python evals/run.py")
    assert find_suites(Path())[0].flags.replace("python3", "python") == '--command "MODE=live python evals/run.py"'


def test_a_scripts_own_cases_do_not_stop_a_scan(project):
    project.write("app.py", 'import openai\nSYSTEM_PROMPT = "You are a clerk. Never promise a refund."')
    project.write("evals/cases.yaml", [{"id": "a", "input": "Hi", "must_contain": ["Hello"]}])
    project.write("evals/run.py", 'import app\nprint(open("evals/cases.yaml").read())')
    assert "-m evals.run" in project.cli("scan", ".", "--offline").out


def test_a_scan_that_finds_no_prompt_still_ends_with_the_command(project):
    project.write("evals/run.py", "import openai\nprint(1)")
    done = project.cli("scan", ".", "--offline")
    assert (done.code, 'evals/run.py"' in done.out) == (0, True)
    assert project.cli("scan", ".", "--offline", "--fail-on", "threshold").code == 3
    assert project.cli("verify", ".", "--offline").err.strip().endswith('evals/run.py"')


def test_after_a_search_the_next_command_leaves_the_prompts_to_the_suite(project):
    project.write("prompts/system.md", "You are a shop's assistant. Never promise a refund.")
    project.write("tests/test_a.py", "def test_a(): pass")
    assert "causeval verify --pytest tests" in project.cli("scan", ".", "--pytest", "tests").out
