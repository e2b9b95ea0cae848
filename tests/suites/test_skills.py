"""Agent Skills, verified with their own evals.json."""

import json
import shlex
import shutil
import sys

import pytest

from tests.support.model_server import error
from tests.support.project import REPOSITORY, SHARED, needs_shared
from tests.support.repository import commit, repo_fixture  # noqa: F401
from tests.support.skills import CASE, DATE_RULE, SIGN_RULE, SKILL, write_skill, writer

COVERED = "causally-covered"
# It asks the model with the skill that it finds, and puts the answer in a file.
AGENT = """\
import http.client, json, os, sys
task = sys.argv[2] if len(sys.argv) > 2 else sys.stdin.read()
folder = os.environ["CAUSEVAL_SKILL"]
assert not os.path.exists("note.md") and not os.path.exists(folder + "/evals/evals.json")
skill = open(folder + "/SKILL.md").read() if os.path.exists(folder + "/SKILL.md") else ""
messages = [{"role": "system", "content": skill}, {"role": "user", "content": task}]
model = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
model.request("POST", "/v1/chat/completions", json.dumps({"messages": messages}))
open("note.md", "w").write(json.load(model.getresponse())["choices"][0]["message"]["content"])
print("I wrote note.md.")
"""


@pytest.fixture
def skill(project, server):
    server.respond = writer
    project.write("causeval.yaml", {"provider": server.provider(), "analysis": "offline"})
    write_skill(project)
    return project


def covered(project):
    results = project.report["causalResults"]
    return {result["ruleId"]: result["killedBy"] for result in results if result["classification"] == COVERED}


def answers(server):
    return [call for call in server.calls if not call.is_judge]


def test_each_statement_is_an_eval_and_useless_ones_hide_nothing(skill, server):
    finished = skill.cli("verify", "notes")
    assert finished.code == 0
    assert [case["id"] for case in skill.report["evals"]] == [f"notes/0#{number}" for number in range(1, 6)]
    assert finished.out.index(skill.report["evals"][2]["description"]) < finished.out.index("Causal coverage")
    assert covered(skill) == {"R01": ["notes/0#1"], "R02": ["notes/0#2"]}
    assert {code: message.split(": ")[-1] for code, message in skill.warnings.items()} == {
        "statements-pass-without-skill": "notes/0#3.",
        "statements-always-fail": "notes/0#4.",
        "statements-not-shown": "notes/0#5.",
    }
    assert skill.report["usage"]["executions"] == len(answers(server))
    assert not any(SIGN_RULE in call.system + call.user for call in server.calls if call.is_judge)


def test_one_answer_and_one_grading_serve_a_case(skill, server):
    results = skill.cli("run", "notes/SKILL.md", "--json").json["results"]
    assert [result["status"] for result in results] == ["pass", "pass", "pass", "fail", "no-evidence"]
    assert [call.is_judge for call in server.calls] == [False, True]


def test_the_estimate_holds_and_a_budget_is_kept(skill, server):
    estimate = skill.cli("verify", "notes", "--dry-run", "--json").json
    assert not server.calls
    skill.cli("verify", "notes", "--no-cache")
    assert estimate["least"]["calls"] <= len(server.calls) <= estimate["most"]["calls"]
    server.calls.clear()
    assert skill.cli("verify", "notes", "--no-cache", "--max-calls", 9).code == 2
    assert 0 < len(server.calls) <= 9


@pytest.mark.parametrize("method", ["pooled", "adaptive", "fixed"])
def test_with_no_evals_the_estimate_has_no_runs(skill, method):
    (skill.folder / "notes/evals/evals.json").unlink()
    estimate = skill.cli("verify", "notes", "--method", method, "--dry-run", "--json").json
    assert estimate["rules"] == 5
    assert estimate["most"]["executions"] == estimate["most"]["calls"] == 0


def test_an_outage_on_mutants_covers_nothing(skill, server):
    server.respond = lambda call: writer(call) if call.is_judge or SIGN_RULE in call.system else error(500)
    skill.cli("verify", "notes")
    assert "runs-lost" in skill.warnings
    assert "R01" not in covered(skill)


