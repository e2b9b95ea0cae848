"""A result is read as the test tool means it, and our plugin breaks no sound suite."""

import json
import shutil
import subprocess
import sys

import pytest

from causeval.model.config import SuiteSettings
from causeval.suites.base import ProjectUnderTest
from causeval.suites.companions import Companions
from causeval.suites.javascript.arguments import parse
from causeval.suites.javascript.runner import JavaScriptRunner
from causeval.suites.javascript.titles import ChangingTitles
from causeval.suites.pytest.sharing import learn_sharing
from tests.support.project import PROMPT

APP = """\
import pytest
import cryptography.fernet

class Touchy(type):
    def __getattribute__(cls, name):
        if name == "__dict__": pytest.fail("looked into")
        return super().__getattribute__(name)
class Hostile(list, metaclass=Touchy):
    def __getattribute__(self, name): pytest.fail("looked into")
    def __len__(self): raise SystemExit
    def __repr__(self): raise SystemExit
    __iter__ = __len__
class Mute(AssertionError):
    def __str__(self): raise RuntimeError
HOSTILE = Hostile()
"""
PYTEST = """\
import unittest, uuid, pytest, app

@pytest.mark.parametrize("value", [object.__new__(type("Bad", (), {"__repr__": app.Hostile.__repr__}))])
def test_pass_hostile(value): assert app.HOSTILE is not None
def test_fail_mute(): raise app.Mute
def test_fail_after_a_skipped_subtest(subtests):
    with subtests.test(): pytest.skip("no")
    with subtests.test(): assert False
def test_pass_beside_a_skipped_subtest(subtests):
    with subtests.test(): pytest.skip("no")
    with subtests.test(): pass
class Old(unittest.TestCase):
    def test_fail_in_unittest(self):
        with self.subTest(1): self.skipTest("no")
        with self.subTest(2): self.fail("wrong")
@pytest.mark.parametrize("conversation", ["steady", str(uuid.uuid4())])
def test_pass_changing(conversation): pass
def test_pass_scored(record_property): record_property("score", 0.75)
"""


@pytest.fixture(autouse=True)
def plain_pytest(project, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    project.write("prompt.md", PROMPT)


def test_subtests_changing_ids_scores_and_objects_that_raise(project):
    project.write("app.py", APP)
    project.write("test_a.py", PYTEST)
    results = project.cli("run", "prompt.md", "--pytest", ".", "--json").json["results"]
    found = {result["evalId"].rpartition("::test_")[2]: result for result in results}
    assert {name: result["status"] for name, result in found.items()} == {name: name[:4] for name in found}
    assert (len(found), found["pass_scored"]["score"]) == (8, 0.75)
    assert {"pass_changing[steady]", "pass_changing[#2]"} < found.keys()


@pytest.mark.slow
def test_a_grouped_test_keeps_its_id_under_xdist(project):
    project.write("test_a.py", "import pytest\n@pytest.mark.xdist_group('model')\ndef test_a(): pass")
    [result] = project.cli("run", "prompt.md", "--pytest", "-p xdist -n 1 --dist loadgroup", "--json").json["results"]
    assert (result["evalId"], result["status"]) == ("test_a.py::test_a", "pass")


def test_a_chain_of_tests_takes_one_link_for_each():
    links = []
    companions = Companions()
    add = companions.add
    companions.add = lambda test, earlier: (links.extend(earlier), add(test, earlier))
    stretch = {"changed": ["log"], "added_to": [], "was_none": [], "importers": {}, "used": {"log": []}}
    learn_sharing([stretch | {"id": f"t{number}"} for number in range(500)], companions)
    assert (len(links), len(companions.with_needs(["t499"]))) == (499, 500)


def test_a_javascript_title_that_changes_keeps_its_id():
    titles = ChangingTitles()
    first = titles.ids_of("a.js", ["a.js::desk > chat 4417", "a.js::steady"])
    assert titles.ids_of("a.js", ["a.js::desk > chat 4902", "a.js::steady"]) == first
    assert list(map(titles.filter_for, first)) == ["desk (?:> )?chat .*", "steady"]


JAVASCRIPT = """\
expect.extend({ toSignOff: () => ({ pass: false, message: () => "no sign-off" }), toBreak() { null.x; } });
const answer = async () => "At noon", outage = async () => { throw new TypeError("it broke"); };
test("fail own", () => expect("a").toSignOff());
test("fail resolves", () => expect(answer()).resolves.toContain("AHOY"));
test("fail resolves own", () => expect(answer()).resolves.toSignOff());
test("fail rejects", () => expect(answer()).rejects.toThrow());
test("lost resolves", () => expect(outage()).resolves.toContain("AHOY"));
test("lost matcher", () => expect("a").toBreak());
test("lost thrown", () => { throw new Error("boom"); });
test(`pass changing ${Math.random()}`, () => {});
if (expect.poll) {
  test("fail poll", () => expect.poll(answer, { timeout: 200 }).toContain("AHOY"));
  test("lost poll", () => expect.poll(outage, { timeout: 200 }).toContain("AHOY"));
  test("pass scored", ({ task }) => { task.meta.score = 0.5; });
}
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="needs Node")
@pytest.mark.parametrize(("tool", "options", "count"), [("vitest", "--globals", 11), ("jest", "", 8)])
def test_a_failed_expectation_is_known_by_the_mark_of_its_tool(project, tool, options, count):
    project.write("package.json", "{}")
    project.write("a.test.js", JAVASCRIPT)
    config = {"test": {"reporters": ["default", ["json", {"outputFile": "results.json"}]]}}
    project.write("vitest.config.mjs", f"export default {json.dumps(config)}")
    subprocess.run(["npm", "install", "--silent", "--no-audit", tool], check=True)
    prompts = {"prompt.md": PROMPT}
    under_test = ProjectUnderTest(project.folder, prompts, None, SuiteSettings(independent_tests=True))
    runner = JavaScriptRunner(tool, parse(tool, options, project.folder), under_test)
    eval_ids, _ = runner.list_tests()
    expected = [eval_id.partition("::")[2][:4].replace("lost", "no-evidence") for eval_id in eval_ids]
    assert ([outcome.status for outcome in runner.listing_run], len(expected)) == (expected, count)
    assert runner.listing_run[-1].score == (0.5 if tool == "vitest" else None)
    assert runner.run(prompts, [eval_ids[7]], 2)[0].status == "pass"
    runner.close()
