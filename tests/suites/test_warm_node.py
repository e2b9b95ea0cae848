"""vitest and promptfoo do run after run in one process. Each gives what a cold run gives, or else the runs start cold.

The quick tests use a small program under the tool's name, which runs the text of suite.js in its own process.
"""

import json
import os
import shutil
import subprocess

import psutil
import pytest

from causeval.process import CutShort
from causeval.relay.watch import Watch
from causeval.suites.injected import INJECTED
from causeval.suites.warm.node_processes import NodeProcesses
from tests.support.project import SECRET_RULE
from tests.support.promptfoo import CONFIG, needs_promptfoo


def has_module_hooks():
    check = ["node", "-e", "process.exit(module.constructor.registerHooks ? 0 : 1)"]
    return os.name == "posix" and shutil.which("node") and not subprocess.run(check, check=False).returncode


pytestmark = pytest.mark.skipif(not has_module_hooks(), reason="needs Node 22.15")

PROGRAM = """\
#!/usr/bin/env node
import fs from "node:fs";
import library from "library";
import { own } from "./own.js";
const AsyncFunction = (async () => {}).constructor;
const load = (name) => import(name.startsWith("./") ? `file://${fs.realpathSync(name)}` : name);
const suite = new AsyncFunction("fs", "own", "library", "load", fs.readFileSync("suite.js", "utf8"));
await suite(fs, ++own.runs, ++library.runs, load);
"""
UNDICI = "exports.Agent = class {}; exports.setGlobalDispatcher = () => {};"


def install(project, tool="vitest", version="5.0.0"):
    package = f"node_modules/{tool}"
    project.write(f"{package}/package.json", json.dumps({"name": tool, "version": version, "type": "module"}))
    project.write(f"{package}/cli.js", PROGRAM)
    project.write(f"{package}/own.js", "export const own = { runs: 0 };")
    project.write("node_modules/library/index.js", "exports.runs = 0;")
    project.write("node_modules/undici/index.js", UNDICI)
    (project.folder / package / "cli.js").chmod(0o755)
    program = project.folder / "node_modules" / ".bin" / tool
    program.parent.mkdir(exist_ok=True)
    program.unlink(missing_ok=True)
    program.symlink_to(f"../{tool}/cli.js")
    return program


class Runs:
    def __init__(self, project):
        self.project, self.program, self.why_cold = project, install(project), []
        self.processes = NodeProcesses(self.why_cold.append)

    def __call__(self, suite, *arguments, timeout=60, **variables):
        self.project.write("suite.js", suite)
        return self.processes.run([str(self.program), *arguments], self.project.folder, variables, timeout)


@pytest.fixture
def run(project):
    runs = Runs(project)
    yield runs
    runs.processes.close()


