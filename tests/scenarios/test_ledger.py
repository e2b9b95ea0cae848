"""The hash-chained ledger."""

import hashlib
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from causeval.scenarios import ledger
from tests.support.project import REPOSITORY
from tests.support.scenarios import own_judges, refusal, report, scenario, step  # noqa: F401

SAMPLE = REPOSITORY / "fixtures/v1/ledger.jsonl"


def documented_hash(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_each_scenario_adds_a_record_that_vouches_for_its_result(project):
    project.write("all/a.yaml", scenario(step("true", {"exitCode": 0}), claim="Ça marche."))
    project.write("all/b.yaml", scenario(step("false", {"exitCode": 0})))
    project.cli("scenario", "run", "all/a.yaml", "--ledger")
    finished = project.cli("scenario", "run", "all", "--ledger", "--judge", "none")
    assert project.cli("scenario", "verify-ledger").out == "ledger valid: 3 records\n"
    found = records(project.folder / "val-ledger.jsonl")
    assert [record["status"] for record in found] == ["passed", "passed", "failed"]
    assert [record["prevHash"] for record in found] == ["0" * 64, found[0]["hash"], found[1]["hash"]]
    assert found[2]["hash"] in finished.out
    assert found[1].pop("hash") == documented_hash(found[1])
    assert found[1]["resultHash"] == documented_hash(report(project)["scenarios"][0])


def test_a_stored_ledger_verifies_and_grows_even_with_other_line_ends(project):
    project.write("one.yaml", scenario("true"))
    project.write("kept/old.jsonl", b"\xef\xbb\xbf" + SAMPLE.read_bytes().replace(b"\n", b"\r\n\r\n").rstrip())
    project.cli("scenario", "run", "one.yaml", "--ledger", "kept/old.jsonl")
    for words in (["kept/old.jsonl"], ["--ledger", "kept/old.jsonl"]):
        assert project.cli("scenario", "verify-ledger", *words).out == "ledger valid: 5 records\n"


def rehashed(line):
    record = json.loads(line) | {"status": "failed"}
    del record["hash"]
    return json.dumps(record | {"hash": documented_hash(record)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a, b, c: [a, b.replace('"passed"', '"failed"'), c], ":2: record 2 was edited"),
        (lambda a, b, c: [a, b, c.replace("{", '{"status":"x",', 1)], ":3: record 3 was edited: a key is repeated"),
        (lambda a, b, c: [a, rehashed(b), c], ":3: record 3 does not follow"),
        (lambda a, b, c: [a, c], ":2: record 2 does not follow"),
        (lambda a, b, c: [b, c], ":1: record 1 does not follow"),
        (lambda a, b, c: [a, c, b], ":2: record 2 does not follow"),
        (lambda a, b, c: [a, a, b], ":2: record 2 does not follow"),
        (lambda a, b, c: [a, b, c[:50]], ":3: record 3 is not JSON"),
        (lambda a, b, c: [a, "[]"], ":2: record 2 is not a ledger record"),
    ],
)
def test_tampering_is_found_and_nothing_is_run_or_added_after_it(project, change, message):
    text = "\n".join(change(*SAMPLE.read_text().splitlines()[:3]))
    path = project.write("val-ledger.jsonl", text)
    finished = project.cli("scenario", "verify-ledger")
    assert finished.code == 1 and message in finished.err
    assert message in refusal(project, scenario("touch ${cwd}/ran"), "--ledger")
    assert path.read_text() == text and not (project.folder / "ran").exists()


@given(st.integers(0, 1500), st.integers(1, 127))
def test_no_change_of_one_byte_goes_unseen(tmp_path_factory, offset, bits):
    data, path = bytearray(SAMPLE.read_bytes()), tmp_path_factory.getbasetemp() / "changed.jsonl"
    data[offset] ^= bits
    path.write_bytes(data)
    with pytest.raises(ledger.BrokenLedger):
        ledger.verify(path)


def test_a_ledger_cut_short_is_found_only_with_a_head_kept_elsewhere(project):
    project.write("val-ledger.jsonl", "\n".join(SAMPLE.read_text().splitlines()[:2]))
    first, *_, last = (record["hash"] for record in records(SAMPLE))
    codes = [
        project.cli("scenario", "verify-ledger", *words).code for words in ([], ["--head", first], ["--head", last])
    ]
    assert codes == [0, 0, 1]


def test_a_missing_ledger_is_not_valid(project):
    finished = project.cli("scenario", "verify-ledger")
    assert finished.code == 1 and "val-ledger.jsonl: cannot be read" in finished.err


def test_processes_that_write_at_once_keep_one_chain(tmp_path):
    path = tmp_path / "shared.jsonl"
    with ProcessPoolExecutor(3, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(ledger.append, [path] * 45, [[{"run": number}] * 2 for number in range(45)]))
    assert len(ledger.verify(path).hashes) == 90
    runs = [record["run"] for record in records(path)]
    assert runs[::2] == runs[1::2] and set(runs) == set(range(45))
