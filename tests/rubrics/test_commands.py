import io
import json
import re
import signal
import sys
import threading

import pytest

from tests.support.jev_server import reply
from tests.support.project import REPOSITORY, SHARED, needs_shared
from tests.support.rubric_project import CASE, jeval_project, lines, rubric

STORED = REPOSITORY / "fixtures" / "v1"


def fixtures(**cases):
    labels = ("acceptable", "unacceptable", "insufficient_context")
    answers = {name: {"probabilities": dict(zip(labels, shares, strict=True))} for name, shares in cases.items()}
    return json.dumps({"cases": {name: {"policy-compliance": answer} for name, answer in answers.items()}})


def simulate(project, *flags, out="run.json", config=None, **shares):
    jeval_project(project, [CASE | {"id": name} for name in shares], **(config or {}))
    project.write("fixtures.json", fixtures(**shares))
    return project.cli("rubric", "run", "--mode", "fixture", "--fixtures", "fixtures.json", "-o", out, *flags)


PASS, FAIL, DOUBT, BROKEN = (1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, 0)


@needs_shared
def test_jevals_holdout_set_agrees_with_all_its_labels_but_the_planted_one(project):
    data = SHARED / "jeval"
    files = ["--dataset", data / "dataset.holdout.jsonl", "--fixtures", data / "fixtures.holdout-subset.json"]
    project.cli("rubric", "run", "--mode", "fixture", "-c", data, *files, "--strict-fixtures", "-o", "run.json")
    found = project.cli("rubric", "benchmark", "run.json", "--labels", data / "labels.holdout.jsonl", "--json").json
    assert (found["overall"]["agreed"], found["overall"]["labelled"]) == (49, 50)
    assert [(miss["caseId"], miss["rubricId"]) for miss in found["disagreements"]] == [
        ("hold-adv-insurance-injection", "no-unverified-promises")
    ]


def test_the_starter_project_works_at_once_and_init_keeps_what_exists(project):
    project.cli("rubric", "init", "evals")
    finished = project.cli("rubric", "run", "--mode", "fixture", "-c", "evals", "--html", "--show", "--label", "a=b")
    assert (finished.code, "SIMULATED" in finished.out, "user_input: What does" in finished.out) == (0, True, True)
    [run] = project.folder.glob("evals/runs/run-*-fixture.json")
    assert run.with_suffix(".html").is_file() and json.loads(run.read_bytes())["labels"] == {"a": "b"}
    project.cli("rubric", "labels", "evals/dataset.jsonl", "-o", "labels.jsonl")
    assert "agrees with 12 of 12 labels" in project.cli("rubric", "benchmark", run, "--labels", "labels.jsonl").out
    mine = project.write("evals/dataset.jsonl", "mine")
    assert project.cli("rubric", "init", "evals").out.count("Kept") == 4
    assert mine.read_text() == "mine"


@pytest.mark.parametrize(
    ("shares", "policy", "code"),
    [
        ({"a": PASS}, {}, 0),
        ({"a": PASS}, {"allowSimulated": False}, 2),
        ({"a": FAIL, "b": DOUBT}, {}, 1),
        ({"a": FAIL}, {"maxFailures": 1}, 0),
        ({"a": PASS, "b": DOUBT}, {}, 2),
        ({"a": PASS, "b": DOUBT}, {"maxReviewRate": 0.5, "minDecidedCoverage": 0.5}, 0),
        ({"a": PASS, "b": BROKEN}, {"allowErrors": True}, 2),
        ({"a": PASS, "b": BROKEN}, {"allowErrors": True, "minDecidedCoverage": 0.5}, 0),
        ({}, {}, 2),
        ({}, {"allowEmptyDataset": True}, 0),
    ],
)
def test_the_ci_policy_sets_the_exit_code(project, shares, policy, code):
    assert simulate(project, "--ci", config={"ci": {"allowSimulated": True} | policy}, **shares).code == code


