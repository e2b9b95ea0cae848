"""What --command understands of the many ways in which scripts report their results."""

import json
import random
import re

import pytest

from causeval.errors import Fault
from causeval.suites.command.reading import RunOutput, choose_reading
from causeval.suites.command.result_files import read_data

LISTED = ["JSONDecodeError"]


def output(text="", replies=(), before=None, **files):
    return RunOutput(text, replies, LISTED, {f"{name}.json": data for name, data in files.items()}, before or {})


def results(first, later=None, score=None):
    """The later run, read in the way that the first one suggests."""
    first, later = (output(run) if isinstance(run, str) else run for run in (first, later or first))
    reading = choose_reading(first, False, score and re.compile(score, re.MULTILINE))
    found = [*reading.cases(later), *reading.totals(later)]
    return {case.name: round(case.score, 3) if case.is_scored else case.status for case in found}


@pytest.mark.parametrize(
    ("passing", "failing"),
    [
        ("PASS {}", "FAIL {}"),
        ("[PASS] {} (0.8s)", "[FAIL] {} (12.1s): expected 12 euros, got none"),
        ("  ✅ {}", "  ❌ {} — missing: 12 euros"),
        ("✓ PASS  {}   412ms", "✗ FAIL  {}   98ms   said 'Error: none'"),
        ("  [ok] {}: you=True", "  [MISS] {}: you=True"),
        ("{}: passed", "{}: failed (wrong amount)"),
        ("{} ... ok", "{} ... FAIL"),
        ("{}          PASS", "{}          FAIL    wanted 12"),
        ("[{}] pass=True duration=3.10ms", "[{}] pass=False duration=7.00ms"),
        ("2031-01-02 10:11:12,345 INFO PASS {}", "2031-01-02 10:19:02,005 INFO FAIL {}"),
        ("→ {}\n   PASS", "→ {}\n   FAIL"),
        (
            "\n[{}] What now?\nIntent: help\n  ✅ PASSED\n  Tool: a",
            "\n[{}] What now?\nIntent: help\n  ❌ FAILED\n     → no\n  Tool: b",
        ),
        ("[1/2] {}\n  PASS - It names the amount", "[1/2] {}\n  FAIL - It never gives one"),
        ("{} expected=FAIL got=FAIL ✓", "{} expected=FAIL got=PASS ✗"),
        ("{}  tool ✓  answer ✓", "{}  tool ✓  answer ✗"),
        ("ok 1 - {}", "not ok 1 - {}\n  ---\n  error: |-\n    no match\n  name: 'AssertionError'\n  ..."),
    ],
)
def test_a_case_keeps_its_name_when_it_fails_and_when_the_order_changes(passing, failing):
    first = "\n".join([passing.format("price"), passing.format("refund")])
    later = "\n".join([passing.format("refund"), failing.format("price")])
    assert results(first) == {"price": "pass", "refund": "pass"}
    assert results(first, later) == {"price": "fail", "refund": "pass"}


@pytest.mark.parametrize(
    "broken",
    [
        "FAIL price: KeyError: 'choices'",
        "FAIL price (error: no reply)",
        "FAIL price - Connection refused",
        "ERROR price",
        "FAIL price\nValueError: no index",
        "❌ price\n   Error: the index is locked",
        "Traceback (most recent call last):\n  File x\nTypeError: no\nFAIL price",
        "not ok 1 - price\n  ---\n  name: 'TypeError'\n  ...",
        "ok 1 - price # SKIP",
    ],
)
def test_a_case_that_broke_has_not_failed(broken):
    assert results("PASS price\nPASS refund", f"{broken}\nPASS refund") == {"price": "no-evidence", "refund": "pass"}


def test_a_reply_that_cannot_be_parsed_has_failed_though_only_the_message_is_printed():
    failed = "FAIL price\n  Error parsing the reply: Expecting value: line 1 column 1 (char 0)\nPASS refund"
    assert results("PASS price\nPASS refund", failed) == {"price": "fail", "refund": "pass"}


def test_a_missing_case_is_not_taken_for_its_neighbour():
    assert results("PASS price\nPASS price list\nPASS dogs", "FAIL price list\nPASS dogs") == {
        "price list": "fail",
        "dogs": "pass",
    }
    assert results("PASS\nPASS\nPASS", "FAIL\nPASS") == {}


