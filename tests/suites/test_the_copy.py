"""What a suite finds in the copy of the project, and what it cannot do from there."""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace

import pytest

from causeval.project.tree import own_files
from causeval.scratch import ScratchFolder
from causeval.suites.copied_repository import repository_files
from causeval.suites.inventory import take_inventory
from causeval.suites.project_copy import ProjectCopy
from tests.support.project import PROMPT


def git(folder, command, check=True):
    line = f"git -c user.name=t -c user.email=t@example.com {command}"
    return subprocess.run(line, shell=True, cwd=folder, capture_output=True, text=True, check=check).stdout


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def checkout(project):
    project.write("prompt.md", PROMPT)
    for command in ("init -q", "add -A", "commit -qm first", "tag -a v1 -m v1"):
        git(project.folder, command)
    return project.folder


@pytest.mark.parametrize("is_worktree", [False, True])
def test_git_works_in_the_copy_and_cannot_change_the_repository(checkout, tmp_path, is_worktree):
    git(checkout, f"remote add self '{checkout}'")
    git(checkout, "remote add origin https://user:hunter2@example.invalid/a.git")
    top = tmp_path / "worktree" if is_worktree else checkout
    if is_worktree:
        git(checkout, f"worktree add -q --detach '{top}'")
    copy = ProjectCopy(replace(take_inventory(top), repository=repository_files(top)))
    copy.reset()
    copied = copy.place(top)
    for command in ("rev-parse HEAD", "describe --dirty", "branch --show-current", "log", "ls-files", "status -s"):
        assert git(copied, command) == git(top, command)
    assert git(copied, "rev-parse --show-toplevel").strip() == str(copied)
    assert git(copied, "remote get-url origin") == "https://example.invalid/a.git\n"
    before, head = contents(checkout), git(top, "rev-parse HEAD")
    (copied / "new").write_text("new")
    for command in ("add -A", "commit -qm second", "tag -d v1", "push self HEAD:refs/heads/x", "gc -q --prune=now"):
        git(copied, command, check=False)
    assert git(copied, "rev-parse HEAD") != head
    assert contents(checkout) == before
    copy.reset()
    assert git(copied, "rev-parse HEAD") == head
    copy.remove()


def test_git_says_what_is_ignored(checkout, project, tmp_path):
    (tmp_path / "ignore").write_text("mine.md\n")
    git(checkout, f"config core.excludesFile '{tmp_path}/ignore'")
    project.write(".gitignore", "data/\n*.log\n")
    for name in ("mine.md", "data/tracked.md", "data/other.md", "logs/a.log", "new/a.md"):
        project.write(name, "")
    git(checkout, "add -f data/tracked.md")
    found = [path.relative_to(checkout).as_posix() for path in own_files(checkout)]
    assert found == ["data/tracked.md", "new/a.md", "prompt.md"]
    assert checkout / "logs" in take_inventory(checkout).folders
    assert checkout / "data/other.md" in take_inventory(checkout, ["data"]).files


def test_the_next_command_removes_what_a_killed_one_left(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    in_use, stranger = ScratchFolder(), tmp_path / "causeval-checkout"
    stranger.mkdir()
    killed = "import os, causeval.scratch as s; folder = s.ScratchFolder(); os._exit(9)"
    subprocess.run([sys.executable, "-c", killed], env=os.environ | {"TMPDIR": str(tmp_path)}, check=False)
    assert len(list(tmp_path.iterdir())) == 3
    ScratchFolder().remove()
    assert set(tmp_path.iterdir()) == {in_use.path, stranger}
    in_use.remove()


CHECK = "assert 'staff' in open('prompt.md').read()"


@pytest.mark.parametrize(
    "source",
    [
        f"@pytest.mark.parametrize('case', list(Path('data').glob('*')))\ndef test_code(case): {CHECK}",
        pytest.param(f"CASE = open('data/a.txt').read()\ndef test_code(): {CHECK}", marks=pytest.mark.slow),
        pytest.param(f"def test_code(): open('data/a.txt'); {CHECK}", marks=pytest.mark.slow),
        pytest.param(
            f"@pytest.mark.skipif(not Path('data').exists(), reason='')\ndef test_code(): {CHECK}",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_tests_that_need_ignored_files_are_named_and_leave_no_plain_gap(project, monkeypatch, source):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    project.write("prompt.md", PROMPT)
    project.write(".gitignore", "data/\nnotes/\n")
    project.write("data/a.txt", "Code?")
    project.write("notes/a.txt", "")
    project.write("test_a.py", f"import pytest\nfrom pathlib import Path\n{source}")
    project.write("test_b.py", "def test_other(): pass")
    assert project.cli("verify", "prompt.md", "--pytest", ".", "--method", "fixed", "--rule", "R01").code == 2
    assert project.verdicts[0] == "indeterminate"
    assert "test_a.py" in project.warnings["ignored-files-needed"]
    assert 'alsoCopy: ["data"]' in project.warnings["ignored-files-needed"]
    project.write("causeval.yaml", {"suite": {"alsoCopy": ["data"]}})
    assert project.cli("run", "prompt.md", "--pytest", ".", "--json").json["exitCode"] == 0
