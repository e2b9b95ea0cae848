"""`causeval compare`, through the CLI and real git."""

import json
import os
import shlex
import sys

import pytest

import causeval
from causeval.pipeline.versions.checkout import checked_out
from tests.support.model_server import ModelServer, error
from tests.support.repository import commit, git, repo_fixture  # noqa: F401

RULES = [
    "Say that delivery costs $45.",
    "Say that the shop closes at 7:45.",
    "Greet the customer warmly.",
    "Mention the loyalty card.",
    "Keep a calm tone.",
]
EVALS = [
    {"id": "fee", "input": "Delivery?", "expected": {"mustContain": ["$45"]}},
    {"id": "hours", "input": "Hours?", "expected": {"mustMatch": [r"\w"]}},
    {"id": "hello", "input": "Hi", "expected": {"mustContain": ["Hello"]}},
]


def prompt(*rules):
    return "".join(f"- {rule}\n" for rule in rules)


def shop(call):
    knows = call.body["model"] != "small" and "Never name a price" not in call.system
    facts = {"Delivery?": "$45", "Hours?": "7:45"}
    fact = facts.get(call.user, "?")
    return f"Hello. It is {fact}." if knows and fact in call.system else "Hello."


@pytest.fixture(name="server")
def server_fixture(repo):
    with ModelServer() as server:
        server.respond = shop
        repo.setup(prompt(*RULES), EVALS, provider=server.provider(model="${SHOP_MODEL:-large}"))
        commit()
        yield server


def compare(repo, *words):
    return repo.cli("compare", "--json", *words)


OTHER_EDITS = [RULES[1], "Greet the customer very warmly.", "Keep a calm and even tone.", "Offer a bag."]


@pytest.mark.parametrize(
    ("rules", "change", "text"),
    [
        (OTHER_EDITS, "removed", RULES[0]),
        (["Say that delivery costs $54.", *OTHER_EDITS], "reworded", "Say that delivery costs $54."),
        ([RULES[0], "Never name a price.", *OTHER_EDITS], "added", "Never name a price."),
    ],
)
def test_it_names_the_one_edit_of_five_that_broke_a_test(repo, server, rules, change, text):
    repo.write("prompt.md", prompt(*rules))
    done = compare(repo, "HEAD")
    [regression] = done.json["regressions"]
    assert (done.code, done.json["exitCode"], regression["evalId"]) == (1, 1, "fee")
    assert [(edit["change"], edit["text"]) for edit in regression["cause"]] == [(change, text)]
    assert git("status", "--short") == "M prompt.md"


def test_an_improvement_has_its_cause_too(repo, server):
    repo.write("prompt.md", prompt(*RULES[1:]))
    commit()
    repo.write("prompt.md", prompt(*RULES, "Offer a bag."))
    result = causeval.compare("HEAD")
    assert [(test.eval_id, test.cause[0].text) for test in result.improvements] == [("fee", RULES[0])]
    assert (result.exit_code, result.regressions) == (0, [])


def test_a_harmless_edit_takes_three_suite_runs_and_says_what_it_could_miss(repo, server):
    repo.write("prompt.md", prompt(*RULES[:-1]))
    done = repo.cli("compare", "HEAD")
    assert (done.code, len(server.calls)) == (0, 3 * len(EVALS))
    assert done.out.startswith("No regression\n")
    assert "a fall of under 78 points" in done.out
    assert compare(repo, "HEAD", "--runs", "4").json["couldMiss"] < 0.7


def test_where_answers_vary_it_finds_a_test_that_passes_twice_and_then_half_the_time(repo, server):
    def respond(call):
        asked = sum((earlier.user, earlier.system) == (call.user, call.system) for earlier in server.calls)
        is_rude = call.user == "Hi" and RULES[2] not in call.system and asked > 2 and asked % 2
        return "Bye." if is_rude else f"{shop(call)} This is answer {asked}."

    server.respond = respond
    repo.write("prompt.md", prompt(*RULES[:2], *RULES[3:]))
    found = compare(repo, "HEAD", "-j", "1").json
    assert ([test["evalId"] for test in found["regressions"]], found["couldMiss"]) == (["hello"], 0.5)


def test_a_test_that_fails_now_and_then_is_noise(repo, server):
    def flaky(call):
        asked = sum(earlier.user == "Hi" for earlier in server.calls)
        return "Bye." if call.user == "Hi" and asked % 3 == 2 else shop(call)

    server.respond = flaky
    found = compare(repo, "HEAD", "-j", "1").json
    assert ([test["evalId"] for test in found["noise"]], found["regressions"], found["exitCode"]) == (["hello"], [], 0)


