"""--junit-command, and through it the copy of the project that every suite runs in."""

import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from causeval.model.config import DEFAULT_FAILURE_EXCEPTIONS
from causeval.relay.injected import python_hooks
from causeval.suites.failures import is_junit_failure
from causeval.suites.time_limit import TimeLimit
from tests.support.junit_suite import FIXED, SUITE, suite
from tests.support.project import PROMPT


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".causeval" not in path.parts)
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    folder = tmp_path / "scratch space"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", None)
    return folder


def passes(project, arguments):
    finished = project.cli("run", *arguments)
    assert finished.code == 0, finished.text


@pytest.mark.parametrize("jobs", [1, 3])
def test_each_run_starts_clean_and_the_users_tree_stays_as_it_was(project, scratch, jobs):
    project.write("data/kept.txt", "kept")
    project.write("data/edited.txt", "same")
    body = """
assert open("data/kept.txt").read() == "kept" and open("data/edited.txt").read() == "same"
assert not os.path.exists("cache") and os.path.samefile(os.environ["CAUSEVAL_PROMPT_PATH"], "prompt.md")
os.remove("data/kept.txt"); open("data/edited.txt", "w").write("sane")
os.makedirs("cache/deep"); os.chmod("cache", 0o500)
"""
    arguments = suite(project, body)
    before = contents(project.folder)
    finished = project.cli("verify", *arguments, "--jobs", jobs)
    assert (finished.code, project.verdicts[0]) == (0, "causally-covered"), finished.text
    assert project.result()["confounders"] == []
    assert "runs-lost" not in project.warnings
    assert contents(project.folder) == before
    # The hooks stay until this process ends.
    assert set(scratch.iterdir()) <= {Path(python_hooks())}
    assert b"suite.py" not in project.stored_bytes()


def test_a_killed_run_leaves_the_prompt_alone(project, tmp_path):
    sign = tmp_path / "pid"
    body = f"if not has_rule:\n    open({str(sign)!r}, 'w').write(str(os.getpid())); __import__('time').sleep(60)"
    arguments = suite(project, body)
    before = contents(project.folder)
    with project.start("verify", *arguments) as running:
        while running.poll() is None and not (sign.exists() and sign.read_text()):
            time.sleep(0.02)
        running.kill()
    psutil.Process(int(sign.read_text())).kill()
    assert contents(project.folder) == before


def test_ignored_files_stay_behind_and_dependencies_are_linked(project):
    project.write(".gitignore", "\ufeff*.log\r\n!wanted.log\r\nbuild/\r\n.env\r\nnode_modules\r\nenv\r\ndata/\r\n")
    project.write("sub/.gitignore", "/local.txt\n")
    there = ["wanted.log", "tracked.log", "local.txt", "data/needed/a.log"]
    gone = ["a.log", "build/a", "sub/local.txt", "data/other", "node_modules/.vite/results"]
    linked = [".env", "env/pyvenv.cfg", "node_modules/left-pad/index.js"]
    for name in (*there, *gone, *linked, "packages/own/index.js"):
        project.write(name, "x")
    (project.folder / "node_modules/@shop").mkdir()
    (project.folder / "node_modules/@shop/own").symlink_to("../../packages/own")
    project.write("causeval.yaml", {"suite": {"alsoCopy": ["data/needed"]}})
    subprocess.run("git init -q && git add -f tracked.log", shell=True, check=True)
    body = f"""
in_copy = lambda name: os.path.exists(name) and os.path.realpath(name).startswith(os.getcwd())
assert all(map(in_copy, {there} + ["node_modules/@shop/own/index.js"]))
assert not any(map(os.path.exists, {gone}))
assert all(os.path.exists(name) and not in_copy(name) for name in {linked})
"""
    passes(project, suite(project, body))


@pytest.mark.parametrize("home", ["texts", "../outside", "node_modules/texts"])
def test_a_prompt_behind_a_link_is_changed_in_the_copy_only(project, home):
    _, *command = suite(project)
    real = project.write(f"{home}/system.md", PROMPT)
    (project.folder / "linked").symlink_to(real.parent)
    project.write("suite.py", SUITE.format(body="").replace("prompt.md", "linked/system.md"))
    before = contents(real.parent)
    project.cli("verify", "linked/system.md", *command, *FIXED)
    assert project.verdicts[0] == "causally-covered"
    assert contents(real.parent) == before


