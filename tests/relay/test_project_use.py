"""The hooks' record of what a run did with the project, and the frames that come with a call."""

import shutil
import sys

import pytest

from tests.support.watching import run_pytest, run_watched

PYTHON_APP = """
import os, urllib.request
def ask(url):
    open("prompt.md").read()
    return urllib.request.urlopen(url + "/chat/completions", os.environ["BODY"].encode()).read()
"""
PYTHON_TESTS = """
import os, subprocess, app
def test_asks():
    app.ask(os.environ["URL"])
def test_starts():
    os.listdir("docs"), open("out.txt", "w"), subprocess.run(["true"])
"""
NODE_APP = """
import { readFileSync } from "node:fs";
export async function ask(url) {
  readFileSync("prompt.md");
  return await fetch(url + "/chat/completions", { method: "POST", body: process.env.BODY });
}
"""
NODE_CHECK = """
import { execSync } from "node:child_process";
import { readdir } from "node:fs/promises";
import { ask } from "./app.mjs";
await ask(process.env.URL);
await readdir("docs");
execSync("true");
"""


@pytest.fixture
def env(tmp_path, server):
    (tmp_path / "docs").mkdir()
    for name, text in {"prompt.md": "Be brief.", "unread.md": "", "app.py": PYTHON_APP}.items():
        (tmp_path / name).write_text(text)
    return {"URL": server.url, "CAUSEVAL_COPY": str(tmp_path), "CAUSEVAL_PROJECT": "/project"}


def uses_in(watch):
    return {
        ((use.caller.test or "").rpartition("::")[2], use.kind, use.name.removeprefix("/project/"))
        for use in watch.uses
        if "scratch" not in use.name
    }


def test_python_names_the_test_that_read_a_file_or_started_a_process(tmp_path, env):
    watch = run_pytest(tmp_path, PYTHON_TESTS, env=env)
    assert uses_in(watch) == {
        ("", "hook", "python"),
        ("", "code", "test_app.py"),
        ("", "code", "app.py"),
        ("test_asks", "file", "prompt.md"),
        ("test_starts", "folder", "docs"),
        ("test_starts", "process", "true"),
    }
    frames = [frame[:3] for frame in watch.calls[0].caller.frames]
    assert frames == [("/project/test_app.py", "test_asks", 4), ("/project/app.py", "ask", 5)]


def test_a_python_script_that_is_run_counts_as_loaded(tmp_path, env):
    assert ("", "code", "app.py") in uses_in(run_watched(tmp_path, [sys.executable, "app.py"], env=env))


def test_a_python_without_audit_hooks_does_not_claim_to_have_a_record(tmp_path, env):
    """Otherwise its tests would seem to read no file, and no edit would make their verdicts stale."""
    as_python_3_7 = "import sys; del sys.addaudithook; import causeval_hook; causeval_hook.install()"
    assert uses_in(run_watched(tmp_path, [sys.executable, "-S", "-c", as_python_3_7], env=env)) == set()


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_node_gives_the_same_record(tmp_path, env):
    watch = run_watched(tmp_path, ["node", "check.mjs"], {"app.mjs": NODE_APP, "check.mjs": NODE_CHECK}, env)
    assert {use[1:] for use in uses_in(watch)} == {
        ("hook", "node"),
        ("code", "check.mjs"),
        ("code", "app.mjs"),
        ("file", "prompt.md"),
        ("folder", "docs"),
        ("process", "sh"),
    }
    frames = [frame[:3] for frame in watch.calls[0].caller.frames]
    assert frames == [("/project/check.mjs", "", 5), ("/project/app.mjs", "ask", 5)]
