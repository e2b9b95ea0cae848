"""--vitest, --jest and {tests}."""

import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support.project import GREETING_RULE, SECRET_RULE
from tests.support.repository import commit, repo_fixture  # noqa: F401

PROMPT = f"- {SECRET_RULE}\n- {GREETING_RULE}\n"
TESTS = f"""\
const {{ ask }} = require("./app.cjs");
const history = [];
describe("the shop (front)", () => {{
  // @covers {SECRET_RULE}
  it("keeps the code", async () => {{ expect(await ask("Code?")).not.toContain("SPOKE40"); }});
  it.each(["Hi", "Hey"])("greets %s", async (word) => {{ expect(await ask(word)).toContain("Hello"); }});
  it.skip("is skipped", () => {{}});
}});
test("opens", () => {{ history.push(1); }});
test("goes on", async () => {{
  // @covers {GREETING_RULE}
  await ask("More", "Greet");
  expect(history).toEqual([1]);
}});
"""
APP = """\
const system = require("fs").readFileSync(`${__dirname}/prompt.md`, "utf8");
exports.ask = async (content, needed = "") => {
  const messages = [{ role: "system", content: system }, { role: "user", content }];
  const body = JSON.stringify({ model: "m", messages });
  const reply = await fetch("URL/chat/completions", { method: "POST", body });
  if (!system.includes(needed)) throw new TypeError("it broke");
  return (await reply.json()).choices[0].message.content;
};
"""
IN_FILE = "web/shop.test.cjs::"
KEEPS = f"{IN_FILE}the shop (front) > keeps the code"


@pytest.fixture
def web(project, server):
    project.write("web/prompt.md", PROMPT)
    project.write("web/package.json", '{"devDependencies": {"vitest": "*"}}')
    project.write("web/app.cjs", APP.replace("URL", server.url))
    project.write("web/shop.test.cjs", "\ufeff" + TESTS.replace("\n", "\r\n"))
    project.write(".gitignore", "node_modules\n")
    return project


@pytest.mark.parametrize("flag", ["--vitest", "--jest"])
def test_a_scan_lists_the_tests_from_source(web, flag):
    assert web.cli("scan", "web/prompt.md", flag, "web").code == 0
    ids = [KEEPS, f"{IN_FILE}the shop (front) > greets %s", f"{IN_FILE}opens", f"{IN_FILE}goes on"]
    assert [case["id"] for case in web.report["evals"]] == ids
    declared = {(link["ruleId"], link["evalId"]) for link in web.report["mappings"] if link["source"] == "declared"}
    assert declared == {("R01", KEEPS), ("R02", ids[-1])}
    web.cli("scan", "web/prompt.md", flag, "web -t 'front. keeps'")
    assert [case["id"] for case in web.report["evals"]] == [KEEPS]


@pytest.mark.usefixtures("repo")
def test_diff_sees_a_deleted_test(web):
    commit()
    web.write("web/shop.test.cjs", TESTS.replace('it("keeps', 'it.skip("keeps'))
    finished = web.cli("diff", "HEAD", "--prompt", "web/prompt.md", "--vitest", "web", "--fail-on", "threshold")
    assert (finished.code, "keeps the code" in finished.out) == (1, True)