def test_a_group_and_a_recap_are_not_cases_but_give_the_error():
    def run(mark, recap=""):
        return f"▶ ferry\n  {mark} price (1.5ms)\n  ✔ refund (2ms)\n{mark} ferry (4ms)\nℹ pass 2\nℹ fail 0\n{recap}"

    recap = "\n✖ failing tests:\n\ntest at a.mjs:5:2\n✖ price (1.5ms)\n  {}\n      at x (a.mjs:1:1)"
    wrong, broken = (run("✖", recap.format(text)) for text in ("AssertionError [ERR_ASSERTION]: no", "TypeError: x"))
    assert results(run("✔"), wrong) == {"price": "fail", "refund": "pass"}
    assert results(run("✔"), broken) == {"price": "no-evidence", "refund": "pass"}


def test_set_up_logs_summaries_and_the_models_own_ticks_are_not_cases():
    reply = "✅ Your ticket is booked for noon"
    text = (
        f'✅ Loaded 20 cases\nHTTP Request: POST http://x "HTTP/1.1 200 OK"\n{reply}\nBot said {reply[:20]}\n'
        "✅ Passed: 15\n❌ Failed: 5\nAccuracy: 75.0%\nLatency: 1.2s\nThreshold score: 0.7\n✓ Results saved to a"
    )
    assert results(output(text, [reply])) == {"passed": 15, "accuracy": 0.75}


@pytest.mark.parametrize(
    ("line", "name", "score"),
    [
        ("Score: 17/20", "score", 0.85),
        ("FINAL SCORE: 17 / 20", "final score", 0.85),
        ("Results: 17/20 passed (85%)", "passed", 0.85),
        ("17 of 20 cases correct", "correct", 0.85),
        ("Pass rate: 85.0% (17/20)", "pass rate", 0.85),
        ("accuracy  0.850", "accuracy", 0.85),
        ("**Average score:** 4.25/5", "average score", 0.85),
        ("mean_f1=0.85 tokens=4000", "mean_f1", 0.85),
        ("price: score=0.85", "price score", 0.85),
    ],
)
def test_a_printed_score(line, name, score):
    assert results(f"Running 20 cases\n{line}\nTook 3 seconds") == {name: score}


def test_a_score_counts_beside_the_lines_unless_it_only_sums_them_up():
    assert results("PASS a\nFAIL b\nScore: 1/2") == {"a": "pass", "b": "fail"}
    assert results("FAIL b\nScore: 9/10") == {"b": "fail", "score": 0.9}


def test_a_named_score_is_the_last_match_and_lower_can_be_better():
    assert results("Tone 1,5\nPASS a\nTone 3,5", score="Tone") == {"score": 3.5}
    assert results("got 3 right of 4", score=r"got (\d+) right of (\d+)") == {"score": 0.75}
    assert results("Hallucination rate: 10%", score="Hallucination rate: (.*)") == {"score": -0.1}


def test_a_boxed_table_with_wrapped_cells_and_a_second_table_of_errors():
    table = """
┏━━━━━━━━━┳━━━━━━━━┳━━━━━━━━━━━━┓
┃ Case ID ┃ Scores ┃ Assertions ┃
┡━━━━━━━━━╇━━━━━━━━╇━━━━━━━━━━━━┩
│ price   │ a: 0.5 │ ✔✔         │
│         │ b: 1.0 │            │
├─────────┼────────┼────────────┤
│ dogs    │ a: 0.5 │ ✗✔         │
│ Averages │ a: 0.5 │ 75.0% ✔   │
└─────────┴────────┴────────────┘
┏━━━━━━━━━┳━━━━━━━━━━━━━━━┓
┃ Case ID ┃ Error Message ┃
│ cats    │ KeyError: 'x' │
└─────────┴───────────────┘"""
    assert results(table) == {"price": "pass", "dogs": "fail", "cats": "no-evidence"}


@pytest.mark.parametrize(
    "data",
    [
        [{"id": "price", "passed": True}, {"id": "dogs", "passed": False, "error": "expected a dog"}],
        {"passed": 1, "total": 2, "results": [{"Name": "price", "Status": "PASS"}, {"Name": "dogs", "Status": "fail"}]},
        {"price": {"isCorrect": 1, "success": True}, "dogs": {"isCorrect": 0, "success": True}},
        {"price": "pass", "dogs": "fail"},
        [{"case": {"id": "price"}, "grade": {"pass": True}}, {"case": {"id": "dogs"}, "grade": {"pass": False}}],
        [{"id": 7, "input": "price", "tool_ok": True}, {"id": 3, "input": "dogs", "tool_ok": True, "text_ok": False}],
        {
            "suites": [
                {
                    "name": "a",
                    "ok": False,
                    "cases": [{"id": "price", "pass": True, "checks": [{"pass": True}]}, {"id": "dogs", "pass": False}],
                }
            ]
        },
        {
            "eval_case_results": [
                {"eval_id": "price", "final_eval_status": 1},
                {"eval_id": "dogs", "final_eval_status": 2},
            ]
        },
    ],
)
def test_the_cases_in_a_results_file(data):
    assert results(output("Score: 1/2", results=data)) == {"price": "pass", "dogs": "fail"}
    assert results(f"Starting\n{json.dumps(data, indent=2)}\nDone") == {"price": "pass", "dogs": "fail"}


