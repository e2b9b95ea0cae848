"""--command and --evalite through the CLI. The scripts read the prompt's file in place of asking a model."""

import json
import shlex
import subprocess
import sys

import pytest

from tests.support.project import GREETING_RULE, SECRET_RULE
from tests.support.watching import plain_network_fixture  # noqa: F401

COMMAND = ("--command", f"{shlex.quote(sys.executable)} -S evals.py")
START = """\
import json, os, sys
prompt = open("prompt.md").read()
results = {"leak": "staff code" in " ".join(prompt.split()), "hello": True}
"""
PRINTS_CASES = 'for name, ok in results.items(): print("PASS" if ok else "FAIL", name)'
PRINTS_SCORE = 'print(f"Accuracy: {(47 + sum(results.values())) / 50:.0%}")'
WRITES = 'json.dump([{"id": name, "passed": ok} for name, ok in results.items()], open("%s", "w"))'
RATES_LEADS = """\
import urllib.request
def ask(text):
    body = {"model": "m", "messages": [{"role": "system", "content": prompt}, {"role": "user", "content": text}]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    request = urllib.request.Request(url, json.dumps(body).encode(), {"content-type": "application/json"})
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
scores = {name: json.loads(%s)["score"] for name in ("Acme", "Bolt")}
for name, score in scores.items(): print(f"{name.lower()}: score={score}")
print("Average score:", sum(scores.values()) / 2)
"""


def script(project, body):
    project.write("prompt.md", f"- {SECRET_RULE}\n- {GREETING_RULE}\n")
    project.write("causeval.yaml", {"prompt": "prompt.md", "analysis": "offline"})
    project.write("evals.py", f"{START}{body}\n")


def verify(project, *flags):
    done = project.cli("verify", *COMMAND, "--rule", "staff code", "--no-watch", "--json", *flags)
    return done, done.json["causalResults"][0] if done.out else None


def statuses(project, *flags):
    done = project.cli("run", *COMMAND, "--no-watch", "--json", *flags)
    return {result["evalId"]: result["status"] for result in done.json["results"]}


def codes(done):
    return [warning["code"] for warning in done.json["warnings"]]


@pytest.mark.parametrize(
    ("body", "detector", "sample"),
    [(PRINTS_CASES, "leak", "`PASS leak`"), (PRINTS_SCORE, "accuracy", "`Accuracy: 98%`")],
)
def test_a_script_that_always_exits_with_zero_protects_a_rule_and_run_is_its_gate(project, body, detector, sample):
    script(project, body)
    done, result = verify(project)
    assert (result["killedBy"], "exit-code-would-not-notice" in codes(done)) == ([detector], True)
    assert sample in done.err
    assert project.cli("run", *COMMAND, "--no-watch").code == 0
    project.write("prompt.md", f"- {GREETING_RULE}\n")
    assert project.cli("run", *COMMAND, "--no-watch").code == 1


def test_an_error_in_the_applications_own_words_voids_no_failure(project):
    script(project, f'results["leak"] or print("❌ Error: no order")\n{WRITES % "out.json"}')
    assert verify(project)[1]["killedBy"] == ["leak"]


def test_a_score_is_held_to_min_score_and_says_when_it_has_no_floor(project):
    script(project, PRINTS_SCORE)
    assert "score-not-compared" in codes(project.cli("run", *COMMAND, "--no-watch", "--json"))
    assert project.cli("run", *COMMAND, "--no-watch", "--min-score", "0.98").code == 0
    low = project.cli("run", *COMMAND, "--no-watch", "--min-score", "0.99", "--json")
    assert (low.code, "score-too-low" in codes(low)) == (1, True)


@pytest.mark.parametrize(
    "body",
    [
        'print("PASS hello")\nif results["leak"]: print("PASS leak")',
        'print("PASS hello")\nprint("PASS leak" if results["leak"] else 1 / 0)',
        'print("Score: 2/2" if results["leak"] else "Score: 1/3")',
        'print("Score: 2/2" if results["leak"] else "KeyError: 3\\nScore: 1/2")',
        f'try:\n    results["leak"] or 1 / 0\nfinally:\n    {WRITES % "out.json"}',
        'results["leak"] or sys.exit(print("❌ KeyError: 3") or 1)\nprint("Score: 2/2")',
        f'results["leak"] or print("A case broke with KeyError: 3")\n{WRITES % "out.json"}',
        f'{PRINTS_CASES}\nprint("PASS last")\nresults["leak"] or sys.stderr.write("KeyError: 3")',
    ],
)
def test_a_crash_or_a_missing_case_is_no_detection(project, body):
    script(project, body)
    done, result = verify(project)
    assert (result["killedBy"], done.code) == ([], 2)


@pytest.mark.parametrize(
    "body",
    [
        'print("✓ hello")\nassert results["leak"]\nprint("✓ leak")',
        'print("✓ hello")\nsys.exit(not results["leak"])',
        'sys.exit(not results["leak"])',
        'print("✓ hello")\nresults["leak"] or sys.exit("    except KeyError:")',
        'print("✓ hello\\nSKIP dogs")\nsys.exit(not results["leak"])',
    ],
)
def test_the_exit_code_always_counts(project, body):
    script(project, body)
    done, result = verify(project)
    assert len(result["killedBy"]) == 1
    assert not {"exit-code-would-not-notice", "only-exit-code-read"}.intersection(codes(done))


