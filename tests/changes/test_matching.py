"""Which rule of one revision is which rule of the next."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from causeval.changes.comparison import Comparison
from causeval.changes.matching import match_rules
from causeval.changes.protection import find_changes
from causeval.changes.words import compare_words, plain_words, says_the_opposite
from causeval.extractor.extract import extract
from causeval.model.evals import Eval
from causeval.model.rules import Link
from causeval.model.snapshot import Fingerprint, Snapshot
from causeval.prompts.loading import parse_prompt


def rules(text):
    return extract([parse_prompt("prompt.md", text)]).rules


def counts(before, after):
    found = match_rules(rules(before), rules(after))
    return {name: len(listed) for name, listed in vars(found).items() if listed}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Reply within 2 days.", "Reply within 10 days."),
        ("Never reveal the staff code.", "Do not disclose the staff code."),
        ("Always share the tracking link.", "Never share the tracking link."),
        ("If the user is gold:\n- Offer free shipping.", "If the user is silver:\n- Offer free shipping."),
        ("退款超过200元必须经理批准。", "退款超过500元必须经理批准。"),
    ],
)
def test_a_reworded_rule_is_changed(before, after):
    assert counts(before, after) == {"changed": 1}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Never reveal the staff code.", "Never reveal the admin password."),
        ("You must always be polite to the user.", "You must always cite a source to the user."),
        tuple(f"If a gold member asks about a late order:\n- {item}" for item in ("Apologise first.", "Refund it.")),
    ],
)
def test_another_rule_in_the_same_words_and_place_is_added_and_removed(before, after):
    assert counts(before, after) == {"added": 1, "removed": 1}


def test_two_equally_likely_successors_are_both_added():
    after = "Refund bike orders within 9 days. Refund bike orders within 7 days."
    assert counts("Refund bike orders within 5 days.", after) == {"added": 2, "removed": 1}


def test_similar_rules_that_all_change_and_move_keep_their_partners():
    line = "- Refunds for tier {} are capped at ${}.\n".format
    before = rules("".join(line(tier, 1000 + tier) for tier in range(300)))
    after = rules("".join(line(tier, 5000 + tier) for tier in reversed(range(300))))
    assert [old for old, _ in match_rules(before, after).changed] == before[::-1]


def test_a_rule_repeated_under_a_new_heading_is_added_there_only():
    fraud, refunds = (
        "# Fraud\n\nEscalate at once.\n\nFreeze the card.\n\n",
        "# Refunds\n\nEscalate at once.\n\nBe kind.\n\n",
    )
    found = match_rules(rules(f"Be kind.\n\n{fraud}"), rules(refunds + fraud))
    assert len(found.added) == 1
    assert not found.changed and not found.removed


def test_a_guess_that_drifts_under_the_threshold_is_no_loss():
    def side(confidence):
        link = Link(rule_id="R01", eval_id="a", confidence=confidence, source="lexical")
        return Snapshot(rules("Never reveal the code."), [Eval(id="a")], [link], fingerprints={"a": Fingerprint("1")})

    assert find_changes(Comparison(side(0.7), side(0.69))).newly_unprotected == []


def test_a_sentence_that_two_prompts_share_is_removed_from_the_one_that_lost_it():
    def both(first):
        return extract([parse_prompt("a.md", first), parse_prompt("b.md", "Never share a code.")]).rules

    assert [rule.source.file for rule in match_rules(both("Never share a code."), both("")).removed] == ["a.md"]
    assert [rule.source.file for rule in match_rules(both(""), both("Never share a code.")).added] == ["a.md"]


@pytest.mark.parametrize(
    ("before", "after", "is_opposite"),
    [
        ("Never share the link.", "Always share the link.", True),
        ("Share the link.", "Don’t share the link.", True),
        ("You must not refund cash.", "You may refund cash.", True),
        ("Escalate refunds above $200.", "Escalate refunds below $200.", True),
        ("Never share the link.", "Do not share the link.", False),
        ("Never share the link.", "Keep the link secret.", False),
        ("Use under 50 words.", "Do not use over 50 words.", False),
        ("Refund only with a receipt.", "Never refund without a receipt.", False),
        ("Reply within 2 days.", "Reply within 10 days.", False),
    ],
)
def test_an_opposite_is_told_from_a_rewording(before, after, is_opposite):
    assert says_the_opposite(before, after) == says_the_opposite(after, before) == is_opposite


SENTENCES = st.lists(
    st.sampled_from("never share refund card code 5 $20 the user's fast, 密码".split()), min_size=2, max_size=7
)
PROMPTS = st.lists(SENTENCES.map(lambda words: f"- Always {' '.join(words)}.\n"), max_size=8)


@given(PROMPTS, PROMPTS)
def test_each_rule_is_accounted_for_once(before, after):
    old, new = rules("".join(before)), rules("".join(after))
    found = match_rules(old, new)
    assert sorted(rule.id for rule in [*found.removed, *(pair[0] for pair in found.pairs)]) == [rule.id for rule in old]
    assert sorted(rule.id for rule in [*found.added, *(pair[1] for pair in found.pairs)]) == [rule.id for rule in new]
    assert len(match_rules(old, rules("".join(reversed(before)))).unchanged) == len(old)


@given(SENTENCES.map(" ".join), SENTENCES.map(" ".join))
def test_the_word_diff_holds_both_wordings(before, after):
    stretches = compare_words(before, after)
    assert "".join(stretch.text for stretch in stretches if stretch.kind != "removed") == after
    assert plain_words(" ".join(stretch.text for stretch in stretches if stretch.kind != "added")) == plain_words(
        before
    )