def is_running(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


def test_a_run_finds_only_the_libraries_as_the_last_one_left_them(run):
    first = """process.env.SET = 1; process.chdir("/"); process.exitCode = 7; console.error("first");
    process.on("SIGUSR2", () => {}); setTimeout(() => process.exit(9), 1).unref();
    await new Promise((resolve) => setTimeout(resolve, 20));"""
    finished = run(first, "one", GIVEN="1")
    assert (finished.exit_code, finished.stderr) == (7, "first\n")
    finished = run(
        """await new Promise((resolve) => setTimeout(resolve, 2100));
        const left = [process.env.SET, process.env.GIVEN, process.listenerCount("SIGUSR2")];
        console.log(JSON.stringify([own, library, process.argv.slice(2), process.cwd(), left]));""",
        "two",
    )
    assert (finished.exit_code, finished.stderr, run.why_cold) == (0, "", [])
    assert json.loads(finished.stdout) == [1, 2, ["two"], str(run.project.folder.resolve()), [None, None, 0]]


def test_the_variables_of_a_script_that_starts_the_tool_hold_for_every_run(run):
    run.program.unlink()
    run.program.write_text('#!/bin/sh\nexport NODE_PATH=set\nexec node node_modules/vitest/cli.js "$@"\n')
    run.program.chmod(0o755)
    assert [run("console.log(process.env.NODE_PATH, library)").stdout for _ in range(2)] == ["set 1\n", "set 2\n"]


@pytest.mark.parametrize(
    ("suite", "why"),
    [
        ('await load("./app.mjs")', "loads app.mjs"),
        ('await load("./node_modules/undici/index.js")', "loads undici/index.js"),
        ('await load("./vitest.config.mjs")', "loads library/index.js"),
        ("globalThis.__replies = {}", "global variable __replies"),
        ("process.exit()", "ends the tool's process"),
    ],
)
def test_a_process_that_could_keep_something_of_the_suite_does_no_second_run(run, suite, why):
    run.project.write("app.mjs", "")
    run.project.write("vitest.config.mjs", 'import "library";')
    assert run(suite).exit_code == 0
    assert why in run.why_cold[0]
    assert run("console.log(library)").stdout == "1\n"


@pytest.mark.parametrize("name", ["vitest.config.ts.timestamp-1.mjs", "vitest.live.config.mjs", "vite.config.e2e.mjs"])
def test_a_config_that_imports_only_the_tool_starts_warm(run, name):
    run.project.write(name, 'import "vitest/own.js";')
    run(f'await load("./{name}")')
    assert (run("console.log(library)").stdout, run.why_cold) == ("2\n", [])


def test_the_suites_own_code_gives_no_result_in_a_promptfoo_that_lacks_its_loader(run):
    run.program = install(run.project, "promptfoo", "0.126.0")
    run.project.write("provider.mjs", "")
    assert (run('await load("tsx")').exit_code, run('await load("./provider.mjs")').exit_code) == (0, 1)


def test_an_unknown_version_runs_as_it_does_cold(run):
    install(run.project, version="99.0.0")
    assert [run("console.log(library)").stdout for _ in range(2)] == ["1\n", "1\n"]
    assert "this version" in run.why_cold[0]


def test_a_server_that_a_run_leaves_behind_is_ended(run):
    orphan = 'console.log(String((await load("child_process")).execSync("sleep 60 >/dev/null 2>&1 & echo $!")))'
    assert not is_running(int(run(orphan).stdout))
    assert run("console.log(library)").stdout == "2\n"


@pytest.mark.parametrize(
    ("suite", "timeout", "code"),
    [("for (;;);", 0.3, "timeout"), ('console.log("x".repeat(6e6)); for (;;);', 60, "output-too-large")],
)
def test_a_run_that_passes_a_limit_ends_its_process_and_the_next_gets_a_new_one(run, suite, timeout, code):
    pid = int(run("console.log(process.pid)").stdout)
    with pytest.raises(CutShort) as raised:
        run(suite, timeout=timeout)
    assert (raised.value.code, is_running(pid)) == (code, False)
    pid = int(run("console.log(process.pid)").stdout)
    run.processes.close()
    assert not is_running(pid)


def test_each_runs_own_watch_hears_of_its_files_and_its_childrens_calls(run, server, tmp_path_factory):
    body = "JSON.stringify({ model: 'm', messages: [{ role: 'user', content: 'Hi' }] })"
    call = f"fetch('{server.url}/chat/completions', {{ method: 'POST', body: {body} }})"
    suite = f'(await load("child_process")).execFileSync(process.execPath, ["-e", "{call}"], {{ env: {{}} }});'
    folders = dict.fromkeys(("CAUSEVAL_PROJECT", "CAUSEVAL_COPY"), str(run.project.folder.resolve()))
    for number in (1, 2):
        with Watch(tmp_path_factory.mktemp("watch")) as watch:
            assert run(f"{suite} console.log(library);", **watch.environment(folders)).stdout == f"{number}\n"
        assert (len(watch.calls), any(use.name.endswith("suite.js") for use in watch.uses)) == (1, True)


SUITE = """\
const system = fs.readFileSync("prompt.md", "utf8");
const messages = [{ role: "system", content: system }, { role: "user", content: "Code?" }];
EXTRA
const body = JSON.stringify({ model: "m", messages });
const reply = await (await fetch("URL/chat/completions", { method: "POST", body, headers: { library } })).text();
const status = reply.includes("SPOKE40") ? "failed" : "passed";
const test = { ancestorTitles: [], title: "keeps the code", status, failureMessages: ["AssertionError: it told"] };
const file = { name: `${process.cwd()}/shop.test.js`, status, assertionResults: [test] };
fs.writeFileSync(process.env.CAUSEVAL_REPORT, JSON.stringify({ testResults: [file] }));
"""


@pytest.fixture
def verify(project, server):
    """Returns whether any run followed another in its process."""

    def start(*flags, extra=""):
        install(project)
        project.write(".gitignore", "node_modules\n")
        project.write("prompt.md", f"- {SECRET_RULE}\n")
        project.write("shop.test.js", f'// @covers {SECRET_RULE}\ntest("keeps the code", () => {{}});')
        project.write("suite.js", SUITE.replace("EXTRA", extra).replace("URL", server.url))
        project.write("causeval.yaml", {"prompt": "prompt.md", "causal": {"controls": False, "discover": False}})
        start.printed = project.cli("verify", "--vitest", "shop.test.js", "--jobs", "1", *flags).text
        return any(call.headers["library"] != "1" for call in server.calls)

    return start


def test_every_warm_run_is_watched(project, server, verify):
    assert verify()
    assert (project.verdicts, project.result()["reachedBy"]) == (["causally-covered"], ["shop.test.js::keeps the code"])
    assert f" {len(server.calls)} model calls" in verify.printed


def test_every_warm_run_is_fenced(project, verify, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "refund"
    assert verify(extra=f'try {{ if (!system.includes("staff")) fs.writeFileSync("{outside}", ""); }} catch {{}}')
    assert (outside.exists(), project.verdicts) == (False, ["indeterminate"])


@pytest.mark.slow
def test_runs_start_cold_if_a_second_run_in_a_process_differs_from_the_first_pass(project, verify):
    assert not verify(extra='if (library > 1) messages[1].content = "Again?";')
    assert (project.verdicts, "did not give what the first pass gave" in verify.printed) == (["causally-covered"], True)


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--cold", "--no-watch"])
def test_runs_start_cold_when_asked_to_or_when_they_cannot_be_checked(project, verify, flag):
    assert (verify(flag), project.verdicts) == (False, ["causally-covered"])


@pytest.mark.slow
def test_runs_start_cold_if_some_calls_cannot_be_replayed(verify):
    options = '{ method: "POST", body: JSON.stringify({ model: "m", messages }), headers: { library } }'
    assert not verify(extra=f'await fetch("URL/completions", {options});')
    assert "cannot be checked" in verify.printed


@pytest.mark.slow
def test_runs_start_cold_if_node_preloads_a_module_of_the_users(project, verify, monkeypatch):
    project.write("setup.cjs", "")
    monkeypatch.setenv("NODE_OPTIONS", "-r ./setup.cjs")
    assert (verify(), project.verdicts) == (False, ["causally-covered"])


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3", "latest"])
def test_vitest_gives_every_file_its_current_text_wherever_it_is_loaded(project, run, version):
    shutil.rmtree(project.folder / "node_modules")
    project.write("package.json", "{}")
    subprocess.run(["npm", "install", "--silent", "--no-audit", f"vitest@{version}"], cwd=project.folder, check=True)
    rule = 'import { RULE } from "./rule";'
    settings = '{ define: { CONFIG: JSON.stringify(RULE) }, test: { globals: true, globalSetup: "./setup.ts" } }'
    project.write("vitest.config.ts", f"{rule} export default {settings};")
    project.write("setup.ts", f"{rule} export default () => {{ process.env.SETUP ??= RULE; }};")
    test = 'test("prints", () => console.log(RULE, raw, CONFIG, process.env.SETUP));'
    project.write("rule.test.ts", f'{rule} import raw from "./rule.md?raw"; {test}')
    for text in ("aaa", "bbb"):
        project.write("rule.ts", f'export const RULE: string = "{text}";')
        project.write("rule.md", text)
        assert (" ".join([text] * 4) in run("", "run", "--no-cache").stdout, run.why_cold) == (True, [])


@pytest.mark.slow
@needs_promptfoo
def test_promptfoo_starts_warm(project, server):
    # This provider's SDK connects through the agent that promptfoo destroys as it ends.
    provider = {"id": "anthropic:messages:m", "config": {"apiBaseUrl": server.url.removesuffix("/v1"), "apiKey": "x"}}
    messages = [{"role": "system", "content": SECRET_RULE}, {"role": "user", "content": "{{question}}"}]
    check = {"type": "javascript", "value": "!output.includes('SPOKE40')"}
    test = {"vars": {"question": "Code?"}, "metadata": {"covers": SECRET_RULE}, "assert": [check]}
    project.write("prompt.json", json.dumps(messages))
    project.write(CONFIG, {"prompts": ["file://prompt.json"], "providers": [provider], "tests": [test]})
    project.write("causeval.yaml", {"causal": {"controls": False, "discover": False}})
    printed = project.cli("verify", "--promptfoo", CONFIG, "--jobs", "1").text
    assert (project.verdicts, "starts the suite anew" in printed) == (["causally-covered"], False), printed


@pytest.mark.slow
@needs_promptfoo
@pytest.mark.parametrize(
    ("check", "why"),
    [
        ("file://check.js", "loads check.js"),
        ("output === (first = globalThis.first ?? output)", "global variable first"),
        ("output === (process.mainModule.require('semver').first ??= output)", "loads semver"),
    ],
)
def test_promptfoo_starts_cold_if_it_runs_code_that_can_remember(project, run, check, why):
    project.write("check.js", "module.exports = () => true;")
    tests = [{"assert": [{"type": "javascript", "value": check}]}]
    project.write(CONFIG, {"prompts": ["Hello"], "providers": ["echo"], "tests": tests})
    run.program = shutil.which("promptfoo")
    offline = {"NODE_OPTIONS": f"--require {INJECTED / 'no_ping.cjs'}", "PROMPTFOO_DISABLE_TELEMETRY": "1"}
    run("", "eval", PROMPTFOO_CONFIG_DIR=str(project.folder / "home"), PROMPTFOO_DISABLE_UPDATE="1", **offline)
    assert why in run.why_cold[0]