def test_a_test_that_fails_on_one_exact_wording_is_noise(repo, server):
    edited = prompt(*RULES[:-1])
    server.respond = lambda call: "Bye." if call.user == "Hi" and call.system.strip() == edited.strip() else shop(call)
    repo.write("prompt.md", edited)
    found = compare(repo, "HEAD").json
    assert (found["regressions"], found["noise"][0]["after"]["passes"]) == ([], 0)
    assert "No regression, but 1 touchy test now failing" in (repo.folder / ".causeval/compare.md").read_text()


def test_a_test_that_needs_every_rule_still_shows_its_regression(repo, server):
    rules = [f"Always honour policy number {number}." for number in range(12)]
    server.respond = lambda call: "Hello" if all(rule in call.system for rule in rules) else "Bye"
    repo.setup(prompt(*rules), EVALS[2:], provider=server.provider())
    commit()
    repo.write("prompt.md", prompt(*rules[1:]))
    assert [test["cause"][0]["text"] for test in compare(repo, "HEAD").json["regressions"]] == [rules[0]]


@pytest.mark.parametrize("flags", [("--new-model", "small"), ("--set", "SHOP_MODEL=small")])
def test_for_another_model_it_names_the_protected_and_the_broken_rules(repo, server, flags):
    found = compare(repo, *flags).json
    [regression] = found["regressions"]
    assert (regression["cause"], [rule["text"] for rule in regression["protects"]]) == (None, [RULES[0]])
    assert [test["rule"]["text"] for test in found["brokenRules"]] == RULES[:2]
    assert (found["before"]["models"], found["after"]["models"]) == (["large"], ["small"])
    assert found["usage"]["before"]["calls"] == found["usage"]["after"]["calls"] == len(EVALS)
    assert "SHOP_MODEL" not in os.environ
    assert "1 confirmed regression" in (repo.folder / ".causeval/compare.md").read_text()
    assert "1 confirmed regression" in (repo.folder / ".causeval/report.html").read_text()


def test_errors_are_neither_a_regression_nor_its_absence(repo, server):
    server.respond = lambda call: error(400) if call.user == "Hi" and call.body["model"] == "small" else "$45 Hello"
    done = repo.cli("compare", "--new-model", "small")
    assert (done.code, "No regression" in done.out, "Not compared because of errors (1)" in done.out) == (
        2,
        False,
        True,
    )


def test_both_sides_share_one_budget_and_a_resumed_run_goes_on(repo, server):
    repo.write("prompt.md", prompt(*RULES[1:]))
    assert (compare(repo, "HEAD", "--max-calls", "8").code, len(server.calls)) == (2, 8)
    resumed = compare(repo, "HEAD", "--resume")
    assert (resumed.code, resumed.json["executions"]) == (1, len(server.calls) - 8)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "Name a git ref"),
        (("nowhere",), 'git knows no commit "nowhere"'),
        (("--set", "X"), "NAME=VALUE"),
        (("--new-model", "m", "--command", "true"), "use --set"),
        (("HEAD", "--prompt", "new.md"), "The suite cannot run at HEAD. new.md"),
    ],
)
def test_a_mistake_gets_a_clear_error_and_costs_nothing(repo, server, words, message):
    repo.write("new.md", prompt(*RULES))
    done = compare(repo, *words)
    assert (done.code, message in done.err, server.calls) == (3, True, []), done.err