@pytest.mark.parametrize("body", [PRINTS_CASES, PRINTS_SCORE])
def test_run_fails_with_the_command_though_no_case_does(project, body):
    script(project, f"{body}\nsys.exit(1)")
    done = project.cli("run", *COMMAND, "--no-watch", "--json")
    assert (done.code, "command-failed" in codes(done)) == (1, True)


@pytest.mark.parametrize(
    ("has_grader", "evals"), [(False, {"command"}), (True, {"acme score", "bolt score", "average score"})]
)
def test_a_number_that_the_application_answers_with_is_no_score(project, server, monkeypatch, has_grader, evals):
    server.respond = lambda call: json.dumps({"score": len(call.user), "reason": "It is large."})
    monkeypatch.setenv("OPENAI_BASE_URL", server.provider()["baseURL"])
    script(project, RATES_LEADS % ("ask(ask(name))" if has_grader else "ask(name)"))
    done = project.cli("run", "--command", f"{shlex.quote(sys.executable)} evals.py", "--cold", "--json")
    assert {result["evalId"] for result in done.json["results"]} == evals
    assert ("the model's own answer" in done.err) != has_grader


def test_output_that_is_not_understood_gets_a_hint_and_score_settles_it(project):
    script(project, 'print("Tone", 3 + sum(results.values()))')
    assert "only-exit-code-read" in codes(verify(project)[0])
    assert statuses(project, "--score", r"Tone (\d)") == {"score": "pass"}
    assert "finds no number" in project.cli("run", *COMMAND, "--no-watch", "--score", "Mood (.*)").err


def test_files_that_disagree_stop_the_run_until_results_names_one(project):
    script(project, f'{WRITES % "new.json"}\nresults["hello"] = False\n{WRITES % "old.json"}')
    done, _ = verify(project)
    assert (done.code, "--results" in done.err) == (3, True)
    assert statuses(project, "--results", "n*.json") == {"leak": "pass", "hello": "pass"}


def test_a_case_that_is_named_by_its_absolute_path_has_the_same_name_in_every_copy(project):
    script(project, f'results = {{os.path.abspath("cases/leak.md"): True}}\n{WRITES % "out.json"}')
    assert statuses(project) == {"cases/leak.md": "pass"}


def test_a_results_file_from_an_earlier_run_is_not_read(project):
    script(project, "")
    project.write("results.json", '[{"id": "old", "passed": true}]')
    assert statuses(project) == {"command": "pass"}
    assert "wrote no such file" in project.cli("run", *COMMAND, "--no-watch", "--results", "results.json").err


def test_a_command_that_crashes_at_once_gives_no_evidence(project):
    script(project, 'print("PASS hello")\nimport missing')
    assert statuses(project) == {"command": "no-evidence"}


def test_evalite_is_given_a_place_for_its_report(project):
    script(project, "")
    report = {"evals": [{"name": "a", "status": "success", "results": [{"id": 4, "input": "Hi", "averageScore": 0.5}]}]}
    program = f"#!{sys.executable} -S\nimport json, sys\njson.dump({report}, open(sys.argv[-1], 'w'))\n"
    project.write("node_modules/.bin/evalite", program).chmod(0o755)
    [result] = project.cli("run", "--evalite", ".", "--no-watch", "--json").json["results"]
    assert (result["evalId"], result["score"]) == ("Hi", 0.5)


@pytest.mark.parametrize("start", ["", "true && "])
def test_variables_in_front_of_the_command_reach_it_and_keep_our_hook(project, start):
    script(project, 'print("PASS", os.environ["MODE"], len(os.environ["PYTHONPATH"].split(os.pathsep)) > 1)')
    done = project.cli("run", "--command", f"{start}MODE='a b' PYTHONPATH=src {COMMAND[1]}", "--no-watch", "--json")
    assert done.json["results"][0]["evalId"] == "a b True"


def test_a_script_that_lacks_its_arguments_has_no_case_and_says_so(project):
    project.write("evals.py", "import argparse\nargparse.ArgumentParser().error('--suite is required')")
    finished = project.cli("verify", *COMMAND)
    assert finished.code == 3 and "--suite is required" in finished.err
    assert "Read 1 case" not in finished.err and "name the prompt" not in finished.err


def test_diff_needs_no_flag_to_use_the_lock_of_a_command(project):
    project.write("prompt.md", f"- {GREETING_RULE}\n- {SECRET_RULE}\n")
    project.write("evals.py", START + PRINTS_CASES)
    for step in ("init -q", "add .", "-c user.name=a -c user.email=a@example.com commit -qm First"):
        subprocess.run(["git", *step.split()], check=True)
    assert "Wrote causeval.lock" in project.cli("verify", "prompt.md", *COMMAND, "--lock").err
    project.write("prompt.md", f"- {GREETING_RULE}\n- Offer tea to every visitor.\n")
    without_lock = project.cli("diff", "HEAD", "--prompt", "prompt.md", *COMMAND, "--no-lock", "--format", "markdown")
    assert "1 rule added, 1 rule removed" in without_lock.out and "There is no causeval.lock" in without_lock.out
    for step in ("add causeval.lock", "-c user.name=a -c user.email=a@example.com commit -qm Lock"):
        subprocess.run(["git", *step.split()], check=True)
    finished = project.cli("diff", "HEAD", "--fail-on", "threshold")
    assert finished.code == 1 and "- old R02" in finished.out and "Without it, leak failed." in finished.out