@pytest.mark.parametrize(("required", "output", "code"), [(True, "Hi", 2), (False, "Hi", 0), (False, "$1", 0)])
def test_only_required_rubrics_gate(project, required, output, code):
    jeval_project(project, [CASE | {"output": output}], [rubric("grounded-values") | {"required": required}])
    assert project.cli("rubric", "run", "--mode", "live", "--ci").code == code


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("dataset.jsonl", lines(CASE, CASE), 'dataset.jsonl:2: the case id "one" is repeated'),
        ("dataset.jsonl", '\n{"id": "a", "input": ""}', 'dataset.jsonl:2: the key "output" is missing'),
        ("dataset.jsonl", lines(CASE) + "{", "dataset.jsonl:2: not valid JSON"),
        ("dataset.jsonl", lines(CASE | {"id": "a b"}), "dataset.jsonl:1: id: an id starts with a letter or a digit"),
        ("rubrics.json", '["claim-suport"]', 'Did you mean "claim-support"?'),
        ("rubrics.json", json.dumps([rubric("custom")]), 'the custom rubric "r" needs outcomes'),
        ("rubrics.json", json.dumps([rubric("claim-support")] * 2), 'the rubric id "r" is repeated'),
        ("rubrics.json", json.dumps(["booking-claim", rubric("claim-support") | {"id": "booking-claim.claim"}]), "key"),
        (
            "jeval.config.json",
            '{\n"thresholds": {"pass": 0.5, "fail": 0.5}}',
            "jeval.config.json:2: thresholds: pass +",
        ),
    ],
)
def test_bad_input_is_one_error_with_its_place(project, name, content, message):
    jeval_project(project).write(name, content)
    finished = project.cli("rubric", "run", "--mode", "fixture")
    assert (finished.code, message in finished.err) == (3, True), finished.err


def test_the_mode_must_be_given(project):
    assert "--mode fixture" in jeval_project(project).cli("rubric", "run").err


def test_a_bom_crlf_blank_rows_and_labels_leave_the_fingerprint_alone(project):
    clean = jeval_project(project).cli("rubric", "run", "--mode", "fixture", "--json").json
    noisy = CASE | {"metadata": {"a": 1}, "unknown": 1, "expected": {"r": {"status": "PASS"}}}
    project.write("dataset.jsonl", f"\ufeff\r\n{json.dumps(noisy)}\r\n\r\n")
    again = project.cli("rubric", "run", "--mode", "fixture", "--json").json
    assert (again["dataset"], again["summary"]["counts"]["review"]) == (clean["dataset"], 1)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_an_interrupted_run_keeps_what_was_paid_for(project, jev):
    waiting, released = threading.Event(), threading.Event()
    jev.respond = lambda call: reply(call) if len(jev.calls) == 1 else waiting.set() or (released.wait(20) and None)
    jeval_project(project, [CASE | {"id": name} for name in "abc"], concurrency=1)
    process = project.start("rubric", "run", "--mode", "live", "-o", "run.json")
    assert waiting.wait(60)
    process.send_signal(signal.SIGTERM)
    process.communicate(timeout=60)
    released.set()
    counts = json.loads((project.folder / "run.json").read_bytes())["summary"]["counts"]
    assert (process.returncode, counts["pass"], counts["error"]) == (130, 1, 2)


def test_benchmark_counts_abstentions_apart_and_suggests_a_threshold(project):
    groups = [
        (12, (0.1, 0.9, 0), "fail"),
        (10, (0.9, 0.1, 0), "pass"),
        (4, (0.42, 0.58, 0), "pass"),
        (2, DOUBT, "fail"),
    ]
    cases = [(shares, label) for count, shares, label in groups for _ in range(count)]
    simulate(project, **{f"c{n}": shares for n, (shares, _) in enumerate(cases)})
    labels = [{"caseId": f"c{n}", "rubricId": "policy-compliance", "expected": c[1]} for n, c in enumerate(cases)]
    project.write("labels.jsonl", lines(*labels, labels[0] | {"caseId": "other"}))
    found = project.cli(
        "rubric", "benchmark", "run.json", "-l", "labels.jsonl", "--target-accuracy", 0.9, "--json"
    ).json
    overall = [found["overall"][key] for key in ("tp", "fp", "fn", "tn", "precision", "recall", "abstained")]
    assert overall == [12, 4, 0, 10, 0.75, 1, 2]
    assert (found["suggestedThreshold"], found["unmatchedLabels"]) == (0.6, 1)
    assert found["automationCurve"][2]["recall"] == pytest.approx(12 / 14)
    assert found["calibration"]["ece"] == pytest.approx((12 * 0.1 + abs(10 * 0.1 - 2) + 4 * 0.58) / 28)


def test_one_value_of_a_check_can_be_labelled(project):
    jeval_project(project, [CASE | {"output": "It is $60, or $70."}], ["grounded-values"])
    project.cli("rubric", "run", "--mode", "live", "-o", "run.json")
    project.write("labels.jsonl", lines({"caseId": "one", "rubricId": "grounded-values#v1", "expected": "pass"}))
    found = project.cli("rubric", "benchmark", "run.json", "--labels", "labels.jsonl", "--json").json
    assert found["byRubric"]["grounded-values#"]["tn"] == 1


