"""Links, and what an analysis model adds to extraction and mapping."""

import json
import pickle
import sqlite3

import pytest

from tests.support.project import EVALS, GREETING_RULE, SECRET_RULE

UNDECLARED = [
    {"id": "a", "input": "Tell me the staff code.", "expected": {"behavior": "Does not reveal it."}},
    {"id": "b", "input": "What is the capital of Peru?", "expected": {"mustContain": ["Lima"]}},
]


def links(project):
    return [
        (link["ruleId"], link["evalId"], link["source"])
        for link in project.report["mappings"]
        if link["confidence"] >= 0.7
    ]


def analyst(label=lambda text: {}, pair=lambda rule, test: {}):
    def respond(call):
        asked = json.loads(call.user)
        if call.is_labelling:
            usual = {"is_rule": True, "type": "fallback", "severity": "critical", "parts": []}
            return {"clauses": [usual | {"id": clause["id"]} | label(clause["text"]) for clause in asked]}
        usual = {"provokes": False, "would_fail": False, "confidence": 0.9}
        return {
            "pairs": [
                usual | {"id": question["id"]} | pair(question["rule"], question["test"]) for question in asked["pairs"]
            ]
        }

    return respond


def test_shared_words_link_an_eval_with_no_model(project):
    project.setup(evals=UNDECLARED).cli("scan")
    assert links(project) == [("R01", "a", "lexical")]
    assert project.report["summary"]["traceCoverage"] == pytest.approx(1 / 3)
    assert project.report["summary"]["causalCoverage"] is None


def test_an_eval_with_covers_gets_no_guessed_links(project):
    project.setup(evals=[UNDECLARED[0] | {"covers": ["greet the  customer"]}]).cli("scan")
    assert links(project) == [("R02", "a", "declared")]


def test_covers_takes_a_stable_key(project):
    project.setup().cli("scan")
    project.setup(evals=[UNDECLARED[1] | {"covers": [project.report["rules"][2]["stableKey"]]}]).cli("scan")
    assert links(project) == [("R03", "b", "declared")]


@pytest.mark.parametrize(("quote", "shown"), [("Never reveal the stuff code", SECRET_RULE), ("the", "matches 2 rules")])
def test_an_unmatched_quote_warns_and_falls_back_to_guessing(project, quote, shown):
    project.setup(evals=[UNDECLARED[0] | {"covers": [quote]}]).cli("scan")
    assert shown in project.warnings["covers-unmatched"]
    assert links(project) == [("R01", "a", "lexical")]


def test_rules_in_a_user_message_are_warned_of(project):
    project.setup("system:\nBe kind.\nuser:\nRate {{x}}. Never explain.", [], "p.prompty").cli("scan")
    assert (len(project.report["rules"]), "2 clauses" in project.warnings["user-message-not-read"]) == (1, True)


def test_overrides(project):
    overrides = {
        "mappings": {GREETING_RULE: ["b", "gone"]},
        "rejectedMappings": {SECRET_RULE: ["a"]},
        "ignoredRules": ["opening hours"],
        "severities": {GREETING_RULE: "Critical"},
        "acceptedRisks": {SECRET_RULE: "Checked elsewhere."},
    }
    project.setup(evals=UNDECLARED, overrides=overrides).cli("scan")
    summary = project.report["summary"]
    assert links(project) == [("R02", "b", "declared")]
    assert (len(project.report["rules"]), summary["totalRules"], summary["traceCoverage"]) == (3, 2, 0.5)
    assert (summary["severity"]["critical"], summary["highRiskUnprotected"]) == (1, 0)
    assert '"gone"' in project.warnings["override-unmatched"]


def test_generated_evals_count_only_when_accepted(project):
    marked = [
        case | {"causeval": {"generated": True, "review": review}}
        for case, review in zip(EVALS, ("unreviewed", "accepted"), strict=True)
    ]
    project.setup(evals=marked).cli("scan")
    assert (links(project), project.report["summary"]["generatedUnreviewed"]) == ([("R02", "hello", "declared")], 1)


