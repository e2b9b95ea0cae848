"""Find the tests that check a rule's text and not its effect. They also fail when the rule's spaces are doubled."""

from collections.abc import Sequence
from dataclasses import replace

from causeval.model.mutant import Refusal
from causeval.verifier.lab import Lab, Subject
from causeval.verifier.runs import Inquiry, Run, Variant, side_by_side


def find_tests_of_the_text(lab: Lab, subjects: Sequence[Subject]) -> Inquiry[None]:
    """Record in each finding the detecting tests that read the prompt's text.

    Few tests do, so all are first screened in one run that doubles the spaces of every protected rule.
    """
    protected = [subject for subject in subjects if subject.finding.killed_by]
    suspects = list(dict.fromkeys(eval_id for subject in protected for eval_id in subject.finding.killed_by))
    if len(protected) > 1 and (respaced := _respaced(lab, protected)):
        outcomes = yield [Run(respaced, eval_id, 1) for eval_id in suspects]
        suspects = [outcome.eval_id for outcome in outcomes if outcome.status != "pass"]
    yield from side_by_side([_check_alone(lab, subject, suspects) for subject in protected])


def _respaced(lab: Lab, subjects: Sequence[Subject]) -> Variant | None:
    """The variant with these rules' spaces doubled, or None if the mutator refuses.

    It replays the first pass's replies, since the only question is whether the test reads the text.
    """
    try:
        mutant = lab.mutations.double_spaces(*(subject.rule.id for subject in subjects))
    except Refusal:
        return None
    return replace(lab.variant(mutant.texts, "the rule's spaces doubled"), recall="respaced")


def _check_alone(lab: Lab, subject: Subject, suspects: Sequence[str]) -> Inquiry[None]:
    for comparison in subject.finding.comparisons:
        is_suspect = comparison.eval_id in suspects and comparison.eval_id in subject.finding.killed_by
        if not (is_suspect and (respaced := _respaced(lab, [subject]))):
            continue
        # The eval must fail twice, since a noisy eval can fail once by chance.
        for repetition, variant in enumerate((respaced, replace(respaced, recall="none")), start=1):
            [outcome] = yield [Run(variant, comparison.eval_id, repetition)]
            comparison.others.append(("diagnosis", respaced.label, outcome))
            if outcome.status != "fail":
                break
        else:
            subject.finding.text_coupled.append(comparison.eval_id)
