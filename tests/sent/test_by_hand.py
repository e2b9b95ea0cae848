"""A verdict is the one that a user gets by deleting the rule's line and running the plain suite."""

import shlex
import subprocess
import sys

import pytest

from tests.support import generated_apps

QUICK_SEEDS, ALL_SEEDS = (3, 7), range(30)


def fails_without(files, folder, file=None, line=0):
    for name, text in files.items():
        kept = [row for number, row in enumerate(text.splitlines(keepends=True), 1) if (name, number) != (file, line)]
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("".join(kept))
    finished = subprocess.run(
        [sys.executable, "-S", "check.py"], cwd=folder, capture_output=True, text=True, check=False
    )
    assert finished.returncode == 0 or "AssertionError" in finished.stderr, finished.stderr
    return finished.returncode != 0


@pytest.mark.parametrize(
    "seed", [seed if seed in QUICK_SEEDS else pytest.param(seed, marks=pytest.mark.slow) for seed in ALL_SEEDS]
)
def test_verify_agrees_with_deleting_each_line(project, server, tmp_path_factory, seed):
    server.respond = generated_apps.respond
    files = generated_apps.build(seed, server.url)
    for name, text in files.items():
        project.write(name, text)
    project.write("causeval.yaml", {})
    assert not fails_without(files, tmp_path_factory.mktemp("whole"))

    finished = project.cli("verify", "--command", f"{shlex.quote(sys.executable)} check.py")
    assert finished.code == 0, finished.text
    is_covered = {
        (rule["source"]["file"], rule["source"]["lineStart"]): result["classification"] == "causally-covered"
        for rule, result in zip(project.report["rules"], project.report["causalResults"], strict=True)
    }
    own_lines = [
        (name, number)
        for name, text in files.items()
        if name == "app.py" or name.partition(".")[0] in ("DESK", "OFFICE", "CREW")
        for number, row in enumerate(text.splitlines(), 1)
        if "Always mention" in row or "You work" in row
    ]
    assert is_covered == {place: fails_without(files, tmp_path_factory.mktemp("cut"), *place) for place in own_lines}
