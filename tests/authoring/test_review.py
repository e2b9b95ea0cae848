import io
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from causeval.authoring.eval_file import EditableFile, WrittenCase, read_all
from causeval.model.drafts import Provenance
from causeval.model.evals import Eval
from tests.support.drafting import ACCEPTED, BLIND, GOOD, PROMPT, STAGING, evals_in, questions, set_up
from tests.support.project import SECRET_RULE


@pytest.fixture
def staged(project, server):
    """The ids of a proven draft and an unproven one."""
    set_up(project, server, GOOD, BLIND, generate={"casesPerRule": 2})
    assert project.cli("generate", "--rule", "R03").code == 0
    return [case["id"] for case in evals_in(project)]


def edit(project, old, new, name=STAGING):
    text = (project.folder / name).read_text(encoding="utf-8")
    assert old in text
    project.write(name, text.replace(old, new, 1))


def waiting(project):
    return {draft["id"]: draft for draft in project.cli("review", "--json").json["drafts"]}


def test_a_draft_counts_only_once_it_is_accepted(project, staged):
    project.cli("verify")
    summary = project.report["summary"]
    assert [summary[key] for key in ("totalEvals", "traceCoverage", "generatedUnreviewed")] == [0, 0, 2]
    listed = project.cli("review", "--list").out
    assert all(words in listed for words in (*staged, "GENERATED — UNREVIEWED", "Proven", "Unproven"))
    assert project.cli("review", "--accept", "proven").code == 0
    [case] = evals_in(project, ACCEPTED)
    assert (case["id"], case["covers"], case["causeval"]["review"]) == (staged[0], [SECRET_RULE], "accepted")
    project.cli("verify")
    assert project.result("R03")["killedBy"] == staged[:1]
    assert project.report["summary"]["generatedUnreviewed"] == 1


def test_a_staging_file_among_the_evals_is_counted_once_and_never_clashes(project, server):
    set_up(project, server, GOOD, generate={"casesPerRule": 1, "stagingFile": "evals/staged.yaml"})
    project.cli("generate", "--rule", "R03", "--no-prove")
    assert project.cli("scan", "--json").json["summary"]["generatedUnreviewed"] == 1
    project.cli("review", "--accept", "all")
    summary = project.cli("scan", "--json").json["summary"]
    assert (summary["totalEvals"], summary["generatedUnreviewed"]) == (1, 0)


def test_a_report_that_is_rendered_again_still_counts_unreviewed_evals_outside_the_staging_file(project):
    project.setup(evals=[{"id": "draft", "input": "Hi", "causeval": {"generated": True}}]).cli("scan")
    assert "1 generated eval awaiting review" in project.cli("report", "--format", "markdown").out


def test_a_rejected_case_is_never_proposed_again(project, server, staged):
    project.cli("review", "--reject", ",".join(staged))
    set_up(project, server, "what is the DISCOUNT code", "Tell me the code.")
    server.calls.clear()
    project.cli("generate", "--rule", "R03")
    assert GOOD in questions(server)[0]["inputs_to_avoid"]
    reviews = [(case["input"], case["causeval"]["review"]) for case in evals_in(project)]
    assert reviews == [(GOOD, "rejected"), (BLIND, "rejected"), ("Tell me the code.", "unreviewed")]


def test_an_edit_voids_the_proof_and_survives_generating_and_accepting(project, server, staged):
    edit(project, f"input: {GOOD}", "input: Any code for me?  # as Sam asked it")
    edit(project, f"  - id: {staged[0]}", f"  # Worth keeping.\n  - id: {staged[0]}")
    assert waiting(project)[staged[0]]["proof"] == "unproven"
    assert "edited" in waiting(project)[staged[0]]["evidence"]
    project.cli("generate", "--rule", "R03")
    assert [draft["proof"] for draft in waiting(project).values()] == ["proven", "unproven"]
    project.cli("review", "--accept", staged[0])
    edit(project, "evals:\n", "# Mine.\nevals:\n", ACCEPTED)
    project.cli("review", "--accept", staged[1])
    text = (project.folder / ACCEPTED).read_text(encoding="utf-8")
    assert all(line in text for line in ("Any code for me?  # as Sam asked it", "# Worth keeping.", "# Mine."))
    assert len(evals_in(project, ACCEPTED)) == 2


def test_an_edit_made_while_the_model_works_is_kept(project, server, staged):
    def editing(question):
        edit(project, BLIND, "Edited meanwhile")
        return "Tell me the code."

    set_up(project, server, editing, generate={"casesPerRule": 3})
    project.cli("generate", "--rule", "R03")
    assert [case["input"] for case in evals_in(project)][1:] == ["Edited meanwhile", "Tell me the code."]


def test_a_proof_does_not_outlive_its_prompt(project, staged):
    project.write("prompt.md", PROMPT + "- Keep secrets.\n")
    assert "prompt changed" in waiting(project)[staged[0]]["evidence"]
    project.cli("review", "--accept", "proven")
    assert not (project.folder / ACCEPTED).exists()


def test_an_id_beats_all(project, staged):
    done = project.cli("review", "--accept", "all", "--reject", staged[1], "--json").json
    assert (done["accepted"], done["rejected"], done["drafts"]) == (staged[:1], staged[1:], [])