@pytest.mark.parametrize("style", ["path", "finder"])
def test_an_editable_install_imports_from_the_copy(project, tmp_path, style):
    package = project.write("src/shop/__init__.py", "")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.folder / ".venv"], check=True)
    [packages] = project.folder.glob(".venv/lib/*/site-packages")
    (packages / "finder.py").write_text(
        "import importlib.util, sys\nclass Finder:\n    def find_spec(name, path=None, target=None):\n"
        f"        return importlib.util.spec_from_file_location(name, {str(package)!r}) if name == 'shop' else None\n"
        "sys.meta_path.append(Finder)\n"
    )
    (packages / "shop.pth").write_text(str(project.folder / "src") if style == "path" else "import finder")
    suite(project, "import shop\nassert shop.__file__.startswith(os.getcwd()), shop.__file__")
    passes(project, ["prompt.md", "--junit-command", ".venv/bin/python suite.py {junit}"])


def test_max_calls_counts_every_test_that_the_command_runs(project, tmp_path):
    log = tmp_path / "log"
    body = f"report += ''.join(case(name=n) for n in range(9)); print(file=open({str(log)!r}, 'a'))"
    assert project.cli("verify", *suite(project, body), "--max-calls", 35).code == 2
    assert log.read_text() == "\n" * 3
    assert "--max-calls 35" in project.warnings["run-stopped"]


@pytest.mark.parametrize(
    ("report", "said"),
    [
        ("case('<error message=\"boom\"/>')", "boom"),
        ('case(\'<failure type="TypeError" message="fetch failed"/>\')', "fetch failed"),
        ("case('<skipped/>')", "skipped"),
        ("case(name='other')", "no result"),
        ("case() + report", "several test cases"),
        ("'<testcase'", "not XML"),
        ("None", "wrote no report"),
    ],
)
def test_a_broken_run_of_a_mutant_is_no_detection(project, report, said):
    finished = project.cli("verify", *suite(project, f"report = report if has_rule else {report}"), *FIXED)
    assert (finished.code, project.verdicts[0]) == (2, "indeterminate")
    assert said in project.warnings["runs-lost"]


@pytest.mark.parametrize(
    ("kind", "message", "body", "is_failure"),
    [
        ("AssertionError", "expected 'a' to be 'b'", "", True),
        ("", "", "Error: expect(received).toBe(expected)\n    at a.js:1", True),
        ("", "the code leaked", "", True),
        ("", "assert 'a' == 'b'", "except ConnectionError:\n\ntest_a.py:3: AssertionError", True),
        ("org.opentest4j.AssertionFailedError", "expected: <1>", "", True),
        ("SyntaxError", "Unexpected token 'S', \"Sure\" is not valid JSON", "", True),
        ("ZodError", "invalid_type", "", True),
        ("Error", "429 You exceeded your quota", "", False),
        ("", "", "TypeError: fetch failed\n    at a.js:1", False),
        ("", "", "Error: 500 status code (no body)\n    at a.js:1", False),
        ("", "", 'Error: thrown: "Exceeded timeout of 5000 ms for a test.', False),
        ("AssertionError", 'promise rejected "Error: 500" instead of resolving', "", False),
        ("", "app.Overloaded: later", "test_a.py:3: Overloaded", False),
        ("testCodeFailure", "x is not defined", "{ cause: ReferenceError [Error]: x", False),
        ("", "Failed", "a_test.go:9: dial tcp: connection refused", False),
        ("java.net.SocketException", "", "", False),
    ],
)
def test_only_a_failed_check_is_a_failure(kind, message, body, is_failure):
    assert is_junit_failure(kind, message, body, DEFAULT_FAILURE_EXCEPTIONS) is is_failure


def test_a_suite_that_reads_another_prompt_gets_the_wiring_warning(project):
    project.cli("verify", *suite(project, "report, has_rule = case(), True"), *FIXED)
    assert "CAUSEVAL_PROMPT_PATH" in project.warnings["mutants-had-no-effect"]


def test_the_time_limit_follows_the_baseline_unless_it_is_set(project):
    limit = TimeLimit(None)
    limit.observe(["a", "b"], 100)
    limit.observe(["c"], 20)
    assert [limit.seconds(ids) for ids in ("a", "ab", "abc", "ad")] == [560, 560, 660, 3600]
    project.write("causeval.yaml", {"runnerTimeoutMs": 100})
    finished = project.cli("run", *suite(project, "__import__('time').sleep(60)"))
    assert finished.code == 3
    assert "runnerTimeoutMs" in finished.err


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--dry-run"], "only running"),
        (["--pytest", "tests"], "Keep one"),
        (["--max-usd", "1", "--no-watch"], "--max-calls"),
        (["--junit-command", "npm test"], "{junit}"),
    ],
)
def test_bad_flags_are_refused_before_anything_runs(project, tmp_path, flags, said):
    finished = project.cli("verify", *suite(project, f"open({str(tmp_path / 'ran')!r}, 'w')"), *flags)
    assert (finished.code, (tmp_path / "ran").exists()) == (3, False)
    assert said in " ".join(finished.err.split())
