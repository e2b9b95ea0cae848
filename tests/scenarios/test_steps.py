"""What steps do, and what their expectations see."""

import json
import socket
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from causeval.errors import Fault
from causeval.scenarios.names import Names
from causeval.scenarios.shell import bind
from tests.support.scenarios import app_fixture, has_ended, own_judges, play, scenario, step  # noqa: F401

PRINTS = """echo '{"id": 7, "ok": true, "none": null, "tags": ["a", "b"], "text": "7"}'
echo careful >&2; echo hello > note.txt; exit 3"""
HOLDING = [
    {"exitCode": 3},
    {"stdoutContains": '"id"'},
    {"stderrContains": "careful"},
    {"outputContains": "careful"},
    {"outputMatches": r'(?<key>id)": \d[\s\S]+careful'},
    {"jsonPath": "$.id"},
    {"jsonPath": "$.id", "equals": 7},
    {"jsonPath": "$.none", "equals": None},
    {"jsonPath": "$.none", "exists": True},
    {"jsonPath": "$.gone", "exists": False},
    {"jsonPath": "$.tags[1]", "equals": "b"},
    {"jsonPath": "$.tags[*]", "equals": ["a", "b"]},
    {"jsonPath": "$.id", "gte": 7, "lte": 7},
    {"maxDurationMs": 60_000},
    {"fileExists": "${workdir}/note.txt"},
    {"fileContains": {"path": "note.txt", "contains": "hello"}},
    {"exitCode": 3, "stderrContains": "careful"},
]
FAILING = [
    {"exitCode": 0},
    {"stdoutContains": "careful"},
    {"stderrContains": "id"},
    {"outputContains": "Careful"},
    {"outputMatches": "^careful"},
    {"jsonPath": "$.gone", "exists": True},
    {"jsonPath": "$.none", "exists": False},
    {"jsonPath": "$.gone", "equals": None},
    {"jsonPath": "$.id", "equals": None},
    {"jsonPath": "$.id", "equals": "7"},
    {"jsonPath": "$.ok", "equals": 1},
    {"jsonPath": "$.id", "gte": 7.5},
    {"jsonPath": "$.id", "lte": 0},
    {"jsonPath": "$.text", "gte": 1},
    {"maxDurationMs": 1},
    {"fileExists": "other.txt"},
    {"fileContains": {"path": "note.txt", "contains": "bye"}},
    {"fileContains": {"path": ".", "contains": "hello"}},
    {"exitCode": 3, "stderrContains": "absent"},
]


def passes(result, index=0):
    return [check["passed"] for check in result["steps"][index]["checks"]]


@pytest.mark.parametrize("depth", [0, 1, 2])
def test_every_expectation_holds_or_fails_and_each_not_turns_it_round(project, depth):
    expect = HOLDING + FAILING
    for _ in range(depth):
        expect = [{"not": expectation} for expectation in expect]
    finished, result = play(project, scenario(step(f"sleep 0.01; {PRINTS}", *expect)))
    assert passes(result) == [depth != 1] * len(HOLDING) + [depth == 1] * len(FAILING)
    assert (finished.code, result["status"]) == (1, "failed")


def test_output_that_is_not_json_fails_every_json_check(project):
    expect = {"jsonPath": "$.id", "exists": False}, {"jsonPath": "$.id", "exists": True}
    finished, result = play(project, scenario(step("echo oops", *expect)))
    assert passes(result) == [False, False]
    assert "stdout is not JSON" in finished.out