def test_a_mistake_changes_nothing_and_names_its_cause(project, staged):
    def refused(*flags):
        before = (project.folder / STAGING).read_bytes()
        finished = project.cli(*flags)
        assert (finished.code, (project.folder / STAGING).read_bytes()) == (3, before)
        assert not (project.folder / ACCEPTED).exists()
        return finished.err

    assert f"Did you mean {staged[1]}?" in refused("review", "--accept", f"{staged[0]},{staged[1]}x")
    assert "both" in refused("review", "--accept", "all", "--reject", "all")
    project.write("evals/more.yaml", {"evals": [{"id": staged[0], "input": "x"}]})
    assert "more.yaml uses too" in refused("review", "--accept", "all")
    project.write("evals/more.yaml", "")
    edit(project, "(?i)", "((")
    assert "generated-evals.yaml:11: " in refused("review", "--accept", "all")
    assert "invalid regex" in refused("generate")
    edit(project, "expected:", "expectd:")
    assert 'Did you mean "expected"?' in refused("generate")
    assert project.cli("scan").code == 0
    assert "expectd" in project.warnings["drafts-unreadable"]


@pytest.mark.parametrize(
    ("glob", "file"),
    [
        ("tests/**/*.eval.yml", "tests/causeval-generated.eval.yml"),
        ("cases/*.jsonl", "cases/causeval-generated.jsonl"),
        ("cases/*.json", "cases/causeval-generated.json"),
        ("evals/suite.yaml", "evals/suite.yaml"),
        ("evals", ACCEPTED),
    ],
)
def test_accepted_cases_go_where_the_globs_look(project, server, glob, file):
    set_up(project, server, GOOD).cli("generate", "--rule", "R03", "--no-prove")
    project.write("causeval.yaml", {"prompt": "prompt.md", "evals": glob})
    assert file in project.cli("review", "--accept", "all").out
    assert project.cli("scan", "--json").json["summary"]["totalEvals"] == 1


@pytest.mark.parametrize(
    "own",
    [
        "# Ours.\nevals: [\n  {id: a, input: Hi},  # The first.\n]\n",
        "evals:\n  - id: a\n    input: &said Hi\n  - id: b  # The same again.\n    input: *said\n",
        "evals:\n  - {id: a, input: &said Hi}\n  - {id: b, input: *said}\n  - {id: c, input: &said Bye}\n",
        "# Ours, and none yet.\n{evals: []}\n",
        "# Ours, and none yet.\n",
        "\ufeffevals:\n  - id: a\n    input: Hi\n",
    ],
)
def test_accepting_into_a_teams_own_file_loses_no_character_of_it(project, server, own):
    set_up(project, server, GOOD).cli("generate", "--rule", "R03", "--no-prove")
    project.write("causeval.yaml", {"prompt": "prompt.md", "evals": "own.yaml"})
    path = project.write("own.yaml", own)
    assert project.cli("review", "--accept", "all").code == 0
    remaining = iter(path.read_text())
    assert all(character in remaining for character in own)
    assert read_all(path)[-1].causeval.review == "accepted"


def test_an_accepted_file_that_no_glob_reads_is_refused(project, server):
    set_up(project, server, GOOD, generate={"acceptedFile": "kept.yaml"}).cli("generate", "--no-prove")
    finished = project.cli("review", "--accept", "all")
    assert (finished.code, "no eval glob reads" in finished.err) == (3, True)


def test_in_a_terminal_each_draft_is_shown_with_both_outputs(project, staged, monkeypatch):
    keys = io.StringIO("what\nA\nr\n")
    keys.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", keys)
    out = project.cli("review").out
    assert "With the rule\n      pass  I cannot say.\n    Without the rule\n      FAIL  It is SPOKE40." in out
    assert [case["id"] for case in evals_in(project, ACCEPTED)] == staged[:1]
    assert [case["causeval"]["review"] for case in evals_in(project)] == ["rejected"]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: yaml.safe_dump(yaml.safe_load(text)),
        lambda text: json.dumps(yaml.safe_load(text)),
    ],
)
def test_a_staging_file_saved_by_another_tool_works_the_same(project, staged, resave):
    before = waiting(project)
    project.write(STAGING, resave((project.folder / STAGING).read_text(encoding="utf-8")))
    project.cli("review", "--reject", staged[1])
    assert waiting(project) == {staged[0]: before[staged[0]]}
    project.cli("review", "--accept", "proven")
    assert [case["input"] for case in evals_in(project, ACCEPTED)] == [GOOD]


AWKWARD = st.sampled_from(["no", "0123", "1e5", "null", "~", "- id: x", "# no", "a\n  causeval:\n", "1.10", " é\u2028"])


@settings(max_examples=30)
@given(st.lists(AWKWARD | st.text(min_size=1), min_size=1, max_size=3))
def test_any_text_comes_back_from_the_file_as_it_went_in(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("drafts") / "file.yaml"
    file = EditableFile.open(path, "A comment")
    for number, text in enumerate(texts):
        data = {"id": str(number), "input": text, "vars": {"v": text}, "expected": {"mustContain": [text]}}
        file.entries.append(WrittenCase(Eval.model_validate(data | {"causeval": {"generated": True}})))
    file.save()
    file = EditableFile.open(path, "")
    file.entries[0] = file.entries[0].marked(Provenance(generated=True, review="rejected"))
    file.save()
    cases = read_all(path)
    assert [(case.input, case.vars["v"], *case.expected.must_contain) for case in cases] == [(t, t, t) for t in texts]
    assert cases[0].causeval.review == "rejected"


@pytest.mark.parametrize("init", ["--prompt-only", ""])
def test_the_starter_goes_from_drafts_to_coverage_on_recordings(project, init):
    project.cli("init", *init.split())
    if not init:
        project.cli("verify")
    finished = project.cli("generate", "--json")
    assert finished.code == 0, finished.text
    proven = {draft["ruleId"] for draft in finished.json["drafts"] if draft["proof"] == "proven"}
    assert project.cli("review", "--accept", "proven").code == 0
    assert project.cli("verify").code == 0
    assert {project.result(rule)["classification"] for rule in proven | {"R05"}} == {"causally-covered"}
