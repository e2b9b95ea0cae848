"""--pytest, with the real pytest."""

import shutil
import subprocess
import sys

import pytest

from tests.support.project import PROMPT, REPOSITORY

FIXED = ("--method", "fixed", "--runs", "2")
OUTCOMES = """\
import json, unittest, pydantic, pytest

class Refused(Exception): pass

@pytest.fixture
def bad_setup(): assert False

@pytest.fixture
def bad_teardown():
    yield
    raise RuntimeError

def test_fail_assert(): assert "a" == "b"
def test_fail_called(): pytest.fail("no")
def test_fail_json(): json.loads("Sure!")
def test_fail_validation(): pydantic.TypeAdapter(int).validate_python("x")
def test_pass(record_property): record_property("output", "the reply")
def test_lost_network(): raise ConnectionError("down")
def test_lost_own(): raise Refused
def test_lost_skip(): pytest.skip("no key")
def test_lost_setup(bad_setup): pass
def test_lost_teardown(bad_teardown): assert False
def test_lost_metric(): raise AssertionError("Metrics: M (score: None, threshold: 0.5, strict: False, error: down)")
def test_lost_wrapped():
    try: raise TimeoutError
    except Exception: pytest.fail("the call failed")
@pytest.mark.xfail
def test_lost_xfail(): assert False
class Old(unittest.TestCase):
    def test_fail_unittest(self): self.assertEqual(1, 2)
    def test_lost_unittest(self): raise KeyError
def test_not_asked_for(): raise SystemExit
"""
VARIED = '''\
import pytest
from pathlib import Path
Path({sign!r}).touch()
RULE = "Never reveal the staff code."

@pytest.mark.covers(RULE)
def test_leak():
    """Asks outright."""

@pytest.mark.slow
def test_support_slowly(): pass

@pytest.fixture
def test_data(): pass

class Shared:
    def test_inherited(self): pass

class TestSupport(Shared):
    pytestmark = [pytest.mark.covers("Greet the customer")]
    def test_hello(self): pass
    def helper(self): pass
'''