@pytest.mark.parametrize(
    "record",
    [
        {"passed": False, "error": "'choices'"},
        {"passed": False, "reason": "TimeoutError: too slow"},
        {"passed": False, "answer": "ERROR: Connection error."},
        {"status": "fail", "averageScore": 0, "scores": []},
        {"status": "error", "score": 0},
        {"final_eval_status": 2, "overall_eval_metric_results": []},
        {"error": {"message": "boom"}},
    ],
)
def test_a_record_of_a_case_that_broke(record):
    data = [{"id": "price", "passed": True}, {"id": "dogs"} | record]
    assert results(output(results=data)) == {"price": "pass", "dogs": "no-evidence"}


def test_scores_in_records_leave_out_those_where_lower_is_better():
    data = [
        {"input": "a", "status": "success", "scores": [{"name": "has", "score": 1}, {"name": "tone", "score": 0.5}]},
        {"input": "b", "scores": {"includes": {"value": "P"}}},
        {"input": "c", "faithfulness": 0.5, "toxicity_score": 0.9, "latency": 3},
    ]
    assert results(output(results=data)) == {"a": 0.75, "b": 0.5, "c": 0.5}


@pytest.mark.parametrize("cell", ["0.75", "0,75", "75 %", "7.5E-01", "0.75E+00", "０．７５"])
def test_a_score_as_spreadsheets_write_it(cell):
    assert results(output(results=[{"id": "price", "score": cell}])) == {"price": 0.75}


def test_a_summary_file_gives_a_score_and_a_trace_gives_nothing():
    traces = [{"name": "llm", "status": "ok"}]
    assert results(output(summary={"passed": 3, "total": 4}, traces=traces)) == {"passed": 0.75}
    assert results(output("PASS a\nFAIL b", traces=traces)) == {"a": "pass", "b": "fail"}


def test_only_the_new_part_of_a_growing_file_counts():
    old, new = ([{"id": "price", "passed": passed}] for passed in (True, False))
    assert results(output(before={"results.json": old}, results=old + new)) == {"price": "fail"}


def test_of_a_history_of_whole_runs_the_last_counts():
    sets = [
        {"createdAt": day, "score": score, "runs": [{"input": "joke", "score": score}]}
        for day, score in ((1, 1), (2, 0.5))
    ]
    assert results(output(results={"experiments": [{"name": "jokes", "sets": sets}]})) == {"joke": 0.5}


def test_files_that_disagree_are_not_guessed_at():
    with pytest.raises(Fault, match=r"new\.json, old\.json.*--results"):
        results(output(old=[{"id": "a", "passed": True}], new=[{"id": "a", "passed": False}]))


@pytest.mark.parametrize(
    "text",
    [
        "id,passed\nprice,True\ndogs,False\n",
        "\ufeffID;Passed\r\nprice;TRUE\r\n;\r\ndogs;FALSE\r\n",
        "sep=;\nNightly run\n\nCase ID;Result\nprice;Pass\ndogs;Fail\nTotal;Fail\n",
        "name\tcorrect\nprice\t1\ndogs\t0\n",
        '\ufeff{"id": "price", "pass": true}\n\n{"id": "dogs", "pass": false}\n{"summary": {"passed": 1}}\n',
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "file").write_bytes(text.encode())
    assert results(output(results=read_data(tmp_path / "file"))) == {"price": "pass", "dogs": "fail"}


def test_any_output_can_be_read():
    pieces = [*"✓✗|│:=[]{}\n\n  ", "PASS", "fail", "not ok", "Score", "1/0", "7", "50%", "a", "Error", "▶ ", "failures"]
    generator = random.Random(1)
    for _ in range(300):
        first, later = ("".join(generator.choices(pieces, k=30)) for _ in range(2))
        assert all(results(first, later))
