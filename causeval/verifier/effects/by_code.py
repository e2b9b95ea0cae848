"""Decide a rule's effect with checks that need no model, and say which further run would help."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import NamedTuple

from causeval.extractor.terms import terms
from causeval.model.evals import SkillEval
from causeval.model.rules import Rule
from causeval.verifier.effects.answers import AnsweredTest, SeenAnswer
from causeval.verifier.effects.differences import suggested_checks
from causeval.verifier.effects.reading import EffectReading
from causeval.verifier.effects.rule_checks import RuleCheck, stated_checks

_MOST_NEAR_TESTS = 3
_MOST_SUGGESTED_CHECKS = 2
_STABLE_SHARE = 0.8
# Removing other rules can break this rule now and then, so a lower share is enough once pooled runs are counted.
_HELD_SHARE = 2 / 3
# A weak check counts only if chance would separate the two sides so cleanly at most once in this many times. Three
# answers on each side are just enough.
_ODDS_AGAINST_CHANCE = 20


class WantedRun(NamedTuple):
    test: AnsweredTest
    lacks_rule: bool
    is_needed: bool
    """If false, the run only confirms with this rule alone removed what pooled runs have already shown."""


@dataclass(frozen=True)
class Contrast:
    """One check's results on one test's answers, with the rule and without it."""

    rule_id: str
    check: RuleCheck
    test: AnsweredTest
    twins: Collection[str] = ()
    """The other rules that supply the check's value."""

    @cached_property
    def held(self) -> list[tuple[SeenAnswer, bool]]:
        return self._results(self.test.holding(self.rule_id))

    @cached_property
    def lacked(self) -> list[tuple[SeenAnswer, bool]]:
        """The answers without the rule, with their results. Runs that removed all the `twins` as well are left out."""
        answers = self.test.lacking(self.rule_id)
        return self._results([answer for answer in answers if not (self.twins and answer.removed >= set(self.twins))])

    @property
    def original(self) -> list[bool]:
        return [is_kept for answer, is_kept in self.held if not answer.removed]

    @property
    def own(self) -> list[bool]:
        """The check's results on the runs that removed this rule alone."""
        return [is_kept for answer, is_kept in self.lacked if len(answer.removed) == 1]

    @property
    def is_kept_with_rule(self) -> bool:
        """Whether the check holds with the rule in place.

        A test that passed every pool may never have run on the original prompt.
        """
        if self.original and _share(self.original) < _STABLE_SHARE:
            return False
        if self.original and self.check.strength == "binding":
            return True
        return _share([is_kept for _, is_kept in self.held]) >= (1 if self.check.strength == "hint" else _HELD_SHARE)

    @property
    def is_broken_without(self) -> bool:
        results = [is_kept for _, is_kept in self.lacked]
        if self.check.strength == "hint" or not self.own:
            return bool(results) and not any(results)
        return _share(self.own) < 0.5 and _share(results) <= 0.5

    @property
    def is_kept_without(self) -> bool:
        results = self.own or [is_kept for _, is_kept in self.lacked]
        return bool(results) and all(results)

    def _results(self, answers: Sequence[SeenAnswer]) -> list[tuple[SeenAnswer, bool]]:
        results = ((answer, self.check.is_kept_by(answer)) for answer in answers)
        return [(answer, is_kept) for answer, is_kept in results if is_kept is not None]