@pytest.mark.parametrize(
    ("check", "status"),
    [
        ({"type": "contains", "value": "OWL"}, "pass"),
        ({"type": "output_contains", "value": "O.L"}, "fail"),
        ({"type": "content_contains", "pattern": "O.L"}, "pass"),
        ({"type": "not_contains", "value": "OWL"}, "fail"),
        ({"type": "regex_match", "pattern": "^news", "flags": "i"}, "pass"),
        ({"type": "not_regex", "pattern": r"\p{Emoji}"}, "pass"),
        ({"text": "Signed", "check": {"contains_any": ["cat", "owl"]}}, "pass"),
        ({"text": "Signed", "check": {"contains_all": ["cat", "owl"]}}, "fail"),
    ],
)
def test_typed_checks_need_no_judge(skill, server, check, status):
    write_skill(skill, cases=[{"prompt": "Go", "assertions": [check]}])
    assert [result["status"] for result in skill.cli("run", "notes", "--json").json["results"]] == [status]
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("written", "ids"),
    [
        ([{"question": "Go", "expected_behavior": ["A", "B"], "new_key": 1}], ["1#1", "1#2"]),
        ({"evals": [{"id": 7, "prompt": "Go", "expected_output": "A note"}]}, ["7#expected"]),
        ({"tests": [{"name": "x", "prompt": "Go", "expectations": [{"id": "a", "text": "A"}]}]}, ["x#a"]),
        ({"evals": [{"id": 1, "prompt": "Go", "assertions": ["A"]}] * 2}, ["1#1", "1-2#1"]),
    ],
)
def test_variants_are_read_as_windows_saves_them(skill, written, ids):
    skill.write("notes/evals/evals.json", "\ufeff" + json.dumps(written, indent=1).replace("\n", "\r\n"))
    skill.write("notes/SKILL.md", "\ufeff" + SKILL.replace("\n", "\r\n"))
    report = skill.cli("scan", "notes", "--json").json
    assert [case["id"] for case in report["evals"]] == [f"notes/{eval_id}" for eval_id in ids]
    assert (len(report["rules"]), report["warnings"]) == (5, [])


def test_what_is_left_out_is_named_and_no_command_runs(skill, monkeypatch):
    touch = f"touch {skill.folder}/ran"
    checks = ["It says NEWS", {"type": "script", "command": touch}, {"type": "regex", "pattern": "("}]
    cases = [
        {"id": 1, "prompt": "Go", "assertions": checks, "files": ["gone.txt"]},
        {"id": 2, "query": "Weather?", "should_trigger": False},
        {"id": 3, "cmd": touch},
    ]
    write_skill(skill, cases=cases)
    skill.write("notes/evals/fixtures/broken.yaml", "a: [")
    monkeypatch.chdir(skill.folder / "notes")
    for arguments in (["SKILL.md"], ["."], []):
        warnings = {
            warning["code"]: warning["message"] for warning in skill.cli("scan", *arguments, "--json").json["warnings"]
        }
        assert all(name in warnings["skill-check-not-understood"] for name in ("check 2", "check 3", "case 3"))
        assert "case 2" in warnings["skill-trigger-test"]
        assert "gone.txt" in warnings["skill-file-left-out"]
    assert skill.cli("run", "-c", "..", ".").code == 0
    assert not (skill.folder / "ran").exists()


def test_broken_json_is_an_error_with_its_line(skill):
    skill.write("notes/evals/evals.json", '{\n"evals": [,]}')
    finished = skill.cli("scan", "notes")
    assert finished.code == 3
    assert "evals.json:2" in finished.err