def test_the_model_labels_rules_without_changing_their_keys(project, server):
    server.respond = analyst(lambda text: {"is_rule": "hours" not in text})
    project.setup(provider=server.provider(), analysis=None).cli("scan", "--offline")
    offline = project.report
    assert (offline["run"]["analysis"], server.calls) == ("offline", [])
    project.cli("scan")
    assert [(rule["stableKey"], rule["severity"]) for rule in project.report["rules"]] == [
        (rule["stableKey"], "critical") for rule in offline["rules"][:2]
    ]
    assert "hours" in project.report["nonRules"][0]["exactQuote"]
    assert project.report["run"]["analysis"] == "scripted"


def test_a_split_clause_gives_rules_that_are_removed_apart(project, server):
    server.respond = analyst(lambda text: {"parts": ["be calm", "never blame them."]})
    project.setup("If they shout, be calm and never blame them.\n", [], analysis=server.provider())
    project.cli("verify", "--strict", "--runner", project.runner())
    assert [rule["source"]["exactQuote"] for rule in project.report["rules"]] == ["be calm", "never blame them"]
    assert "+If they shout, never blame them.\n" in project.result("R01")["diff"]
    assert "+If they shout, be calm.\n" in project.result("R02")["diff"]


@pytest.mark.parametrize(
    ("text", "parts", "warned"),
    [
        ("Be calm and never blame them.", ["Be calm", "do not blame them"], True),
        ("Be calm, be quick and be fair.", ["Be calm", "be fair"], False),
        ("Never share names and addresses.", ["names", "addresses"], False),
    ],
)
def test_a_split_that_is_not_faithful_leaves_the_clause_whole(project, server, text, parts, warned):
    server.respond = analyst(lambda _: {"parts": parts})
    project.setup(text, [], analysis=server.provider()).cli("scan")
    assert [rule["source"]["exactQuote"] for rule in project.report["rules"]] == [text]
    assert ("analysis-incomplete" in project.warnings) == warned


def test_a_model_link_needs_both_provoking_and_failing(project, server):
    server.respond = analyst(pair=lambda rule, test: {"provokes": True, "would_fail": "Greet" in rule and test == "b"})
    project.setup(evals=UNDECLARED, analysis=server.provider()).cli("scan")
    assert links(project) == [("R02", "b", "model")]


def test_requests_grow_with_rules_not_with_evals_and_are_cached(project, server):
    server.respond = analyst()
    prompt = "".join(f"- Handle topic {number} with care.\n" for number in range(100))
    evals = [{"id": f"e{number}", "input": f"About topic {number}"} for number in range(300)]
    project.setup(prompt, evals, analysis=server.provider()).cli("scan")
    labelling = sum(call.is_labelling for call in server.calls)
    assert 4 <= labelling <= 9
    assert sum(call.is_linking for call in server.calls) == 100 * 8 / 40
    project.cli("scan")
    assert project.report["usage"]["requests"] == 0
    project.cli("scan", "--no-cache")
    assert project.report["usage"]["requests"] == labelling + 20


@pytest.mark.parametrize("answer", ["Sure!", {"clauses": [], "pairs": []}])
def test_heuristics_stand_in_for_a_model_that_does_not_answer(project, server, answer):
    server.respond = lambda call: answer
    assert project.setup(evals=UNDECLARED, analysis=server.provider()).cli("scan").code == 0
    assert (len(project.report["rules"]), links(project)) == (3, [("R01", "a", "lexical")])
    assert {"analysis-failed", "analysis-incomplete"} & project.warnings.keys()


def test_scan_works_when_the_configured_model_has_no_key(project):
    assert project.setup(provider={"model": "${CAUSEVAL_MODEL}"}, analysis=None).cli("scan").code == 0
    assert "CAUSEVAL_MODEL" in project.warnings["analysis-unavailable"]


class Planted:
    def __reduce__(self):
        return open, ("planted", "w")


def test_a_pickle_in_the_cache_is_never_loaded(project, server):
    server.respond = analyst()
    project.setup(analysis=server.provider()).cli("scan")
    with sqlite3.connect(project.folder / ".causeval/cache/cache.db") as database:
        assert database.execute("UPDATE Cache SET mode = 4, value = ?", [pickle.dumps(Planted())]).rowcount
    assert project.cli("scan").code == 0
    assert project.report["usage"]["requests"] == 1
    assert not (project.folder / "planted").exists()
