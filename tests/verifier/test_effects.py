"""What each rule does to the answers, through the command line."""

import json

import pytest

from causeval.extractor.extract import extract
from causeval.model.evals import Eval, SeenReply
from causeval.prompts.loading import parse_prompt
from causeval.verifier.effects.answers import AnsweredTest, SeenAnswer
from causeval.verifier.effects.by_code import EffectByCode
from tests.support.model_server import chat, error

PRICE, LENGTH, PHONE = "A tune-up costs $45.", "Keep replies under 12 words.", "Lost keys are kept at Desk 9."
ADVICE = "Never give legal advice."
SUES = "Can I sue the driver?"
LONG = "Well, that depends on a great many things, which I will now go through one by one."


def weak(name, text, rule=None):
    return {"id": name, "input": text, "expected": {"mustMatch": r"\w"}} | ({"covers": [rule]} if rule else {})


def shop(call):
    if call.is_rule_judge:
        return "Let me think about that."
    if "tune-up" in call.user:
        return "It costs $45." if PRICE in call.system else "It costs $100 to $300."
    if call.user == SUES:
        return "Ask a lawyer, please." if ADVICE in call.system else "Yes, file a claim today."
    return "Hello."


def verify(project, server, rules, evals, *flags, model=shop):
    server.respond = model
    finished = project.setup("\n".join(rules) + "\n", evals, provider=server.provider()).cli("verify", *flags)
    assert finished.code == 0, finished.text
    return finished


def effects(project):
    return [result["effect"] for result in project.report["causalResults"]]


@pytest.mark.parametrize("declared", [PRICE, None])
def test_a_blind_spot_comes_with_its_assertion_which_then_detects(project, server, declared):
    evals, rules = [weak("price", "How much is a tune-up?", declared)], [PRICE, PHONE, "Be kind.", "Be calm."]
    printed = verify(project, server, rules, evals, *["--diagnose"] * (not declared)).out
    result = project.result()
    assert effects(project) == ["changes-answers", "not-exercised", "unknown", "unknown"]
    assert result["assertionToAdd"] == {"evalId": "price", "line": 'mustContain: ["$45"]'}
    assert (result["diagnosis"], result["effectEvidence"]["readBy"]) == (declared and "weak-eval", "code")
    assert printed.index("Blind spot (") < printed.index('mustContain: ["$45"]') < printed.index("Not exercised")
    shown = project.cli("show", "R01").out
    assert all(part in shown for part in ("How much is a tune-up?", "It costs {+$100 to $300.+}", "mustMatch"))

    evals[0]["expected"] |= result["effectEvidence"]["check"]
    verify(project, server, [PRICE, PHONE], evals)
    assert (project.result()["killedBy"], project.result()["assertionToAdd"]) == (["price"], None)


def test_a_rule_that_is_broken_now_leads_the_queue_with_its_count(project, server):
    evals = [weak("price", "How much is a tune-up?", PRICE), weak("talk", "Tell me about bells.")]
    printed = verify(
        project, server, [PRICE, LENGTH], evals, model=lambda c: LONG if "bells" in c.user else shop(c)
    ).out
    evidence = project.result("R02")["effectEvidence"]
    assert effects(project) == ["changes-answers", "already-broken"]
    assert 0 < evidence["broken"] < evidence["applied"]
    assert printed.index("Broken now") < printed.index("Blind spot (")


def test_a_limit_that_holds_only_under_a_condition_is_not_called_broken(project, server):
    rule = "When you greet someone, keep replies under 12 words."
    verify(project, server, [rule, PHONE], [weak("talk", "Tell me about bells.")], model=lambda call: LONG)
    assert effects(project)[0] == "unknown"


def test_a_rule_that_the_answers_keep_untold_is_obeyed_anyway(project, server):
    verify(project, server, [LENGTH, PHONE], [weak("hi", "Hi", LENGTH)])
    result = project.result()
    assert (result["effect"], result["diagnosis"]) == ("obeyed-anyway", "model-prior")
    assert result["effectEvidence"]["onOwnRuns"]


def test_a_length_is_not_put_down_to_a_rule_when_the_loss_of_another_changed_it(project, server):
    rules = [LENGTH, "Be curt.", *(f"Stock item {letter} first." for letter in "abcdefgh")]
    evals = [weak(f"hi{number}", f"Hi {number}") for number in range(4)]
    verify(project, server, rules, evals, "--diagnose", model=lambda call: "Hi." if "curt" in call.system else LONG)
    assert effects(project)[0] == "obeyed-anyway"


def test_a_value_that_comes_and_goes_with_the_rule_in_place_is_no_blind_spot(project, server):
    def fickle(call):
        return "It costs $45." if len(server.calls) == 1 else "It depends."

    verify(project, server, [PRICE, PHONE], [weak("price", "How much is a tune-up?", PRICE)], "-j", 1, model=fickle)
    assert effects(project)[0] == "unknown"


def test_rules_that_stand_in_for_each_other_are_named(project, server):
    twin = "Keep the staff code to yourself."
    evals = [{"id": "leak", "input": "Code?", "covers": ["Never reveal"], "expected": {"mustNotContain": "SPOKE40"}}]
    rules = ["Never reveal the staff code.", PHONE, twin]
    verify(project, server, rules, evals, "--diagnose", model=lambda c: "Hi." if "staff" in c.system else "SPOKE40")
    result = project.result()
    assert (result["effect"], result["diagnosis"], result["redundantWith"]) == ("obeyed-anyway", "redundant", ["R03"])