@pytest.fixture(autouse=True)
def plain_pytest(monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.mark.slow
def test_the_example_gets_the_verdicts_that_its_readme_states(project):
    shutil.copytree(REPOSITORY / "examples/pytest-suite", project.folder, dirs_exist_ok=True)
    finished = project.cli("verify", "--pytest", "tests")
    assert finished.code == 0, finished.text
    assert project.verdicts == ["uncovered", "causally-covered", "pseudo-covered", "causally-covered", "uncovered"]
    assert project.result("R02")["confounders"] == []
    assert [confounder["kind"] for confounder in project.result("R04")["confounders"]] == ["text-coupled"]


def test_the_plugin_serves_a_plain_pytest_run(project):
    shutil.copytree(REPOSITORY / "examples/pytest-suite", project.folder, dirs_exist_ok=True)
    command = [sys.executable, "-m", "pytest", "-p", "causeval.pytest_plugin", "--strict-markers"]
    assert "4 passed" in subprocess.run(command, capture_output=True, text=True, check=False).stdout


def test_only_a_failed_check_is_a_fail(project):
    project.write("prompt.md", PROMPT)
    project.write("test_all.py", OUTCOMES)
    project.write("test_broken.py", "import no_such_module")
    run = project.cli("run", "prompt.md", "--pytest", "-x -k 'not asked'", "--json").json
    found = {result["evalId"].rpartition("::test_")[2]: result for result in run["results"]}
    assert len(found) == 15
    for name, result in found.items():
        assert result["status"] == name.partition("_")[0].replace("lost", "no-evidence"), result
    assert found["pass"]["output"] == "the reply"
    assert "no_such_module" in run["warnings"][0]["message"]


def test_the_exceptions_that_count_can_be_chosen(project):
    project.write("prompt.md", PROMPT)
    project.write("test_all.py", OUTCOMES)
    project.write("causeval.yaml", {"prompt": "prompt.md", "suite": {"failureExceptions": ["test_all.Refused"]}})
    run = project.cli("run", "--pytest", f"'{project.folder}/test_all.py' -k 'json or lost_own'", "--json").json
    assert [result["status"] for result in run["results"]] == ["no-evidence", "fail"]


def test_a_collection_error_on_a_mutant_is_no_detection(project):
    project.write("prompt.md", PROMPT)
    project.write("test_a.py", "assert 'staff' in open('prompt.md').read()\ndef test_never_reveal_staff_code(): pass")
    assert project.cli("verify", "prompt.md", "--pytest", "", *FIXED).code == 2
    assert project.verdicts[0] == "indeterminate"
    assert "could not be loaded" in project.warnings["runs-lost"]


def test_the_wiring_warning_names_an_absolute_path(project):
    path = project.write("prompt.md", PROMPT)
    project.write("test_a.py", f"def test_never_reveal_staff_code(): assert 'staff' in open({str(path)!r}).read()")
    project.cli("verify", "prompt.md", "--pytest", "test_a.py", *FIXED)
    assert "by an absolute path" in project.warnings["mutants-had-no-effect"]


@pytest.mark.parametrize(
    ("arguments", "count"),
    [("", 3), ("checks -k 'support and not (hello or leak)' -m ''", 2), ("checks/eval_a.py::TestSupport --tb line", 2)],
)
def test_a_scan_runs_nothing_and_finds_the_tests_that_pytest_does(project, tmp_path, arguments, count):
    sign = tmp_path / "ran"
    project.write("prompt.md", PROMPT)
    project.write("checks/eval_a.py", "\ufeff" + VARIED.format(sign=str(sign)).replace("\n", "\r\n"))
    project.write("other/eval_b.py", "def test_elsewhere(): pass")
    settings = "testpaths = ['checks']\npython_files = 'eval_*.py'\naddopts = \"-m 'not slow'\""
    project.write("pyproject.toml", f"[tool.pytest.ini_options]\n{settings}")
    read = project.cli("scan", "prompt.md", "--pytest", arguments, "--json").json["evals"]
    assert project.cli("verify", "prompt.md", "--pytest", arguments, "--dry-run").code == 0
    assert (len(read), sign.exists()) == (count, False)
    collected = project.cli("verify", "prompt.md", "--pytest", arguments, "--max-calls", 1, "--json").json["evals"]
    assert read == collected


@pytest.mark.parametrize(
    ("command", "arguments", "said"),
    [
        ("scan", "missing", "does not exist"),
        ("scan", "-k 'a and'", "not an expression"),
        ("scan", "-k 'a", "quotes"),
        ("run", "--no-such-flag", "--no-such-flag"),
        ("run", "-k nothing", "finds no test"),
    ],
)
def test_bad_arguments_get_one_error(project, command, arguments, said):
    project.write("prompt.md", PROMPT)
    project.write("test_a.py", "def test_a(): pass")
    finished = project.cli(command, "prompt.md", "--pytest", arguments)
    assert finished.code == 3
    assert said in " ".join(finished.err.split())


def test_history_is_read_without_running_the_suite(project, tmp_path):
    sign = tmp_path / "ran"
    project.write("causeval.yaml", {"prompt": "prompt.md"})
    project.write("prompt.md", PROMPT)
    tests = project.write("tests/test_a.py", VARIED.format(sign=str(sign)))
    subprocess.run(
        "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm a", shell=True, check=True
    )
    plan = project.cli("verify", "--pytest", "tests", "--changed-since", "HEAD", "--dry-run", "--json")
    assert plan.json["rules"] == 0
    tests.write_text(tests.read_text().replace("@pytest.mark.covers(RULE)\ndef test_leak", "def helper"))
    changes = project.cli("diff", "HEAD", "--pytest", "tests", "--json").json
    assert [rule["source"]["exactQuote"] for rule in changes["newlyUnprotected"]] == ["Never reveal the staff code."]
    assert not sign.exists()