def test_captures_reach_later_commands_expectations_and_teardown(project):
    capture = {
        "id": "json:$.id",
        "tags": "json:$.tags",
        "word": r"regex:care(\w+)",
        "whole": r"regex:\d",
        "n": "json:text",
    }
    later = step(
        """echo "${captures.id} ${captures.word} ${captures.whole}" > ${captures.n}.txt; echo ' {"n": 7} '""",
        {"fileContains": {"path": "${captures.id}.txt", "contains": "7 ${captures.word} 7"}},
        {"jsonPath": "$.n", "equals": "${captures.id}"},
        {"not": {"outputMatches": "${captures.tags}"}},
        capture={"all": "stdout:"},
    )
    teardown = ["echo ${captures.tags} ${captures.all} > ${cwd}/seen"]
    finished, _ = play(project, scenario({"run": PRINTS, "capture": capture}, later, teardown=teardown))
    assert finished.code == 0
    assert (project.folder / "seen").read_text() == '["a","b"] {"n": 7}\n'


def test_a_capture_that_finds_nothing_fails_its_step(project):
    finished, result = play(project, scenario({"run": "echo {}", "capture": {"id": "json:$.id"}}, "echo later"))
    assert (finished.code, len(result["steps"])) == (1, 1)
    assert '"id" was not captured: nothing is at $.id' in finished.out


FORMS = [
    "printf %s @",
    'printf %s "@"',
    "printf %s '@'",
    "printf %s $'@'",
    """x="$(printf %s. "@")"; printf %s "${x%.}" """,
    """x=`printf %s. @`; printf %s "${x%.}" """,
    """# it's a comment\nprintf %s @""",
    """: "it's" \\" $((1 << 2)) a#b; (printf %s @)""",
    """{ IFS= read -rd '' x; printf %s "${x%?}"; } <<END\n@\nEND""",
    """{ IFS= read -rd '' x; printf %s "${x%?}"; } <<-'END'\n\t@\n\tEND\n""",
    """cat >/dev/null <<"A B"\nit's $(exit)\nA B\nprintf %s @""",
    """{ IFS= read -rd '' x; printf %s "${x%?}"; } <<< @""",
]
PIECES = [
    "'",
    '"',
    "`",
    "$(",
    ")",
    ";",
    " ",
    "\n",
    "\\",
    "*",
    "END",
    "touch ran",
    "$HOME",
    "${cwd}",
    "é",
    "&",
    "#",
    "!",
]


@settings(max_examples=40)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_a_captured_value_stays_data_wherever_it_stands(tmp_path_factory, value):
    folder = tmp_path_factory.getbasetemp()
    command = "\nprintf '\\0'\n".join(FORMS).replace("@", "${captures.v}")
    script = bind(command, Names({}, captures={"v": value}))
    done = subprocess.run(
        ["bash", "-c", script.text], input=script.stdin.encode(), capture_output=True, cwd=folder, check=True
    )
    assert done.stdout.decode().split("\0") == [value] * len(FORMS)
    assert not done.stderr


@pytest.mark.parametrize("command", ["echo $((@ + 1))", "[[ @ -eq 1 ]]", "n=@; let n++", "echo ${x[@]}", "x[@]=1"])
def test_a_value_that_arithmetic_would_run_is_refused(command):
    with pytest.raises(Fault, match=r"arithmetic|computed"):
        bind(command.replace("@", "${captures.v}"), Names({}, captures={"v": "a[$(touch ran)]"}))


def test_code_in_a_value_is_not_refused_where_nothing_computes():
    names, command = Names({}, captures={"v": "a[0] is `b`"}), "[[ ${captures.v} == *a* ]] && jq '.items[0]'"
    assert bind(command, names).stdin == "a[0] is `b`\0"


def test_the_rest_of_a_command_means_what_it_does_in_bash(project):
    command = """n=2; echo ${n} $((${captures.n} + 1)) '$${cwd}' "$(cat)"; cat <<'E'\n$n `n` \\ ${captures.n}\nE"""
    _, result = play(project, scenario({"run": "echo 41", "capture": {"n": "stdout:"}}, command))
    assert result["steps"][1]["stdout"] == "2 42 ${cwd} \n$n `n` \\ 41\n"


def test_a_capture_may_be_larger_than_an_argument(project):
    first = {"run": "printf %0300000d 0", "capture": {"big": "stdout:"}}
    finished, result = play(
        project, scenario(first, step("echo ${captures.big} | wc -c", {"stdoutContains": "300001"}))
    )
    assert finished.code == 0
    assert "280,000 characters left out" in result["steps"][0]["stdout"]


