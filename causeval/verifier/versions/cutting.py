"""Choose the rules that the evidence allows to cut, try the whole cut, and put back what is needed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from causeval.model.evals import Expected, Outcome
from causeval.model.mutant import Refusal
from causeval.model.prompt import PromptFile
from causeval.model.report import CausalResult
from causeval.model.rules import Rule
from causeval.text import first_few
from causeval.verifier.counts import Counts
from causeval.verifier.effects.answers import SeenAnswer
from causeval.verifier.lab import Lab
from causeval.verifier.runs import Inquiry, Run, side_by_side
from causeval.verifier.versions.causes import fewest_to_undo
from causeval.verifier.versions.criteria import Criterion, rule_criteria, usage_criterion
from causeval.verifier.versions.differences import Difference, VersionComparison
from causeval.verifier.versions.labs import lab_of_mutant
from causeval.verifier.versions.screening import Sample

LEAST_RUNS_ON_A_CUT = 3
_MOST_ROUNDS = 12
_RULES_TRIED_FOR_TOUCHY_TESTS = 3
_LARGE_FALL = 0.3
_REASONS = {
    "changes-answers": "Without it the answers break it, though no test notices.",
    "already-broken": "The answers break it even now. Mend it first.",
    "not-exercised": "It applies to no test's input, so nothing shows that it can go.",
}

JudgeOfCuts = Callable[[Lab, Sequence[str]], Inquiry[list[str]]]
"""Takes the version with the cut and the ids of the cut rules. Gives those that a judge does not find kept."""


def reason_to_keep(rule: Rule, result: CausalResult | None) -> str | None:
    if result and result.killed_by:
        return f"It is protected by {first_few(result.killed_by)}."
    if rule.is_high_risk:
        return "It is high-risk, and such a rule is never cut."
    if not (result and result.is_decided):
        return "The config ignores it." if rule.ignored else "Errors or a stop left it without a verdict."
    if result.effect not in ("obeyed-anyway", "harmful"):
        return _REASONS.get(result.effect or "", f"Its effect is unknown. {result.effect_detail or ''}".strip())
    if result.effect != "harmful" and result.classification not in ("pseudo-covered", "uncovered"):
        return "Its tests gave no clear result without it."
    if not (result.effect_evidence and result.effect_evidence.on_own_runs):
        return "It was only removed together with other rules."
    return None


@dataclass
class Cutting:
    lab: Lab
    files: Sequence[PromptFile]
    results: Mapping[str, CausalResult]
    """By rule id."""
    cut: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)
    """By rule id, the reason."""
    differences: Sequence[Difference] = ()
    """Between the original and the last cut that was tried."""
    left_out: Sequence[Outcome] = ()
    """A lost run of each test on which the cut could not be tried."""
    _versions: dict[tuple[str, ...], Lab] = field(default_factory=dict)

    def propose(self, check_patch: Callable[[list[str]], object]) -> None:
        """`check_patch` raises Refusal for rules that no patch should cut together.

        The longest rules come first, so that of two which stand in for each other the shorter stays.
        """
        for rule in sorted(self.lab.rules, key=lambda rule: -len(rule.quote)):
            reason = reason_to_keep(rule, self.results.get(rule.id))
            if reason := reason or self._conflict_with_cut(rule.id, check_patch):
                self.kept[rule.id] = reason
            else:
                self.cut.append(rule.id)

    def version(self, put_back: Sequence[str] = ()) -> Lab:
        removed = tuple(rule_id for rule_id in self.cut if rule_id not in put_back)
        if removed not in self._versions:
            self._versions[removed] = lab_of_mutant(self.lab.mutations.remove(*removed), self.files, self.lab)
        return self._versions[removed]

    def settle(self, tests: Sequence[Criterion], judging: JudgeOfCuts | None = None) -> Inquiry[bool]:
        """Each cut is tried on fresh runs, until one needs nothing put back. False if errors prevented that."""
        checks, has_spared_tests = (yield from self._checks(tests)), False
        if not (tests := (yield from self._tests_with_evidence(tests))):
            self._put_back(self.cut, "Errors kept every test from running, even with the whole prompt.")
            return False
        for _ in range(_MOST_ROUNDS):
            if not self.cut:
                return True
            comparison = VersionComparison(self.lab, self.version(), LEAST_RUNS_ON_A_CUT)
            self.differences = [
                *(yield from comparison.compare_tests(tests)),
                *(yield from comparison.compare_checks(checks)),
            ]
            if failed := [difference for difference in self.differences if difference.kind == "errors"]:
                # The cut itself may cause an error, such as an action that the fence refuses, so half is tried next.
                reason = f"With the whole cut, errors kept {failed[0].criterion.eval_id} from running."
                self._put_back(self.cut[len(self.cut) // 2 :], reason)
                if not self.cut:
                    return False
            elif harmed := list(filter(_may_be_harmed, self.differences)):
                yield from self._put_back_needed(harmed)
            elif judging and (doubted := (yield from judging(comparison.after, self.cut))):
                self._put_back(doubted, "With the whole cut, the judge did not find that the answers keep it.")
            elif has_spared_tests or not (has_spared_tests := (yield from self._spare_touchy_tests())):
                return True
        self._put_back(self.cut, f"None of {_MOST_ROUNDS} cuts that were tried passed every test and check.")
        return True

    def _conflict_with_cut(self, rule_id: str, check_patch: Callable[[list[str]], object]) -> str | None:
        for other in self.cut:
            if other in self.results[rule_id].redundant_with or rule_id in self.results[other].redundant_with:
                return f"It stands in for {other}, so both must not go."
        try:
            check_patch([*self.cut, rule_id])
        except Refusal as refusal:
            return f"It could go, but {refusal}."
        return None

    def _tests_with_evidence(self, tests: Sequence[Criterion]) -> Inquiry[list[Criterion]]:
        """A test that has errors even with the whole prompt says nothing against a cut, and nothing for its rules."""
        samples = [Sample(self.lab, test) for test in tests]
        yield from side_by_side([sample.add() for sample in samples])
        self.left_out = [sample.outcomes[-1] for sample in samples if sample.has_errors]
        for eval_id in (outcome.eval_id for outcome in self.left_out):
            linked = [rule_id for rule_id in self.cut if eval_id in self.lab.links.get(rule_id, ())]
            self._put_back(linked, f"{eval_id} may test it, and has errors even with the whole prompt.")
        return [sample.criterion for sample in samples if not sample.has_errors]

    def _checks(self, tests: Sequence[Criterion]) -> Inquiry[list[Criterion]]:
        outcomes = yield [Run(self.lab.baseline, test.eval_id, 1) for test in tests]
        answers = {outcome.eval_id: answer for outcome in outcomes if (answer := SeenAnswer.of(outcome))}
        prompt, lab = "\n".join(self.lab.mutations.original.values()), self.lab
        return [
            *self._checks_behind_the_cut(),
            *rule_criteria([lab.rule(rule_id) for rule_id in self.cut], prompt, answers, ("binding", "value", "hint")),
            *rule_criteria([lab.rule(rule_id) for rule_id in self.kept], prompt, answers, ("binding", "value")),
            *(usage_criterion(eval_id, answer) for eval_id, answer in answers.items()),
        ]

    def _checks_behind_the_cut(self) -> Iterator[Criterion]:
        for rule_id in self.cut:
            evidence = self.results[rule_id].effect_evidence
            if evidence and evidence.read_by == "code" and evidence.check and evidence.eval_id:
                holds = partial(SeenAnswer.passes, expected=Expected.model_validate(evidence.check))
                yield Criterion(evidence.eval_id, holds=holds, rule_id=rule_id, breach=f"breaks {rule_id}")

    def _put_back_needed(self, harmed: Sequence[Difference]) -> Inquiry[None]:
        size = len(self.cut)
        found = yield from side_by_side([fewest_to_undo(self.cut, self.version, difference) for difference in harmed])
        for difference, needed in zip(harmed, found, strict=True):
            check = difference.criterion
            what = f"the answer to {check.eval_id} {check.breach}" if check.holds else f"{check.eval_id} fails"
            # The search can be unlucky and name too many, so the next round shows whether one is enough.
            self._put_back(needed[-1:] or [check.rule_id or ""], f"With the whole cut, {what}.")
        if len(self.cut) == size:
            self._put_back(self.cut[len(self.cut) // 2 :], f"With the whole cut, {what}, and no one rule is the cause.")

    def _spare_touchy_tests(self) -> Inquiry[bool]:
        """A test that any edit can upset needs no rule. One is put back all the same, if every test then passes."""
        tests = [found for found in self.differences if not found.criterion.holds and not Counts.of(found.before).fails]
        upset = [found.criterion.eval_id for found in tests if found.now_always_fails]
        for rule_id in self.cut[::-1][:_RULES_TRIED_FOR_TOUCHY_TESTS] if upset else ():
            variant = self.version([rule_id]).baseline
            for eval_ids in (upset, [found.criterion.eval_id for found in tests]):
                if Counts.of((yield [Run(variant, eval_id, 1) for eval_id in eval_ids])).passes < len(eval_ids):
                    break
            else:
                self._put_back([rule_id], f"Cutting it too makes a touchy test fail: {first_few(upset)}.")
                return True
        return False

    def _put_back(self, rule_ids: Sequence[str], reason: str) -> None:
        self.kept |= {rule_id: reason for rule_id in rule_ids if rule_id in self.cut}
        self.cut = [rule_id for rule_id in self.cut if rule_id not in self.kept]


def _may_be_harmed(difference: Difference) -> bool:
    """A cut must be shown to be harmless, so a large drop counts against it even if the trial was inconclusive."""
    trial = difference.trial
    if difference.kind != "noise" or not trial or trial.verdict not in ("unclear", "touchy"):
        return difference.kind == "worse"
    kept, cut = trial.counts("control"), trial.counts("trial")
    if not (kept.runs and cut.runs and Counts.of(difference.after).rate < Counts.of(difference.before).rate):
        return False
    return kept.rate - cut.rate > _LARGE_FALL or cut.rate < kept.rate / 2