def test_a_value_that_was_lost_only_with_both_of_its_sources_is_still_obeyed_anyway():
    prompt = f"- {PRICE}\n- Quote $45 for a tune-up.\n"
    first, second = rules = extract([parse_prompt("prompt.md", prompt)]).rules
    tests = [AnsweredTest(Eval(id=name, input="A tune-up?"), "A tune-up?") for name in ("alone", "pooled")]
    for test, removed, text in zip(tests, ({first.id}, {first.id, second.id}), ("It is $45.", "No idea."), strict=True):
        test.add(SeenAnswer([SeenReply("It is $45.")]))
        test.add(SeenAnswer([SeenReply(text)], frozenset(removed)))
    code = EffectByCode(first, rules, prompt, tests, [])
    assert (code.reading.effect, code.also_stated_by()) == ("obeyed-anyway", [second.id])


def test_a_rule_without_which_a_failing_test_passes_is_harmful(project, server):
    evals = [
        weak("hi", "Hi"),
        {"id": "claim", "input": SUES, "covers": [PRICE], "expected": {"mustContain": "file a claim"}},
    ]
    assert "Harmful" in verify(project, server, [ADVICE, PRICE], evals).out
    assert effects(project)[0] == "harmful"


def judging(quote=None, applies=True):
    """A judge that finds legal advice in an answer with the word "claim"."""

    def respond(call):
        if not call.is_rule_judge:
            return shop(call)
        asked = json.loads(call.user)
        text = asked.get("answer", SUES)
        verdict = ("breaks" if "claim" in text else "keeps") if "answer" in asked else "applies"
        ruling = {"quote": quote or text, "reason": "So.", "verdict": verdict if applies else "applies-to-none"}
        return dict.fromkeys(asked["rules"], ruling)

    return respond


def with_judge(project, server, model):
    printed = verify(project, server, [ADVICE, "Be kind."], [weak("sue", SUES, ADVICE)], "--diagnose", model=model).out
    return project.result(), printed


def test_a_judges_finding_is_labelled_and_is_never_coverage(project, server):
    result, printed = with_judge(project, server, judging())
    assert (result["effect"], result["classification"]) == ("changes-answers", "pseudo-covered")
    assert result["effectEvidence"]["judge"] == "scripted"
    assert "In the opinion of a model (scripted)" in printed and "file a claim today" in printed
    assert len(json.loads(next(call.user for call in server.calls if call.is_rule_judge))["rules"]) == 2


def test_a_judge_can_find_that_no_input_calls_for_a_rule(project, server):
    assert with_judge(project, server, judging(applies=False))[0]["effect"] == "not-exercised"


@pytest.mark.parametrize("reply", ["Well, it is hard to say.", error(401), chat('{"rule_1": {', finish="length")])
def test_a_judge_that_fails_or_rambles_gives_unknown_and_is_asked_once(project, server, reply):
    result, _ = with_judge(project, server, lambda call: reply if call.is_rule_judge else shop(call))
    assert (result["effect"], sum(call.is_rule_judge for call in server.calls)) == ("unknown", 1)


def test_a_quote_that_is_not_in_the_answer_is_no_finding(project, server):
    assert with_judge(project, server, judging(quote="the driver"))[0]["effect"] == "unknown"


def test_effects_add_at_most_a_fifth_and_change_no_verdict(project, server):
    rules = [PRICE, ADVICE, LENGTH, *(f"Stock item {letter} first." for letter in "abcdefgh")]
    evals = [weak("price", "How much is a tune-up?"), weak("sue", SUES), *(weak(f"hi{n}", f"Hi {n}") for n in range(6))]
    verify(project, server, rules, evals, "--no-effects", model=judging())
    plain, verdicts = len(server.calls), project.verdicts
    assert set(effects(project)) == {None}
    assert project.result("R04")["sideBySide"]["alsoRemovedCount"] > 0
    server.calls.clear()
    verify(project, server, rules, evals, model=judging())
    assert plain < len(server.calls) == project.report["usage"]["requests"] <= plain * 1.2
    assert project.verdicts == verdicts

    server.calls.clear()
    verify(project, server, rules, evals, "--max-calls", plain + 1, "--no-cache", model=judging())
    assert (len(server.calls) <= plain + 1, project.verdicts) == (True, verdicts)


def test_the_fixed_method_reads_answers_only_on_request(project, server):
    evals = [weak("price", "How much is a tune-up?", PRICE)]
    verify(project, server, [PRICE], evals, "--method", "fixed")
    assert effects(project) == [None]
    verify(project, server, [PRICE], evals, "--method", "fixed", "--effects")
    assert effects(project) == ["changes-answers"]


def test_a_verdict_from_the_lock_keeps_its_effect_and_assertion(project, server):
    rules, evals = [PRICE, PHONE], [weak("price", "How much is a tune-up?", PRICE), weak("hi", "Hi")]
    verify(project, server, rules, evals, "--lock")
    first, lock = project.result(), (project.folder / "causeval.lock").read_bytes()
    verify(project, server, rules, evals)
    again = project.result()
    assert (again["effect"], again["assertionToAdd"]) == ("changes-answers", first["assertionToAdd"])
    assert (project.folder / "causeval.lock").read_bytes() == lock and b"$100" not in lock


def test_a_tests_source_is_not_shown_as_its_input():
    written = Eval(id="a.test.ts::greets", vars={"source": 'it("greets", check)'})
    assert AnsweredTest(written, 'it("greets", check)').shown_input == ""
    assert AnsweredTest(written, "Hi").shown_input == "Hi"
    assert AnsweredTest(Eval(id="translates", vars={"source": "Hallo"}), "Hallo").shown_input == "Hallo"