def test_env_and_files_are_there_before_setup(project, monkeypatch):
    monkeypatch.setenv("OUTER", "outside")
    content = """\
product: shop
claim: It works.
env: {PORT: 0123, ON: no, BOTH: "${OUTER}:${PORT}", PATH: "${workdir}/bin:${PATH}"}
files:
  bin/greet: "#!/bin/sh\\nname=you; echo ${name} ${ON} $BOTH"
setup: greet > said
steps:
  - {name: reads, description: What setup wrote., run: cat said}
"""
    _, result = play(project, content)
    assert result["steps"][0]["stdout"] == "you no outside:0123\n"
    assert (result["steps"][0]["name"], result["steps"][0]["description"]) == ("reads", "What setup wrote.")


def test_a_failed_setup_is_an_error_and_teardown_still_runs(project):
    content = scenario(
        "touch ${cwd}/step", setup=["echo no database >&2; exit 4"], teardown=["false", "touch ${cwd}/down"]
    )
    finished, result = play(project, content)
    assert (finished.code, result["status"], result["fault"]) == (2, "error", "setup-failed")
    assert "no database" in result["reason"] and "teardown-failed" in finished.out
    assert (project.folder / "down").exists() and not (project.folder / "step").exists()


def test_what_setup_starts_in_the_background_lives_until_teardown_is_over(project):
    alive = "kill -0 $(cat ${cwd}/pid)"
    content = scenario(step(alive, {"exitCode": 0}), setup=["sleep 60 & echo $! > ${cwd}/pid"], teardown=[alive])
    finished, result = play(project, content)
    assert finished.code == 0 and result["teardown"][0]["passed"]
    assert has_ended((project.folder / "pid").read_text())


def test_a_step_that_times_out_fails_all_its_expectations_and_ends_its_children(project):
    expect = {"stdoutContains": "so far"}, {"not": {"exitCode": 0}}
    finished, result = play(project, scenario(step("sleep 60 & echo so far $!; wait", *expect, timeoutMs=400)))
    assert (finished.code, passes(result), result["steps"][0]["timedOut"]) == (1, [False, False], True)
    assert "step timed out after 400ms" in result["reason"]
    assert has_ended(result["steps"][0]["stdout"].split()[-1])


@pytest.mark.parametrize(
    "slow", [{"setup": ["sleep 60"]}, {"steps": [step("sleep 60", timeoutMs=60_000, allowFailure=True)]}]
)
def test_the_scenarios_limit_caps_setup_and_steps_but_not_teardown(project, slow):
    finished, result = play(project, scenario("true", timeoutMs=100, teardown=["touch ${cwd}/down"]) | slow)
    assert (finished.code, result["reason"], result["timedOut"]) == (1, "scenario timed out after 100ms", True)
    assert (project.folder / "down").exists()


def test_a_failure_ends_the_scenario_unless_it_is_allowed(project):
    failing = step("false", {"exitCode": 0})
    finished, result = play(project, scenario(failing | {"allowFailure": True}, "false"))
    assert (finished.code, [step["passed"] for step in result["steps"]]) == (0, [False, True])
    assert "scenario-checks-nothing" in finished.out
    finished, result = play(project, scenario(failing, "true"))
    assert (finished.code, len(result["steps"])) == (1, 1)


def test_no_path_leaves_the_work_folder_even_under_not(project):
    project.write("mine.txt", "private")
    paths = ["../absent", "${cwd}/mine.txt", "link/mine.txt"]
    expect = [{"fileExists": path} for path in paths] + [{"fileContains": {"path": paths[2], "contains": "private"}}]
    _, result = play(
        project, scenario(step("ln -s ${cwd} link", *expect, *({"not": expectation} for expectation in expect)))
    )
    assert passes(result) == [False] * 8
    assert "outside the work folder" in result["reason"]
    finished, _ = play(project, scenario("true", files={"${cwd}/mine.txt": "overwritten"}))
    assert finished.code == 2 and (project.folder / "mine.txt").read_text() == "private"


