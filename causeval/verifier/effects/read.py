"""Give each rule its effect: by the tests, then by code, then by a judge."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from causeval.errors import UsageError
from causeval.model.choices import SEVERITY_RANK
from causeval.model.report import CausalResult
from causeval.model.rules import Rule
from causeval.providers.judges.base import Judge
from causeval.text import first_few
from causeval.verifier.effects.by_code import EffectByCode
from causeval.verifier.effects.by_judge import JudgeReader
from causeval.verifier.effects.further_runs import FurtherRuns
from causeval.verifier.effects.reading import EffectReading
from causeval.verifier.effects.redundancy import USUAL_SEARCH_RUNS, find_partners
from causeval.verifier.runs import Inquiry
from causeval.verifier.scheduler import Scheduler

# In each round a rule gets one further run.
_MOST_ROUNDS = 10


@dataclass
class EffectReader:
    runs: FurtherRuns
    results: Mapping[str, CausalResult]
    """By rule id, the verdicts of the rules whose effects are to be read."""
    connect_judge: Callable[[], Judge | None]
    _code: dict[str, EffectByCode] = field(default_factory=dict)
    _partners: dict[str, list[str]] = field(default_factory=dict)
    _judged: dict[str, EffectReading] = field(default_factory=dict)
    _why_unjudged: str = "No calls were left to ask a judge: --diagnose allows more."

    def __post_init__(self) -> None:
        lab = self.runs.lab
        self._prompt = "\n".join(lab.mutations.original.values())
        rules = (rule for rule in lab.rules if rule.id in self.results)
        self._rules = sorted(rules, key=lambda rule: SEVERITY_RANK[rule.severity])

    def code(self, rule: Rule) -> EffectByCode:
        if rule.id not in self._code:
            lab, result = self.runs.lab, self.results[rule.id]
            tests = [test for test in self.runs.tests.values() if lab.may_reach(rule.id, test.id) and test.sees(rule)]
            self._code[rule.id] = EffectByCode(rule, lab.rules, self._prompt, tests, result.mapped_eval_ids)
        return self._code[rule.id]

    def look_further(self, scheduler: Scheduler) -> None:
        """Spend the allowance on further runs and the judge.

        If that stops early, the verification is still complete.
        """
        if not scheduler.stopped_by:
            # Recordings may hold the verification's runs and none of these.
            with suppress(UsageError):
                scheduler.run([self._look_further()])
            scheduler.stopped_by = None
            self._code.clear()

    def reading(self, rule: Rule, is_asked_for: bool) -> EffectReading | None:
        """The rule's effect. None if no answer was seen, or if the lock gave an effect that no run has overturned."""
        result, code = self.results[rule.id], self.code(rule)
        if result.is_never_sent:
            return EffectReading("not-exercised", "No test makes the application send it to a model.")
        found = self._by_tests_or_code(rule) or self._judged.get(rule.id)
        if result.effect and not (found and found.effect in ("already-broken", "harmful")):
            return None
        if partners := self._partners.get(rule.id):
            detail = f"Its test passes without it, but fails when {first_few(partners)} goes too."
            return EffectReading("obeyed-anyway", detail, redundant_with=partners, is_shown_by_tests=True)
        if found and found.effect == "obeyed-anyway":
            return replace(found, redundant_with=code.also_stated_by())
        if found:
            return found
        if not code.tests:
            return EffectReading("unknown", "No answer was seen.") if is_asked_for else None
        unknown = EffectReading("unknown", f"Code found no difference that the rule speaks of. {self._why_unjudged}")
        return code.unexercised() or unknown

    def _by_tests_or_code(self, rule: Rule) -> EffectReading | None:
        result, code = self.results[rule.id], self.code(rule)
        by_code = code.reading
        if result.harms:
            detail = f"{first_few(result.harms)} fails with the rule, and passes without it."
            return EffectReading("harmful", detail, is_shown_by_tests=True)
        if not (result.killed_by and code.tests) or (by_code and by_code.effect == "already-broken"):
            return by_code
        shown = EffectReading(
            "changes-answers", f"Without the rule, {result.killed_by[0]} fails.", is_shown_by_tests=True
        )
        is_same = by_code and by_code.effect == shown.effect and by_code.test and by_code.test.id in result.killed_by
        return by_code if is_same else shown

    def _look_further(self) -> Inquiry[None]:
        for _ in range(_MOST_ROUNDS):
            if not (yield from self._make_wanted_runs(is_needed=True)):
                break
        yield from self._ask_the_judge()
        for _ in range(2):
            yield from self._make_wanted_runs(is_needed=False)
        yield from self.runs.side_by_side(map(self._find_partners, self._open_rules()), USUAL_SEARCH_RUNS)

    def _find_partners(self, rule: Rule) -> Inquiry[None]:
        result, found = self.results[rule.id], self._by_tests_or_code(rule) or self._judged.get(rule.id)
        passing = next((tally.eval_id for tally in result.per_eval if tally.mutant_passes), None)
        if passing and result.classification == "pseudo-covered" and (not found or found.effect == "obeyed-anyway"):
            protected = {rule_id for rule_id, other in self.results.items() if passing in other.killed_by}
            search = find_partners(self.runs.lab, rule.id, passing, protected)
            self._partners[rule.id] = (yield from self.runs.within_allowance(search)) or []

    def _make_wanted_runs(self, is_needed: bool) -> Inquiry[bool]:
        wanted = {
            rule.id: run
            for rule in self._open_rules()
            if (run := self.code(rule).wanted_run()) and run.is_needed == is_needed
        }
        runs = [(run.test, rule_id if run.lacks_rule else None) for rule_id, run in wanted.items()]
        was_any_made = yield from self.runs.run(runs)
        for rule_id in wanted:
            del self._code[rule_id]
        return was_any_made

    def _ask_the_judge(self) -> Inquiry[None]:
        unread = [rule for rule in self._open_rules() if self.code(rule).tests and not self._by_tests_or_code(rule)]
        if not (unread and self.runs.allowance.left):
            return
        if (judge := self.connect_judge()) is None:
            self._why_unjudged = "There is no judge to ask."
            return
        reader = JudgeReader(judge, self.runs, self._judged)
        yield from reader.read(unread, {rule.id: self.code(rule).tests for rule in unread})
        if reader.trouble:
            self._why_unjudged = f"Asking a model failed ({reader.trouble})."
        elif self.runs.allowance.left:
            self._why_unjudged = "Nor did the judge."

    def _open_rules(self) -> Sequence[Rule]:
        """The rules that no test protects, and whose effect the lock does not give."""
        results = self.results
        is_open = {
            key for key, result in results.items() if not (result.killed_by or result.effect or result.undecided)
        }
        return [rule for rule in self._rules if rule.id in is_open]