APPLICATION = """\
import json, os, pathlib, urllib.request

def ask(question):
    system = pathlib.Path({folder}, "prompt.md").read_text()
    messages = [{{"role": "system", "content": system}}, {{"role": "user", "content": question}}]
    body = {{"model": "{model}", "messages": messages}}
    url = pathlib.Path(".env").read_text().partition("=")[2] + "/chat/completions"
    request = urllib.request.Request(url, json.dumps(body).encode(), {{"content-type": "application/json"}})
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""


def application(repo, server, monkeypatch, folder="'.'"):
    """As with an editable install, its code is found by an absolute path into the working tree."""
    (repo.folder / "causeval.yaml").unlink()
    repo.write(".gitignore", ".env\n")
    repo.write(".env", f"URL={server.url}")
    repo.write("src/shop.py", APPLICATION.format(model="large", folder=folder))
    repo.write("test_shop.py", "import shop\n\ndef test_fee():\n    assert '$45' in shop.ask('Delivery?')\n")
    repo.write("test_more.py", "import shop\n\ndef test_hello():\n    assert 'Hello' in shop.ask('Hi')\n")
    monkeypatch.setenv("PYTHONPATH", str(repo.folder / "src"))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    commit()


@pytest.mark.slow
def test_the_ref_runs_its_own_code_with_the_ignored_files(repo, server, monkeypatch):
    application(repo, server, monkeypatch)
    repo.write("src/shop.py", APPLICATION.format(model="small", folder="'.'"))
    done = compare(repo, "HEAD", "--pytest", shlex.quote(str(repo.folder)))
    assert done.code == 1, done.err
    found = done.json
    assert [test["evalId"] for test in found["regressions"]] == ["test_shop.py::test_fee"]
    assert (found["before"]["models"], found["usage"]["before"]["inputTokens"]) == (["large"], 40)
    assert git("status", "--short", "--ignored").split() == ["M", "src/shop.py", "!!", ".causeval/", "!!", ".env"]


@pytest.mark.slow
def test_a_suite_that_reads_one_version_on_both_sides_is_not_all_clear(repo, server, monkeypatch):
    application(repo, server, monkeypatch, repr(str(repo.folder)))
    repo.write("prompt.md", prompt(*RULES, "Offer a bag."))
    found = compare(repo, "HEAD", "--pytest", ".", "--prompt", "prompt.md").json
    assert (found["exitCode"], found["warnings"][0]["code"]) == (2, "version-not-sent")


@pytest.mark.slow
def test_a_test_file_that_no_longer_loads_is_not_taken_for_deleted(repo, server, monkeypatch):
    application(repo, server, monkeypatch)
    repo.write("test_more.py", "import missing_module\n")
    found = compare(repo, "HEAD", "--pytest", ".").json
    assert (found["exitCode"], [test["evalId"] for test in found["undecided"]]) == (2, ["test_more.py::test_hello"])


def test_only_the_versions_in_between_are_fenced(repo, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "refund"
    body = (
        f"if 'Note' in prompt: open({json.dumps(str(outside))}, 'w')\n"
        "passes = lambda eval_id, prompt: eval_id != 'fee' or '$45' in prompt"
    )
    command = repo.setup(prompt(*RULES), EVALS[:1]).runner(body).replace(" -S ", " ")
    assert sys.executable in command
    commit()
    repo.write("prompt.md", prompt(*RULES[1:]))
    found = compare(repo, "HEAD", "--runner", command).json
    assert (found["exitCode"], outside.exists()) == (1, False)
    assert "action-refused" in [notice["code"] for notice in found["warnings"]]


@pytest.mark.slow
def test_a_prompt_that_one_side_never_gets_to_send_is_not_taken_for_removed(repo, server, monkeypatch):
    application(repo, server, monkeypatch)
    repo.write("second.md", prompt("Always sign with the shop's name.", "Never promise a date."))
    source = APPLICATION.format(model="large", folder="'.'").replace("(question)", "(question, file='prompt.md')")
    repo.write("src/shop.py", source.replace('"prompt.md"', "file"))
    repo.write(
        "test_more.py",
        "from shop import ask\n\ndef test_both():\n    if '$45' in ask('Delivery?'): ask('Hi', 'second.md')\n",
    )
    commit()
    repo.write("prompt.md", prompt(*RULES[1:]))
    assert [edit["text"] for edit in compare(repo, "HEAD", "--pytest", ".").json["edits"]] == [RULES[0]]


def test_one_lost_run_is_made_up_for_and_named(repo, server):
    server.respond = lambda call: error(400) if len(server.calls) == 1 else shop(call)
    found = compare(repo, "HEAD", "-j", "1").json
    assert (found["exitCode"], [notice["code"] for notice in found["warnings"]]) == (0, ["runs-lost"])


def test_a_runner_at_the_ref_imports_the_code_of_the_ref(repo, monkeypatch):
    command = repo.setup(prompt(*RULES), EVALS[:1]).runner("from shop import passes").replace(" -S ", " ")
    repo.write("src/shop.py", "passes = lambda *_: True\n")
    commit()
    repo.write("src/shop.py", "passes = lambda *_: False\n")
    monkeypatch.setenv("PYTHONPATH", str(repo.folder / "src"))
    found = compare(repo, "HEAD", "--runner", command, "--max-calls", "2").json
    assert found["undecided"][0]["before"]["passes"] == 1


def test_a_checkout_has_the_ignored_files_and_its_own_workspace_packages(repo, monkeypatch):
    repo.write(".gitignore", "node_modules\n.env\nbuild\n")
    for name in ("packages/core/index.js", ".env.example", ".env", "node_modules/left/index.js", "build/out.js"):
        repo.write(name, "old")
    (repo.folder / "node_modules/core").symlink_to("../packages/core")
    sha = commit()
    for name in ("packages/core/index.js", ".env.example", "added.js"):
        repo.write(name, "new")
    git("add", "added.js")
    monkeypatch.setenv("GIT_INDEX_FILE", str(repo.folder / ".git/index"))
    status = git("status", "--short")
    with checked_out(repo.folder, "HEAD", []) as checkout:
        names = ("node_modules/core/index.js", "node_modules/left/index.js", ".env", ".env.example")
        assert {(checkout.folder / name).read_text() for name in names} == {"old"}
        assert not any((checkout.folder / name).exists() for name in ("added.js", "build"))
        assert git("rev-parse", "HEAD", cwd=checkout.folder) == sha
    assert (git("status", "--short"), (repo.folder / ".env.example").read_text()) == (status, "new")