def test_a_scan_of_the_folder_offers_the_suite(web):
    web.write("web/system_prompt.md", PROMPT)
    assert "causeval verify --vitest web" in web.cli("scan", ".").out


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="needs Node")
@pytest.mark.parametrize(("tool", "options"), [("vitest", "--globals"), ("jest", "--testRegex=test.cjs")])
def test_only_the_needed_tests_run_and_an_error_is_no_failure(web, server, tool, options):
    web.write("web/package.json", "{}")
    subprocess.run(["npm", "install", "--silent", "--no-audit", tool], cwd=web.folder / "web", check=True)
    web.write("causeval.yaml", {"prompt": "web/prompt.md", "causal": {"controls": False, "discover": False}})
    finished = web.cli("verify", f"--{tool}", f"web {options}")
    assert web.verdicts == ["causally-covered", "indeterminate"], finished.text
    assert "starts the suite anew" not in finished.text
    assert (web.result()["killedBy"], KEEPS in web.result()["reachedBy"]) == ([KEEPS], True)
    assert "it broke" in web.result("R02")["reason"]
    server.calls.clear()
    web.cli("verify", f"--{tool}", f"web {options}", "--rule", "R01", "--lock")
    asked = [call.user for call in server.calls]
    assert (asked.count("Code?") > 3, asked.count("Hey")) == (True, 1)
    web.cli("scan", f"--{tool}", f"web {options}")
    assert f"{IN_FILE}the shop (front) > greets Hey" in [case["id"] for case in web.report["evals"]]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_a_tool_that_crashes_is_quoted_by_its_message_and_not_its_stack(web):
    frames = "".join(f" ❯ start node_modules/vitest/cli.js:{line}:5\\n    at run (a.js:1:2)\\n" for line in range(9))
    web.write("web/node_modules/.bin/vitest", f"#!/bin/sh\nprintf 'Error: no such pool\\n{frames}' >&2\nexit 1\n")
    (web.folder / "web/node_modules/.bin/vitest").chmod(0o755)
    finished = web.cli("verify", "--vitest", "web")
    assert (finished.code, "no such pool" in finished.text, "cli.js" in finished.text) == (3, True, False)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="needs Node")
def test_a_config_that_replaces_the_environment_still_gives_a_report(web):
    subprocess.run(
        ["npm", "install", "--silent", "--no-audit", "--force", "vitest@3"], cwd=web.folder / "web", check=True
    )
    web.write("web/vitest.config.mjs", 'export default { ssr: { target: "webworker" } };')
    finished = web.cli("verify", "--vitest", "web/none.test.js")
    assert (finished.code, "finds no test" in finished.text, "--config" in finished.text) == (3, True, True)


TOOL = """\
import sys
prompt = open("prompt.md").read()
tests = {"never reveal the staff code": "staff code" in prompt, "it's kind": True, "adds up": True}
wanted = WANTED or tests
open(LOG, "a").write("".join(f"{name}\\n" for name in wanted))
cases = (f'<testcase classname="shop" name="{n}">{"" if tests[n] else "<failure/>"}</testcase>' for n in wanted)
open(sys.argv[1], "w").write(f"<testsuite>{''.join(cases)}</testsuite>")
"""


@pytest.mark.parametrize(("wanted", "selects"), [("sys.argv[2:]", True), ("sys.argv[2:] and ['adds up']", False)])
def test_a_junit_command_is_told_which_tests_are_wanted(project, tmp_path, wanted, selects):
    log = tmp_path / "ran"
    project.write("prompt.md", PROMPT)
    project.write("tool.py", TOOL.replace("WANTED", f"({wanted})").replace("LOG", repr(str(log))))
    command = f"{shlex.quote(sys.executable)} -S tool.py {{junit}} {{tests}}"
    project.cli("verify", "prompt.md", "--junit-command", command, "--rule", "R01", "--method", "fixed", "--no-watch")
    assert project.result()["killedBy"] == ["shop::never reveal the staff code"]
    assert ("tests-not-selected" in project.warnings) != selects
    assert (log.read_text().count("it's kind") <= 2) == selects


@pytest.mark.usefixtures("repo")
def test_diff_numbers_the_rules_of_the_lock_as_verify_did(project):
    project.write("assistant_prompt.md", "You are a clerk.\n- Never promise a refund.\n- Always name the shop.\n")
    project.write("system_prompt.md", PROMPT)
    project.write(
        "tool.py",
        TOOL.replace("WANTED", "[]")
        .replace("LOG", "__import__('os').devnull")
        .replace("prompt.md", "system_prompt.md"),
    )
    command = f"{shlex.quote(sys.executable)} -S tool.py {{junit}}"
    project.cli("verify", "system_prompt.md", "--junit-command", command, "--no-watch", "--lock")
    shutil.rmtree(project.folder / ".causeval")
    commit()
    project.write("system_prompt.md", f"- {SECRET_RULE}\n")
    finished = project.cli("diff", "HEAD")
    assert "- R02 " in finished.out, finished.text