def test_the_work_folder_is_removed_unless_kept(project, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    _, result = play(project, scenario("pwd"))
    assert not Path(result["steps"][0]["stdout"].strip()).exists()
    finished, result = play(project, scenario("touch made"), "--keep-workdir")
    assert Path(result["workdir"], "made").exists() and result["workdir"] in finished.out


def test_ansi_escapes_are_stripped_unless_kept_and_never_reach_the_terminal(project):
    content = scenario(step(r"printf '\033[31mre\033]0;title\007d\033[0m'", {"stdoutContains": "red"}))
    assert play(project, content)[1]["steps"][0]["stdout"] == "red"
    finished, result = play(project, content, "--keep-ansi")
    assert result["steps"][0]["stdout"].startswith("\x1b[31m")
    assert finished.code == 1 and "\x1b" not in finished.out


def request(url, *expect, method="GET", capture=None, **fields):
    return {"http": {"method": method, "url": url} | fields, "expect": list(expect), "capture": capture or {}}


def test_http_steps_send_json_or_text_and_check_the_response(project, app):
    name = 'a "quoted" wïdget'
    content = scenario(
        request(
            "${API}/items", {"status": 201}, method="post", body={"name": name, "n": 2}, capture={"id": "json:$.id"}
        ),
        request("${API}/items/${captures.id}", {"jsonPath": "$.n", "equals": 2}, capture={"name": "json:$.name"}),
        request("${API}/echo", method="PUT", body={"again": ["${captures.name}"]}, headers={"X-Id": "${captures.id}"}),
        request("${API}/echo", method="POST", body="a=1", headers={"Content-Type": "text/csv"}),
        request("${API}/status/302", {"status": 200}, {"stdoutContains": "/echo"}),
        request("${API}/items/none", {"not": {"status": 200}}, {"outputContains": "no such item"}),
        env={"API": app.url},
    )
    assert play(project, content)[0].code == 0
    assert app.seen[0]["headers"]["content-type"] == "application/json"
    assert json.loads(app.seen[2]["body"]) == {"again": [name]} and app.seen[2]["headers"]["x-id"] in app.items
    assert (app.seen[3]["body"], app.seen[3]["headers"]["content-type"]) == ("a=1", "text/csv")


def test_auth_headers_start_with_their_capture_yield_to_a_steps_own_and_stay_out_of_reports(project, app):
    content = scenario(
        request(f"{app.url}/login", capture={"token": "json:$.token"}),
        request(f"{app.url}/echo"),
        request(f"{app.url}/echo", headers={"authorization": "mine"}),
        auth={"inject": {"headers": {"Authorization": "Bearer ${captures.token}"}}},
    )
    play(project, content, "--ledger")
    assert [request["headers"].get("authorization") for request in app.seen] == [
        None,
        "Bearer opaque-session-value",
        "mine",
    ]
    stored = [*(project.folder / "val-report").iterdir(), project.folder / "val-ledger.jsonl"]
    assert not any(b"opaque-session-value" in path.read_bytes() for path in stored)


def test_a_request_that_gets_no_whole_response_fails_whatever_it_expects(project, app):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        expect = {"not": {"status": 200}}
        steps = [
            request(f"http://127.0.0.1:{unheard.getsockname()[1]}/", expect),
            request("no url", expect),
            request(f"{app.url}/drip", expect) | {"timeoutMs": 150},
            request(f"{app.url}/huge", expect),
            request(f"{app.url}/echo", expect, headers={"X": "one\r\nY: two"}),
        ]
        _, result = play(project, scenario(*(step | {"allowFailure": True} for step in steps)))
    faults = ["unreachable", "unreachable", "timeout", "output-too-large", "unsafe-value"]
    assert [(step["fault"], step["passed"]) for step in result["steps"]] == [(fault, False) for fault in faults]
