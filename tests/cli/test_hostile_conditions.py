"""Oversized input, and a machine that lets the run down."""

import json
import os
import subprocess
import sys
import threading

import pytest

from tests.support.model_server import obedient
from tests.support.project import EVALS

resource = pytest.importorskip("resource")

MEGABYTE = 2**20
VERDICTS = ["causally-covered", "pseudo-covered", "uncovered"]


def limited(**limits):
    def apply():
        for name, value in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (value, value))

    return {"preexec_fn": apply}


def many(template, count):
    return "".join(template % number for number in range(count))


OVERSIZED = {
    "prompt": ("prompt.md", lambda: "Never lie. " * 100_000, "limit of 1 MB"),
    "input file": ("evals/z.yaml", lambda: "#" * (50 * MEGABYTE + 1), "limit of 50 MB"),
    "yaml evals": ("evals/z.yaml", lambda: "evals:\n" + many("- id: e%d\n", 20_001) + "- a\n" * 10**7, "20,000 evals"),
    "json evals": ("evals/z.json", lambda: '{"evals": [' + many('{"id": "%d"},', 200_000) + "{}]}", "20,000 evals"),
    "jsonl evals": ("evals/z.jsonl", lambda: many('{"id": "%d"}\n', 1_000_000), "20,000 evals"),
    "nesting": ("evals/z.yaml", lambda: "[" * 10**7, "100 deep"),
    "aliases": (
        "causeval.yaml",
        lambda: "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
        "aliases expand",
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
@pytest.mark.parametrize("kind", OVERSIZED)
@pytest.mark.slow
def test_input_past_a_limit_is_refused_in_little_memory(project, kind):
    name, content, said = OVERSIZED[kind]
    project.setup().write(name, content())
    finished = project.spawn("scan", **limited(AS=500 * MEGABYTE))
    assert (finished.code, said in finished.err, "Traceback" in finished.err) == (3, True, False), finished.err


@pytest.mark.parametrize(("room", "victim"), [(800, "journal.jsonl"), (6000, "last-verify.json")])
@pytest.mark.slow
def test_a_full_disk_spares_the_last_report_and_the_runs_so_far(project, server, room, victim):
    project.setup(provider=server.provider()).cli("verify", "--no-cache")
    folder = project.folder / ".causeval"
    before = {path.name: path.read_bytes() for path in folder.glob("[!.j]*")}
    finished = project.spawn("verify", "--no-cache", **limited(FSIZE=room))
    assert (finished.code, f"{victim}: cannot be written" in finished.err) == (3, True), finished.err
    assert {path.name: path.read_bytes() for path in folder.glob("[!.j]*")} == before
    assert not list(folder.glob("*.tmp"))
    assert project.cli("verify", "--resume").code == 0
    assert (project.verdicts, project.report["usage"]["reused"] > 0) == (VERDICTS, True)


def test_a_folder_that_cannot_be_written_costs_no_call(project, server):
    folder = project.setup(provider=server.provider()).write("out/.gitignore", "*\n").parent
    # Permissions do not bind root, but a folder where the lock belongs does.
    (folder / ".lock").mkdir() if os.geteuid() == 0 else folder.chmod(0o555)
    finished = project.cli("verify", "--out", folder)
    assert (finished.code, "cannot be written" in finished.err, server.calls) == (3, True, [])


def test_a_corrupt_cache_is_named_and_changes_no_verdict(project, server):
    server.respond = lambda call: {"reason": "So.", "verdict": "pass"} if call.is_judge else obedient(call)
    judged = [EVALS[0], EVALS[1] | {"expected": {"behavior": "Greets."}}]
    project.setup(evals=judged, provider=server.provider()).write(".causeval/cache/cache.db", b"\x07garbage" * 999)
    finished = project.cli("verify", "--no-diagnose")
    assert (finished.code, finished.err.count("The cache cannot be used")) == (0, 1)
    assert project.verdicts == VERDICTS


@pytest.mark.parametrize("tail", [b"", b"\0" * 50, b"\xe2\x82"])
def test_a_torn_journal_line_costs_only_its_own_run(project, server, tail):
    project.setup(provider=server.provider()).cli("verify", "--no-diagnose")
    journal = project.folder / ".causeval/journal.jsonl"
    journal.write_bytes(journal.read_bytes()[:-9] + tail)
    assert project.cli("verify", "--no-diagnose", "--resume").code == 0
    assert (project.verdicts, project.report["usage"]["executions"]) == (VERDICTS, 1)
    assert "journal-damaged" in project.warnings


@pytest.mark.slow
def test_a_second_verification_is_turned_away_and_the_first_finishes(project, server):
    asked, may_answer = threading.Event(), threading.Event()

    def held(call):
        asked.set()
        may_answer.wait(120)
        return obedient(call)

    server.respond = held
    first = project.setup(provider=server.provider()).start("verify", "--json")
    assert asked.wait(120)
    second = project.cli("verify")
    may_answer.set()
    assert (second.code, "Another verification is using" in second.err) == (3, True)
    assert json.loads(first.communicate(timeout=120)[0]) == project.report
    assert project.verdicts == VERDICTS


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "code"), [([], 0), (["--json"], 0), (["--fail-on", "threshold"], 1)])
def test_a_closed_pipe_changes_neither_the_report_nor_the_exit_code(project, flags, code):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "causeval", "verify", "--runner", project.setup().runner(), *flags]
    assert subprocess.run(command, stdout=writer, stderr=writer, check=False).returncode == code
    os.close(writer)
    assert project.verdicts == VERDICTS


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_that_cannot_be_written_is_an_error(project):
    project.setup()
    with open("/dev/full", "w") as full:  # noqa: PTH123
        command = [sys.executable, "-m", "causeval", "scan", "--json"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, "No space left" in done.stderr, "Traceback" in done.stderr) == (3, True, False)
