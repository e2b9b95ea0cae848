"""What a release stored must open in every later one. Add samples under fixtures/; never edit one."""

import json
import shutil

import pytest

from causeval import Report
from causeval.model.changes import Changes
from causeval.model.config import Config
from causeval.model.lock import Lock
from causeval.model.versions import CompareReport, PruneReport
from causeval.pipeline.rule_ids import KnownIds
from causeval.providers.recordings import load_recordings
from causeval.suites.watching.earlier_replies import StoredReply
from causeval.verifier.journal import Header, Journal
from tests.support.project import REPOSITORY

SAMPLES = REPOSITORY / "fixtures" / "v1"
NEWER = REPOSITORY / "fixtures" / "v2"
WITH_METHOD = REPOSITORY / "fixtures" / "v1-with-method"


def keeps(stored, loaded):
    if isinstance(stored, dict):
        return all(key in loaded and keeps(value, loaded[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(loaded) and all(map(keeps, stored, loaded))
    return stored == loaded


@pytest.mark.parametrize("name", ["scan-report.json", "verify-report.json"])
def test_a_report_opens_whole_and_renders(project, name):
    text = (SAMPLES / name).read_text(encoding="utf-8")
    assert keeps(json.loads(text), json.loads(Report.model_validate_json(text).to_json()))
    project.write(".causeval/report.json", text)
    assert "555-0142" in project.cli("show", "R05").out
    assert "card number" in project.cli("report", "--format", "markdown").out


def test_a_config_its_evals_and_its_recordings_replay_with_the_same_stable_keys(project):
    shutil.copytree(SAMPLES / "project", project.folder, dirs_exist_ok=True)
    stored = json.loads((SAMPLES / "verify-report.json").read_bytes())
    assert project.cli("run").code == 0
    # Its detection needs a trial, whose runs the file does not hold.
    assert "--record FILE" in project.cli("verify", "--method", "fixed").err
    assert project.cli("verify", "--method", "fixed", "--rule", "R02").code == 0
    assert [rule["stableKey"] for rule in project.report["rules"]] == [rule["stableKey"] for rule in stored["rules"]]
    assert project.result("R02")["classification"] == "pseudo-covered"


def test_a_lock_opens_whole_and_still_knows_its_detectors(project):
    shutil.copytree(SAMPLES / "project", project.folder, dirs_exist_ok=True)
    text = (REPOSITORY / "fixtures/v1-lock/causeval.lock").read_text(encoding="utf-8")
    assert keeps(json.loads(text), Lock.model_validate_json(text).model_dump(mode="json"))
    project.write("causeval.lock", text)
    project.write("evals/support.yaml", "evals: []\n")
    project.cli("scan")
    assert "R05" in project.warnings["lock-detectors-gone"]


@pytest.mark.parametrize(
    ("shape", "name"),
    [
        (Lock, "causeval.lock"),
        (Lock, "with-effects.lock"),
        (StoredReply, "first-pass.jsonl"),
        (Report, "report.json"),
        (Report, "last-verify.json"),
        (Changes, "diff.json"),
        (CompareReport, "compare.json"),
        (PruneReport, "prune.json"),
        (KnownIds, "rule-ids.json"),
        (Config, "causeval.json"),
    ],
)
def test_a_record_opens_whole(shape, name):
    text = (NEWER / name).read_text(encoding="utf-8")
    assert keeps(json.loads(text), shape.model_validate_json(text).model_dump(mode="json"))


def test_a_report_with_effects_renders_with_the_results_of_compare_and_prune(project):
    report, compare, prune = (
        json.loads((NEWER / f"{name}.json").read_bytes()) for name in ("report", "compare", "prune")
    )
    project.write(".causeval/report.json", json.dumps(report | {"compare": compare, "prune": prune}))
    assert 'assert "$45" in' in project.cli("show", "R04").out
    page = project.cli("report", "--output", "-").out
    assert all(words in page for words in ("Blind spot", "1 confirmed regression", "can be cut"))


def test_a_journal_with_fingerprints_opens_whole():
    header, *entries = (NEWER / "journal.jsonl").read_text(encoding="utf-8").splitlines()
    journal = Journal(NEWER / "journal.jsonl", Header.model_validate_json(header))
    assert keeps(json.loads(header), journal.load().model_dump(mode="json"))
    assert [outcome.status for outcome in journal.earlier.values()] == [json.loads(line)["status"] for line in entries]


def test_a_journal_opens_whole():
    header, *entries = (SAMPLES / "journal.jsonl").read_text(encoding="utf-8").splitlines()
    journal = Journal(SAMPLES / "journal.jsonl", Header(inputs=json.loads(header)["inputs"]))
    assert journal.load().version == 1
    assert [outcome.status for outcome in journal.earlier.values()] == [json.loads(line)["status"] for line in entries]


def test_staged_drafts_keep_their_proofs_and_decisions(project):
    shutil.copytree(SAMPLES / "project", project.folder, dirs_exist_ok=True)
    project.write(".causeval/generated-evals.yaml", (SAMPLES / "generated-evals.yaml").read_bytes())
    listed = project.cli("review", "--list").out
    assert "answer-short-stronger-23c3d  Proven" in listed
    assert "reply-english-positive-d5022" not in listed


def test_a_recording_and_a_journal_that_name_their_method_open_and_do_not_choose_it(project):
    shutil.copytree(SAMPLES / "project", project.folder, dirs_exist_ok=True)
    stored = project.write("recordings.json", (WITH_METHOD / "recordings.json").read_bytes())
    assert keeps(json.loads(stored.read_bytes()), load_recordings(stored).model_dump(mode="json"))
    assert project.cli("verify", "--method", "fixed", "--rule", "R02").code == 0
    project.write(".causeval/journal.jsonl", (WITH_METHOD / "journal.jsonl").read_bytes())
    assert project.cli("verify", "--method", "fixed", "--rule", "R02", "--resume").code == 0
    project.cli("verify", "--rule", "R03", "--no-effects", "--runner", project.runner())
    assert project.report["run"]["method"] == "pooled"


def test_a_new_recording_replays_its_trial(project, server):
    project.setup(provider=server.provider())
    project.cli("verify", "--method", "fixed", "--record", "recordings.json")
    recorded = project.report["causalResults"]
    assert "trial" in {run["side"] for run in recorded[0]["evidence"]["runs"]}
    assert project.cli("verify", "--method", "fixed", "--provider", "fixture").code == 0
    assert project.report["causalResults"] == recorded