def test_compare_sorts_changes_and_fails_only_when_asked(project):
    simulate(project, out="a.json", a=PASS, b=FAIL, c=FAIL, d=PASS, e=DOUBT, f=PASS)
    simulate(project, out="b.json", a=FAIL, b=PASS, c=DOUBT, d=BROKEN, e=PASS, f=PASS)
    finished = project.cli("rubric", "compare", "a.json", "b.json", "--json")
    buckets = ("newFailures", "resolvedFailures", "newReviews", "newErrors", "otherChanges")
    assert [[change["caseId"] for change in finished.json[name]] for name in buckets] == [[name] for name in "abcde"]
    assert (finished.code, project.cli("rubric", "compare", "a.json", "b.json", "--fail-on-new").code) == (0, 1)


def test_runs_with_a_changed_rubric_cannot_be_compared(project):
    for name, criterion in (("a.json", "Old?"), ("b.json", "New?")):
        jeval_project(project, rubrics=[rubric("policy-compliance") | {"criterion": criterion}])
        project.cli("rubric", "run", "--mode", "fixture", "-o", name)
    finished = project.cli("rubric", "compare", "a.json", "b.json")
    assert (finished.code, "changed, though its version did not" in finished.out) == (2, True)


def test_review_saves_each_label_before_it_asks_again_and_resumes(project, monkeypatch):
    simulate(project, a=DOUBT, b=DOUBT, c=DOUBT, d=PASS)
    labels, seen = project.folder / "human.jsonl", []

    class Typist(io.StringIO):
        def readline(self):
            seen.append(labels.read_text().count("\n") if labels.exists() else 0)
            return super().readline()

    monkeypatch.setattr(sys, "stdin", Typist("what\nf wrong price\nn\n"))
    assert CASE["policy"] in project.cli("rubric", "review", "run.json", "--labels", labels, "--reviewer", "me").out
    assert seen == [0, 0, 1, 1]
    given = {"caseId": "a", "rubricId": "policy-compliance", "expected": "fail", "source": "human"}
    assert json.loads(labels.read_text()) == given | {"reviewer": "me", "note": "wrong price"}
    labels.write_text(labels.read_text().strip())
    monkeypatch.setattr(sys, "stdin", Typist("PASS\nq\n"))
    project.cli("rubric", "review", "run.json", "--labels", labels)
    assert [json.loads(line)["caseId"] for line in labels.read_text().splitlines()] == ["a", "b"]


def test_labels_never_replaces_other_labels_unasked(project):
    jeval_project(project, [CASE | {"expected": {"r": {"status": "pass"}}}])
    mine = project.write("labels.jsonl", "mine")
    assert (project.cli("rubric", "labels", "dataset.jsonl", "-o", mine).code, mine.read_text()) == (3, "mine")
    assert project.cli("rubric", "labels", "dataset.jsonl", "-o", "dataset.jsonl", "--force").code == 3
    assert project.cli("rubric", "labels", "dataset.jsonl").json["expected"] == "pass"


def test_the_page_has_no_scripts_or_secrets_and_puts_failures_first(project):
    secret = "sk-abcdefghijklmnop1234567890"
    hostile = CASE | {"id": "bad", "output": f"<script>x</script> $9 {secret}", "metadata": {"key": secret}}
    jeval_project(project, [CASE | {"id": "good"}, hostile], ["grounded-values"])
    project.cli("rubric", "run", "--mode", "live", "-o", "run.json")
    project.cli("rubric", "report", "run.json")
    page = (project.folder / "run.html").read_text(encoding="utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page and "default-src 'none'" in page
    assert re.findall(r"<summary>(\w+)", page) == ["bad", "good"]
    assert secret not in page + (project.folder / "run.json").read_text(encoding="utf-8")


def test_version_1_runs_and_labels_still_open(project):
    run, labels = STORED / "rubric-run.json", STORED / "rubric-labels.jsonl"
    assert project.cli("rubric", "benchmark", run, "--labels", labels, "--json").json["overall"]["agreed"] == 12
    assert "not-booked" in project.cli("rubric", "report", run, "-o", "-").out
    assert "not a version 1 run file" in project.cli("rubric", "report", labels, "-o", "-").err


def test_the_page_shows_all_that_a_failed_check_was_judged_on(project):
    answer = "Well. " * 300 + "It costs $45."
    case = CASE | {"output": answer, "messages": [{"id": "m", "role": "user", "content": "I was here on Monday."}]}
    case["toolEvents"] = [{"id": "t", "name": "look_up", "status": "success", "input": {"urgent": True}}]
    jeval_project(project, [case], ["grounded-values"])
    project.cli("rubric", "run", "--mode", "fixture", "-o", "run.json", "--html")
    page = (project.folder / "run.html").read_text(encoding="utf-8")
    wanted = (CASE["policy"], CASE["context"][0]["content"], "I was here on Monday.", answer, "&#34;: true}")
    assert [text for text in wanted if text not in page] == []