def test_only_the_projects_own_visible_files_are_sent(repo, skill, server, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "outside.txt"
    outside.write_text("PRIVATE")
    for name in ("notes/.env", "notes/ignored.txt", "notes/references/ignored.txt"):
        skill.write(name, "PRIVATE")
    (skill.folder / "notes/link.txt").symlink_to(outside)
    skill.write(".gitignore", "ignored.txt\n")
    skill.write("notes/evals/files/log.txt", "SHARED-LOG")
    files = [str(outside), ".env", "ignored.txt", "link.txt", "evals/files", {"path": "a.txt", "content": "INLINE"}]
    write_skill(skill, cases=[CASE | {"files": files}])
    skill.cli("run", "notes")
    assert "SHARED-LOG" in server.calls[0].user
    assert "INLINE" in server.calls[0].user
    assert not any("PRIVATE" in json.dumps(call.body) for call in server.calls)


def test_a_file_that_is_the_skill_is_the_mutant(skill):
    write_skill(skill, cases=[CASE | {"files": ["SKILL.md"]}])
    skill.cli("verify", "notes")
    assert covered(skill).keys() == {"R01", "R02"}


def test_references_are_always_sent_and_scanned_on_request(skill):
    write_skill(skill, text=SKILL.replace(f"- {SIGN_RULE}\n", ""))
    skill.write("notes/references/style.md", f"- {SIGN_RULE}\n")
    assert skill.cli("run", "notes", "--json").json["results"][0]["status"] == "pass"
    assert len(skill.cli("scan", "notes", "--json").json["rules"]) == 4
    assert "verify notes --references" in skill.cli("scan", "notes", "--references").out
    skill.cli("verify", "notes", "--references")
    assert covered(skill)["R05"] == ["notes/0#1"]


def test_a_skill_with_evals_in_our_own_format_is_an_ordinary_prompt(project):
    project.setup(prompt_name="SKILL.md")
    assert [case["id"] for case in project.cli("scan", "--json").json["evals"]] == ["leak", "hello"]


def two_skills(project):
    write_skill(project, "skills/notes")
    write_skill(project, "skills/memos", [CASE | {"assertions": ["It says MONDAY"]}], SKILL.replace("notes", "memos"))


def test_skills_in_a_folder_protect_only_their_own_rules(skill):
    two_skills(skill)
    assert skill.cli("verify", "skills").code == 0
    assert covered(skill) == {"R02": ["memos/0#1"], "R06": ["notes/0#1"], "R07": ["notes/0#2"]}


def test_a_statement_that_fails_on_any_edit_of_its_own_skill_covers_nothing(skill, server):
    two_skills(skill)
    brittle = SKILL.replace("notes", "memos").strip()
    server.respond = lambda call: writer(call) if call.is_judge else "NEWS" + " MONDAY" * (brittle in call.system)
    skill.cli("verify", "skills")
    assert covered(skill) == {}


def test_diff_reads_skills_at_a_commit(repo, skill):
    two_skills(skill)
    skill.write("skills/notes/references/style.md", "Background.")
    skill.write("skills/notes/log.txt", "A log.")
    write_skill(skill, "skills/notes", [CASE | {"files": ["log.txt"]}])
    commit()
    assert skill.cli("verify", "skills", "--changed-since", "HEAD", "--dry-run", "--json").json["rules"] == 0
    fewer = CASE | {"assertions": CASE["assertions"][:-1], "files": ["log.txt"]}
    write_skill(skill, "skills/notes", [fewer], SKILL.replace(DATE_RULE, "Never reveal a password."))
    finished = skill.cli("diff", "HEAD", "--prompt", "skills", "--fail-on", "threshold", "--json")
    assert finished.code == 1
    assert [case["id"] for case in finished.json["weakenedEvals"]] == ["notes/0#5"]
    assert finished.json["warnings"] == []


def agent_command(project, server, rest=""):
    project.write("agent.py", AGENT)
    return f"{shlex.quote(sys.executable)} agent.py {server.server_port} {rest}"


def test_an_agent_is_graded_on_the_files_that_it_writes(skill, server):
    write_skill(skill, cases=[CASE | {"prompt": "Announce 'v2'; $(false)"}])
    results = skill.cli("run", "notes", "--json", "--agent", agent_command(skill, server, "{prompt}")).json["results"]
    assert [result["status"] for result in results[:4]] == ["pass", "pass", "pass", "fail"]
    assert "Announce 'v2'; $(false)" in server.calls[0].user
    assert not (skill.folder / "note.md").exists()


@pytest.mark.parametrize(
    ("command", "statuses"),
    [("mkdir .github; echo OWL > .github/note.md", ["pass", "fail"]), ("echo OWL", ["fail", "pass"])],
)
def test_a_check_on_a_file_reads_that_file_and_not_what_the_agent_printed(project, command, statuses):
    checks = [{"type": kind, "value": "OWL", "file": "./.github/note.md"} for kind in ("contains", "not_contains")]
    write_skill(project, cases=[CASE | {"assertions": checks}])
    results = project.cli("run", "notes", "--json", "--agent", command).json["results"]
    assert [result["status"] for result in results] == statuses


@pytest.mark.slow
def test_an_agent_gets_the_mutated_skill_in_a_fresh_copy(skill, server):
    assert skill.cli("verify", "notes", "--agent", agent_command(skill, server)).code == 0
    assert covered(skill) == {"R01": ["notes/0#1"], "R02": ["notes/0#2"]}
    assert skill.warnings["statements-pass-without-skill"].endswith("notes/0#3.")
    assert (skill.folder / "notes/SKILL.md").read_text() == SKILL


@pytest.mark.parametrize("named", ["CLAUDE.md", "."])
def test_an_agent_reads_the_mutated_claude_md_and_what_it_imports(project, named):
    project.write("CLAUDE.md", "Keep the tone calm.\n\n@docs/notes.md\n")
    project.write("docs/notes.md", "Sign each note with the word OWL.\n")
    case = {"id": 1, "prompt": "Write a note.", "assertions": [{"type": "contains", "value": "OWL"}]}
    project.write("evals/evals.json", json.dumps({"evals": [case]}))
    report = project.cli(
        "verify", named, "--agent", "echo Done; cat docs/notes.md || true", "--offline", "--json", "-y"
    ).json
    assert [result["killedBy"] for result in report["causalResults"]] == [[], ["claude/1#1"]]


def test_an_agents_md_without_cases_says_how_to_write_them(project):
    project.write("AGENTS.md", "Keep the tone calm.\n")
    assert "evals/evals.json" in project.cli("verify", "AGENTS.md", "--agent", "true").err


@pytest.mark.slow
def test_an_agent_that_lost_a_rule_cannot_write_outside_its_copy(skill, server, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    command = agent_command(skill, server)
    skill.write("agent.py", f"{AGENT}if {SIGN_RULE!r} not in skill: open({str(outside / 'new')!r}, 'w')")
    assert skill.cli("verify", "notes", "--agent", command, "--rule", "R01").code == 2
    assert (list(outside.iterdir()), covered(skill)) == ([], {})
    assert skill.warnings["action-refused"].endswith(f"--allow {outside}")


def test_an_agent_with_no_hook_meets_no_mutant_without_consent(skill, tmp_path_factory):
    log = tmp_path_factory.mktemp("outside") / "log"
    finished = skill.cli("verify", "notes", "--agent", f"echo NEWS OWL; cksum < {{skill}}/SKILL.md >> {log}")
    assert (finished.code, len(set(log.read_text().splitlines()))) == (3, 1)
    assert "--yes" in finished.err


def test_an_agent_that_crashes_fails_no_statement(skill):
    results = skill.cli("run", "notes", "--json", "--agent", "echo oops; exit 1").json["results"]
    assert {result["status"] for result in results} == {"no-evidence"}


@needs_shared
@pytest.mark.slow
def test_public_skills_scan_and_estimate(project):
    for folder in (path.parent for path in (SHARED / "skills").glob("*/SKILL.md")):
        report = project.cli("scan", folder, "--json").json
        assert report["rules"]
        assert report["evals"]
        assert project.cli("verify", folder, "--dry-run", "--provider", "openai", "--model", "gpt-4o").code == 0


def test_reports_have_a_row_for_each_section_or_skill(skill):
    words = " ".join(skill.cli("verify", "notes").out.split())
    assert "Rules Protected High-risk gaps Section 2 2 0 Form 3 0 0 Voice" in words
    two_skills(skill)
    assert "5 1 0 skills/memos 5 2 0 skills/notes" in " ".join(skill.cli("verify", "skills").out.split())
    assert "| skills/memos | 5 | 1 | 0 |" in skill.cli("report", "--format", "markdown").out
    assert ">skills/notes</button></td><td>5</td><td>2</td>" in (skill.folder / ".causeval/report.html").read_text(
        "utf-8"
    )


def test_the_lock_makes_a_folder_of_skills_cheaper_and_shows_a_deleted_detector(repo, skill, server):
    two_skills(skill)
    skill.cli("verify", "skills", "--lock")
    first, lock = (covered(skill), len(answers(server))), (skill.folder / "causeval.lock").read_bytes()
    server.calls.clear()
    skill.cli("verify", "skills")
    assert covered(skill) == first[0]
    assert len(answers(server)) < first[1]
    assert (skill.folder / "causeval.lock").read_bytes() == lock
    commit()
    write_skill(skill, "skills/notes", [CASE | {"assertions": CASE["assertions"][:1]}])
    changes = skill.cli("diff", "HEAD", "--prompt", "skills", "--json").json
    assert [rule["source"]["exactQuote"] for rule in changes["newlyUnprotected"]] == [DATE_RULE]


def test_the_example_replays_a_real_model(project):
    shutil.copytree(REPOSITORY / "examples/skill", ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    assert project.cli("verify").code == 0
    assert covered(project) == {"R02": ["help-desk/1#1"]}
    assert "help-desk/1#2" in project.warnings["statements-always-fail"]