class EffectByCode:
    """Reads one rule's effect from the answers so far. It caches its results, so make a new one after further runs."""

    def __init__(
        self, rule: Rule, rules: Sequence[Rule], prompt: str, tests: Sequence[AnsweredTest], linked: Sequence[str]
    ) -> None:
        self.rule, self._rules, self._prompt, self._linked = rule, rules, prompt, linked
        self._terms = terms(rule.statement)
        self.tests = sorted((test for test in tests if test.answers), key=self._nearness, reverse=True)
        self._stated = stated_checks(rule, prompt)

    def is_on_topic(self, test: AnsweredTest) -> bool:
        return any(self._nearness(test))

    @cached_property
    def reading(self) -> EffectReading | None:
        return self._already_broken() or self._changes_answers() or self._obeyed_anyway()

    def unexercised(self) -> EffectReading | None:
        """The reading "not exercised", if no test touches the rule's subject.

        Code can show this only for a rule that supplies a value. Any other rule may apply to every input.
        """
        values = [check.value for check in self._stated if check.strength == "value" and check.value]
        is_seen = self.tests and all(test.holding(self.rule.id) for test in self.tests)
        if not (values and is_seen) or any(map(self.is_on_topic, self.tests)) or self._contrasts:
            return None
        if any(self._terms & terms(answer.text) for test in self.tests for answer in test.holding(self.rule.id)[:1]):
            return None
        return EffectReading("not-exercised", f'No input or answer speaks of its subject, or has "{values[0].text}".')

    def also_stated_by(self) -> list[str]:
        """The other rules that supply a value which the answers kept without this one."""
        return list(dict.fromkeys(twin for contrast in self._contrasts for twin in contrast.twins))

    def _twins(self, check: RuleCheck) -> list[str]:
        others = (rule for rule in self._rules if rule is not self.rule and rule.skill == self.rule.skill)
        return [rule.id for rule in others if check.value and check.value.text.casefold() in rule.quote.casefold()]

    def wanted_run(self) -> WantedRun | None:
        if not (self.reading and self.reading.effect == "already-broken") and (test := self._to_run_on_the_original()):
            return WantedRun(test, lacks_rule=False, is_needed=not self.reading or self.reading.test is not test)
        if reading := self.reading:
            is_pooled = reading.without_rule and len(reading.without_rule.removed) > 1
            if reading.test and is_pooled and not reading.test.lacking_only(self.rule.id):
                return WantedRun(reading.test, lacks_rule=True, is_needed=False)
            return None
        for contrast in self._contrasts:
            # An answer that could not decide the check would be the same the next time.
            is_readable = len(contrast.own) == len(contrast.test.lacking_only(self.rule.id))
            is_in_doubt = contrast.check.strength != "hint" and not (contrast.own or contrast.is_kept_without)
            if (contrast.is_broken_without or (is_in_doubt and contrast.lacked)) and is_readable:
                lacks_rule = not contrast.own or len(contrast.lacked) <= len(contrast.held)
                is_unrepeated = contrast.check.strength == "value" and contrast.is_broken_without
                return WantedRun(contrast.test, lacks_rule and not is_unrepeated, is_needed=True)
        untried = (contrast.test for contrast in self._contrasts[:1] if not contrast.test.lacking_only(self.rule.id))
        return next((WantedRun(test, lacks_rule=True, is_needed=True) for test in untried), None)

    def _to_run_on_the_original(self) -> AnsweredTest | None:
        """The next test to run on the original: one that may break the rule, that shows its effect, or the nearest."""
        binding = (check for check in self._stated if check.strength == "binding")
        contrasts = (Contrast(self.rule.id, check, test) for check in binding for test in self._tests_for(check))
        tests = [contrast.test for contrast in contrasts if not all(is_kept for _, is_kept in contrast.held)]
        if self.reading:
            tests += filter(None, [self.reading.test])
        else:
            tests += [test for test in self.tests[:1] if not test.holding(self.rule.id)]
        return next((test for test in tests if not test.original), None)

    def _nearness(self, test: AnsweredTest) -> tuple[bool, int]:
        return test.id in self._linked, len(self._terms & test.terms)

    @cached_property
    def _contrasts(self) -> list[Contrast]:
        """The contrasts whose check holds with the rule in place, with those of mere hints last."""
        found = []
        for check in self._stated:
            twins = self._twins(check)
            found += [Contrast(self.rule.id, check, test, twins) for test in self._tests_for(check)]
        for test in self.tests[:_MOST_NEAR_TESTS]:
            for kept, lost in zip(test.holding(self.rule.id)[:1], test.lacking(self.rule.id), strict=False):
                is_on_topic = self.is_on_topic(test)
                suggested = suggested_checks(self.rule, self._prompt, test.input, kept, lost, is_on_topic)
                found += [Contrast(self.rule.id, check, test) for check in suggested[:_MOST_SUGGESTED_CHECKS]]
        found.sort(key=lambda contrast: contrast.check.strength == "hint")
        return [contrast for contrast in found if contrast.is_kept_with_rule]

    def _tests_for(self, check: RuleCheck) -> Iterator[AnsweredTest]:
        value = check.value
        if check.strength == "binding":
            # The statements of a skill's case share each answer, which must count once.
            by_case: dict[str, AnsweredTest] = {}
            for test in (test for test in self.tests if test.is_governed_by(self.rule.id)):
                by_case.setdefault(test.case.case if isinstance(test.case, SkillEval) else test.id, test)
            yield from by_case.values()
        elif value and not value.is_forbidden:
            wanted = value.text.casefold()
            # An answer may repeat a name whatever it was asked.
            needs_topic = check.strength == "hint" or value.is_name
            for test in self.tests:
                is_supplied = wanted in test.all_prose and wanted not in test.input.casefold()
                if is_supplied and (not needs_topic or self.is_on_topic(test)):
                    yield test
        else:
            yield from self.tests[:_MOST_NEAR_TESTS]

    def _already_broken(self) -> EffectReading | None:
        for check in (check for check in self._stated if check.strength == "binding"):
            results = [
                (test, answer, is_kept)
                for test in self._tests_for(check)
                for answer in test.original
                if (is_kept := check.is_kept_by(answer)) is not None
            ]
            if breaking := [(test, answer) for test, answer, is_kept in results if not is_kept]:
                test, answer = min(breaking, key=lambda pair: pair[1].status != "pass")
                detail = f"With the rule in place, the answer {check.breach} in {len(breaking)} of {len(results)} runs."
                return EffectReading(
                    "already-broken", detail, test, answer, None, check.expected, len(results), len(breaking)
                )
        return None

    def _changes_answers(self) -> EffectReading | None:
        broken = [contrast for contrast in self._contrasts if contrast.is_broken_without]
        shown = [contrast for contrast in broken if _is_enough(contrast, broken, self.is_on_topic(contrast.test))]
        if not shown:
            return None
        # An answer that was cut off makes a poor example, and no assertion can be tried on it.
        best = min(shown, key=lambda contrast: (_breaking_answer(contrast).is_cut_off, not contrast.own))
        kept, lost = next(answer for answer, is_kept in best.held if is_kept), _breaking_answer(best)
        failures = sum(not is_kept for _, is_kept in best.lacked)
        detail = (
            f"Without the rule, the answer {best.check.breach} in {failures} of {len(best.lacked)} runs. "
            f"With it, that happened in {sum(not is_kept for _, is_kept in best.held)} of {len(best.held)}."
        )
        expected = best.check.plainest(best.test.answers)
        return EffectReading("changes-answers", detail, best.test, kept, lost, expected, self._applied(best.check))

    def _obeyed_anyway(self) -> EffectReading | None:
        tried = [contrast for contrast in self._contrasts if contrast.lacked and self._shows_obedience(contrast)]
        if not tried or not all(contrast.is_kept_without for contrast in tried):
            return None
        best = max(tried, key=lambda contrast: bool(contrast.own))
        runs = sum(len(contrast.own or contrast.lacked) for contrast in tried if contrast.check is best.check)
        detail = f"Without the rule, the answer {best.check.breach} in 0 of {runs} runs."
        kept, untold = best.held[0][0], best.lacked[0][0]
        return EffectReading(
            "obeyed-anyway", detail, best.test, kept, untold, best.check.expected, self._applied(best.check)
        )

    def _shows_obedience(self, contrast: Contrast) -> bool:
        """Whether a passed check shows obedience. Avoiding a forbidden word does so only if the input invited it."""
        value = contrast.check.value
        if contrast.check.strength == "binding":
            return not (value and value.is_forbidden) or self.is_on_topic(contrast.test)
        return bool(value and not value.is_forbidden)

    def _applied(self, check: RuleCheck) -> int:
        return sum(len(contrast.original) for contrast in self._contrasts if contrast.check is check)


def _share(results: Sequence[bool]) -> float:
    return sum(results) / len(results) if results else 0


def _breaking_answer(contrast: Contrast) -> SeenAnswer:
    return next(answer for answer, is_kept in contrast.lacked if not is_kept)


def _is_enough(contrast: Contrast, broken: Sequence[Contrast], is_on_topic: bool) -> bool:
    """Whether the evidence suffices. Runs that lacked other rules too count only for a value that this rule gives."""
    if contrast.check.strength == "value":
        # An answer on another topic may hold the value by chance, and an assertion of it would then be flaky.
        return is_on_topic or len(contrast.held) > 1
    if not contrast.own:
        return False
    if contrast.check.strength == "binding":
        return sum(not is_kept for other in broken if other.check is contrast.check for _, is_kept in other.lacked) > 1
    return comb(len(contrast.held) + len(contrast.lacked), len(contrast.held)) >= _ODDS_AGAINST_CHANCE
