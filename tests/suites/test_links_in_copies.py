"""Whatever a link in the project leads to, writing through it in a copy leaves the user's files alone."""

import sys

import pytest

from causeval.suites import inventory
from causeval.suites.project_copy import ProjectCopy

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="makes symbolic links")


@pytest.fixture
def top(tmp_path):
    top = tmp_path.resolve() / "project"
    for folder in (top / "state", top / ".git", top.parent / "beside"):
        folder.mkdir(parents=True)
        (folder / "notes.txt").write_text("mine")
    (top / ".gitignore").write_text("state/\n")
    return top


def copy_of(top):
    copy = ProjectCopy(inventory.take_inventory(top))
    copy.reset()
    return copy


def contents(folder):
    return {path: path.read_text() for path in folder.rglob("*.txt") if not path.is_symlink()}


@pytest.mark.parametrize(
    ("links", "path"),
    [
        ({"link": "state"}, "link/notes.txt"),
        ({"link": "{top}/state"}, "link/notes.txt"),
        ({"link": "state/notes.txt"}, "link"),
        ({"link": "next", "next": "state"}, "link/notes.txt"),
        ({"link": "state", "state/on": "../../beside"}, "link/on/notes.txt"),
        ({"link": "../beside"}, "link/notes.txt"),
        ({"link": "..", "other": "state"}, "link/project/other/notes.txt"),
        ({"one": "state/notes.txt", "link": "state", "state/back": "{top}", "loop": "loop"}, "link/back/one"),
    ],
)
def test_a_suite_and_a_mutant_write_only_to_the_copy(top, links, path):
    for name, target in links.items():
        (top / name).symlink_to(target.format(top=top))
    before, copy = contents(top.parent), copy_of(top)
    inside = copy.place(top / path)
    assert inside.read_text() == "mine"
    inside.write_text("the suite's")
    copy.write(top / path, "a mutant")
    assert (inside.read_text(), contents(top.parent)) == ("a mutant", before)
    copy.reset()
    assert inside.read_text() == "mine"


def test_a_link_to_a_file_that_does_not_exist_yet_makes_it_in_the_copy(top):
    (top / "link").symlink_to("state/new.txt")
    copy = copy_of(top)
    copy.place(top / "link").write_text("the suite's")
    assert not (top / "state/new.txt").exists()


def test_a_large_folder_outside_stays_linked_with_a_warning_and_gets_no_mutant(top, monkeypatch, caplog):
    monkeypatch.setattr(inventory, "_MAX_OUTSIDE_BYTES", 1)
    monkeypatch.setattr(inventory.log, "propagate", True)
    (top / "link").symlink_to("../beside")
    copy = copy_of(top)
    assert copy.place(top / "link/notes.txt").read_text() == "mine"
    assert "can write through it" in caplog.text
    copy.write(top / "link/notes.txt", "a mutant")
    assert (top / "link/notes.txt").read_text() == "mine"


def test_the_ignored_build_of_another_package_in_the_workspace_is_copied(top):
    (top / ".gitignore").write_text("dist\ncoverage\nnode_modules\n")
    for name in ("shared/dist/index.js", "shared/coverage/index.js", "web/dist/index.js"):
        (top / name).parent.mkdir(parents=True)
        (top / name).write_text("built")
        (top / name).parent.with_name("package.json").write_text('{"exports": {".": "./dist/index.js"}}')
    copied = [file for file in inventory.take_inventory(top / "web").files if file.name == "index.js"]
    assert copied == [top / "shared/dist/index.js"]
