"""Find out by experiment why a removal was missed. This never changes a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from causeval.files import digest
from causeval.model.rules import Rule
from causeval.verifier import narrowing
from causeval.verifier.findings import Comparison, Explanation
from causeval.verifier.lab import Lab, Subject
from causeval.verifier.runs import Inquiry, ModelCall, Run, Variant
from causeval.verifier.scheduler import Scheduler

# Diagnosis is only advice, so these caps keep its cost for each rule small.
MOST_EVALS = 2
MOST_JUDGED_OUTPUTS = 4
# One failure may be noise. A claim rests on this many runs that agree.
_AGREEING_RUNS = 2
# Four variants run besides the search: without any rule, without the whole group, without the partners, and inverted.
MOST_RUNS_PER_EVAL = 2 * narrowing.MOST_RUNS + 4 * _AGREEING_RUNS
# Most misses take no search, only the prompt without any rule and the inverted one.
USUAL_RUNS = 4
USUAL_JUDGED_OUTPUTS = 2


def explain_misses(lab: Lab, scheduler: Scheduler, missed: Sequence[Subject]) -> None:
    """Give each finding an explanation. Inversions come last, and together, since a model may have to write them."""
    to_invert = list(
        zip(missed, scheduler.run([_explain_without_inverting(lab, each) for each in missed]), strict=True)
    )
    if scheduler.stopped_by:
        return
    inversions = lab.mutations.invert([subject.rule for subject, evals in to_invert if evals])
    scheduler.run(
        [
            _try_inversion(lab, subject, inversions[subject.rule.id].texts, evals)
            for subject, evals in to_invert
            if subject.rule.id in inversions
        ]
    )
    if scheduler.stopped_by:
        return
    for subject in missed:
        subject.finding.explanation = subject.finding.explanation or _unexplained(lab, subject.rule.id in inversions)


def _explain_without_inverting(lab: Lab, subject: Subject) -> Inquiry[list[Comparison]]:
    """Look for a weak eval, then for a redundant rule. Failing both, return the evals that pass with no rules."""
    rule, finding = subject.rule, subject.finding
    blind = [each for each in finding.comparisons if each.eval_id in finding.blind][:MOST_EVALS]
    finding.explanation = yield from _find_violation(lab, rule, blind)
    if finding.explanation or not (no_rules := lab.without([each.id for each in lab.removable])):
        return []
    need_no_rule = []
    for comparison in blind:
        probe = _Probe(lab, comparison)
        status = yield from probe.agreed_status(no_rules, expected="pass")
        if status == "pass":
            need_no_rule.append(comparison)
        elif status == "fail" and (partners := (yield from probe.partners(rule))):
            detail = f"{comparison.eval_id} passes without {rule.id} and without {', '.join(partners)}, "
            detail += "but fails when they are removed together."
            finding.explanation = Explanation("redundant", detail, redundant_with=partners)
            return []
    return need_no_rule


def _find_violation(lab: Lab, rule: Rule, blind: Sequence[Comparison]) -> Inquiry[Explanation | None]:
    """Ask the judge whether an output that an eval passed breaks the rule."""
    if not lab.judge:
        return None
    passed = dict.fromkeys(
        (each.eval_id, run.output)
        for each in blind
        for run in (*each.mutant, *each.on_side("pooled"))
        if run.status == "pass" and run.output
    )
    for eval_id, output in list(passed)[:MOST_JUDGED_OUTPUTS]:
        key = digest("judge", rule.statement, output)[:24], eval_id, 0
        [verdict] = yield [ModelCall(key, partial(lab.judge, rule, eval_id, output))]
        if verdict.status == "fail":
            detail = f"Without the rule, {eval_id} passed an output that breaks it, says the {verdict.detail}"
            return Explanation("weak-eval", detail, violating_output=output)
    return None


def _try_inversion(lab: Lab, subject: Subject, texts: Mapping[str, str], evals: Sequence[Comparison]) -> Inquiry[None]:
    inverted = lab.variant(texts, f"{subject.rule.id} inverted")
    for comparison in evals:
        if (yield from _Probe(lab, comparison).agreed_status(inverted, expected="pass")) == "fail":
            detail = f"{comparison.eval_id} passes with every rule removed and fails when this one is inverted. "
            detail += "So the eval works, and the model follows the rule without being told."
            subject.finding.explanation = Explanation("model-prior", detail)
            return


def _unexplained(lab: Lab, was_inverted: bool) -> Explanation:
    judged = "The judge found no output that breaks the rule" if lab.judge else "No judge is set to read the outputs"
    inverted = " Inverting the rule did not fail the eval; the model may have ignored that." if was_inverted else ""
    return Explanation("unknown", f"{judged}, and no other rule was found to have the same effect.{inverted}")


@dataclass
class _Probe:
    """Further runs of one eval that missed a removal."""

    lab: Lab
    comparison: Comparison

    def agreed_status(self, variant: Variant | None, expected: str = "", first: int = 1) -> Inquiry[str | None]:
        """The status that repeated runs agree on, or None. One run is enough when it gives the `expected` status."""
        if variant is None:
            return None
        statuses = set()
        for repetition in range(first, first + _AGREEING_RUNS):
            [outcome] = yield [Run(variant, self.comparison.eval_id, repetition)]
            self.comparison.others.append(("diagnosis", variant.label, outcome))
            statuses.add(outcome.status)
            if outcome.status in (expected, "no-evidence"):
                break
        return statuses.pop() if len(statuses) == 1 else None

    def partners(self, rule: Rule) -> Inquiry[list[str]]:
        """The fewest other rules that must be removed along with this one to make the eval fail."""
        others = [other.id for other in self.lab.removable if other.id != rule.id]
        # The eval may fail without some rules even when this one stays. The second look is among the rest.
        for _ in range(2):
            needed = yield from narrowing.fewest(others, lambda chosen: self._fails_without([rule.id, *chosen]))
            if needed and not (yield from self._fails_without(needed)):
                # These are fresh runs, since the search picked this set for the way its runs came out.
                together = yield from self.agreed_status(self.lab.without([rule.id, *needed]), first=2)
                alone = yield from self.agreed_status(self.lab.without(needed), first=2)
                return needed if (together, alone) == ("fail", "pass") else []
            others = [other for other in others if other not in needed]
            if not (needed and (yield from self._fails_without([rule.id, *others]))):
                break
        return []

    def _fails_without(self, rule_ids: list[str]) -> Inquiry[bool]:
        variant = self.lab.without(rule_ids)
        return variant is not None and (yield [Run(variant, self.comparison.eval_id, 1)])[0].status == "fail"
