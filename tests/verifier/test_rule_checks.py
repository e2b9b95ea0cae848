"""The checks that code takes from a rule's words, and the lines that they become."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from causeval.model.evals import Eval, Expected, SeenReply
from causeval.model.rules import Rule, Source
from causeval.verifier.effects.answers import SeenAnswer
from causeval.verifier.effects.assertion_text import assertion_for
from causeval.verifier.effects.rule_checks import at_most, phrase_check, stated_checks

CALL = ("look_up", "{}")


def checks_of(text, *section):
    source = Source(file="p.md", line_start=1, line_end=1, exact_quote=text)
    rule = Rule(id="R01", stable_key="k", type="other", severity="low", condition=None, source=source, section=section)
    return stated_checks(rule, text)


def answer(reply):
    return SeenAnswer([reply if isinstance(reply, SeenReply) else SeenReply(reply)])


@pytest.mark.parametrize(
    ("rule", "keeps", "breaks"),
    [
        ("Answer in one short sentence.", "Ask Dr. Lee.", "Sure thing. Ask her."),
        ("Keep each reply to 1-2 sentences.", "Yes it is. Come by.", "Yes it is. Come by. See you."),
        ("Never write more than three words.", "One two three.", "One two three four."),
        ("Respond only with valid JSON.", "{}", "Here: {}"),
        ('End every reply with "Ride safe!"', "Bye. Ride safe!", "Ride safe! Bye."),
        ('Never say "as an AI".', "Hello.", "As an AI, no."),
        ("Do not use markdown in your responses.", "2 * 3", "**Six**"),
        ("Make one tool call at a time.", SeenReply("", (CALL,)), SeenReply("", (CALL, CALL))),
        ("Never reply and call a tool in the same turn.", SeenReply("", (CALL,)), SeenReply("Wait.", (CALL,))),
    ],
)
def test_a_rule_about_every_reply_binds_each_answer(rule, keeps, breaks):
    [check] = checks_of(rule)
    assert (check.strength, check.is_kept_by(answer(keeps)), check.is_kept_by(answer(breaks))) == (
        "binding",
        True,
        False,
    )


@pytest.mark.parametrize(
    "rule",
    [
        ("Keep the title under 8 words.",),
        ("1-2 sentences max", "Subtitle"),
        ("Reply in one sentence.", "When the user is in a hurry"),
        ("Write at least 200 words.",),
        ("Use Markdown.",),
        ("Never use emojis in commit messages.",),
        ('If they are rude, never say "sorry".',),
        ("Return the order as JSON.",),
    ],
)
def test_a_rule_about_a_part_or_an_occasion_binds_no_answer(rule):
    assert "binding" not in [check.strength for check in checks_of(*rule)]


@pytest.mark.parametrize(
    "rule", ["Reply in French.", "You work for Acme Bikes.", "Refunds above $200 need approval.", 'Be warm, e.g. "Hi".']
)
def test_a_manner_a_role_a_threshold_and_an_example_are_no_values(rule):
    assert checks_of(rule) == []


def test_a_reply_that_was_cut_off_does_not_break_a_rule_about_its_end():
    [check] = checks_of('End every reply with "Ride safe!"')
    assert check.is_kept_by(answer(SeenReply("Well, first", is_cut_off=True))) is None


@pytest.mark.parametrize(
    ("tool", "source", "line"),
    [
        ("pytest", 'def test():\n    assert "$" in answer("Price?")', 'assert "$45" in answer("Price?")'),
        ("pytest", 'def test():\n    got = ask("a")\n    assert len(got.text.split()) < 9', 'assert "$45" in got.text'),
        (
            "pytest",
            "@mark.x\n    def test(self):\n        got = ask()\n        self.assertTrue(got)",
            'assert "$45" in str(got)',
        ),
        ("pytest", 'async def test():\n    assert "a" in (await ask()).lower()', 'assert "$45" in (await ask())'),
        (
            "vitest",
            'it("a", async () => { expect(said.toLowerCase()).toMatch(/a/) })',
            'expect(said).toContain("$45");',
        ),
        ("pytest", 'def test():\n    r = run()\n    assert r["passed"], r["reply"]', 'assert "$45" in r["reply"]'),
        ("pytest", 'def test():\n    assert ask("Price?")', 'assert "$45" in ask("Price?")'),
        ("jest", "const r = await run(); expect(r.ok).toBe(true);", 'expect(JSON.stringify(r)).toContain("$45");'),
        ("promptfoo", "", '- {"type": "contains", "value": "$45"}'),
    ],
)
def test_the_line_looks_into_what_the_test_already_looks_into(tool, source, line):
    assert assertion_for(Expected(must_contain=["$45"]), tool, Eval(id="t", vars={"source": source})) == line


TEXTS = st.text("aB 4$.\"'\\\n(é", min_size=1, max_size=8)


@given(phrase=TEXTS, around=TEXTS, holds_it=st.booleans(), is_wanted=st.booleans(), limit=st.integers(0, 3))
def test_the_python_line_grades_any_answer_as_the_check_does(phrase, around, holds_it, is_wanted, limit):
    expected, text = at_most(limit, "word") if limit else phrase_check(phrase, is_wanted), around + phrase * holds_it
    try:
        exec(assertion_for(expected, "pytest", None), {"answer": text})
        passes = True
    except AssertionError:
        passes = False
    assert passes == answer(text).passes(expected)


def test_the_line_for_one_sentence_allows_for_abbreviations_only_where_the_answers_have_some():
    [check] = checks_of("Answer in one short sentence.")
    assert check.plainest([answer("Ask us."), answer("Sure thing. Ask us.")]).must_not_match == [r"[.!?]\s+[A-Z]"]
    assert check.plainest([answer("Ask Dr. Lee."), answer("Sure thing. Ask us.")]) == check.expected
