"""Run a few tests of a suite, and get the results that they would have in a run of the whole suite.

The whole suite runs once on the original prompt, as its owner runs it. Whenever a picked test then disagrees with that
run, extra runs tell whether the cause is the prompt or a test that was left out.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from causeval.errors import Fault
from causeval.model.base import Notice
from causeval.model.eval_ids import file_of
from causeval.model.evals import Outcome
from causeval.suites.companions import Companions, is_broken

SESSION = ""
"""The id of the suite's own final verdict, such as a gate on the pass rate, as opposed to any one test's."""

# A flaky test would start experiments for ever, and each suspect costs a run, so both have a limit.
_MOST_EXPERIMENTS = 3
_MOST_OTHER_SUSPECTS = 8

Results = Mapping[str, Outcome]
RunTests = Callable[[Sequence[str]], Results]
"""Runs the evals with these ids, or raises Fault."""


@dataclass
class OriginalResults:
    """What is known of the suite on the original prompt."""

    results: dict[str, Outcome]
    """The outcomes by eval id, in the order in which the suite runs."""
    experiments_left: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.tests = [eval_id for eval_id in self.results if eval_id != SESSION]
        self.broken = {eval_id for eval_id in self.tests if is_broken(self.results[eval_id])}
        self.experiments_left.update(dict.fromkeys(self.tests[1:], _MOST_EXPERIMENTS))

    def before(self, eval_id: str) -> list[str]:
        return self.tests[: self.tests.index(eval_id)]


@dataclass
class Picker:
    """Runs the tests of one call, together with those that they turn out to need."""

    companions: Companions
    reference: OriginalResults
    run: RunTests
    """Runs tests on the prompt under test."""
    run_original: RunTests
    run_finding_sharing: RunTests
    """Runs tests on the original prompt, and also tells `companions` what they share."""

    def results(self, eval_ids: Sequence[str]) -> dict[str, Outcome]:
        group = self.companions.together_with(eval_ids)
        found = self.run(group)
        self._find_needs([eval_id for eval_id in group if self._is_doubtful(found[eval_id], group)])
        if len(wider := self.companions.together_with(eval_ids)) > len(group):
            found = self.run(wider)
        if _has_failed(found) and not _has_failed(self.reference.results):
            found = self._with_session_verdict(eval_ids, found)
        # If a needed test also broke on the original prompt, a pass still counts. A failure does not, since an outage
        # may have hit both runs.
        trusted = self.companions.trusted(found, excused=self.reference.broken)
        return {eval_id: trusted[eval_id] for eval_id in eval_ids}

    def _agrees(self, outcome: Outcome) -> bool:
        return outcome.status == self.reference.results[outcome.eval_id].status

    def _is_doubtful(self, outcome: Outcome, group: Sequence[str]) -> bool:
        """Whether its result differs from the whole suite's, and an earlier test that was left out may be why."""
        if self.reference.experiments_left[outcome.eval_id] <= 0 or self._agrees(outcome):
            return False
        return not set(group).issuperset(self.reference.before(outcome.eval_id))

    def _find_needs(self, doubtful: Sequence[str]) -> None:
        """Find out which earlier tests each doubtful test needs.

        Each runs on the original prompt: first alone, then after the earlier tests of its file, then in the whole
        suite.
        """
        reference, unexplained = self.reference, []
        for eval_id in doubtful:
            if self._agrees(self.run_original(self.companions.with_needs([eval_id]))[eval_id]):
                reference.experiments_left[eval_id] = 0
            else:
                unexplained.append(eval_id)
        if not unexplained:
            return
        neighbours = {
            eval_id: [earlier for earlier in reference.before(eval_id) if file_of(earlier) == file_of(eval_id)]
            for eval_id in unexplained
        }
        wanted = [test for eval_id in unexplained for test in (*neighbours[eval_id], eval_id)]
        found = self.run_original(self.companions.with_needs(wanted))
        for eval_id in unexplained:
            reference.experiments_left[eval_id] -= 1
            if self._agrees(found[eval_id]):
                self.companions.add(eval_id, neighbours.pop(eval_id))
        found = self.run_finding_sharing(reference.tests) if neighbours else {}
        for eval_id in neighbours:
            if self._agrees(found[eval_id]):
                self.companions.add(eval_id, reference.before(eval_id))
        # If the whole suite now gives another result, its first run met bad luck or an outage, so the new result
        # replaces it.
        for eval_id in (eval_id for eval_id in found if eval_id != SESSION and not is_broken(found[eval_id])):
            if eval_id in neighbours or eval_id in reference.broken:
                reference.results[eval_id] = found[eval_id]
                reference.broken.discard(eval_id)

    def _with_session_verdict(self, eval_ids: Sequence[str], found: Results) -> Results:
        """When the suite fails only at its end, as on a pass rate, find the tests that caused it and fail those."""
        tests = self.reference.tests
        if not found.keys() >= set(tests):
            # A gate on a pass rate means something only over all the tests.
            found = self.run(tests)
        suspects = [test for test in tests if found[test].status == "pass"]
        gated = self.companions.gated
        suspects = suspects if gated.isdisjoint(eval_ids) else [suspect for suspect in suspects if suspect in gated]
        asked = [suspect for suspect in suspects if suspect in eval_ids]
        if not (_has_failed(found) and asked):
            return found
        said = found[SESSION].detail
        if broken := next((found[test] for test in tests if is_broken(found[test])), None):
            fault = Fault("session-error", f"the suite failed at its end, after a test broke: {broken.detail}")
            return {**found, **{eval_id: Outcome.lost(eval_id, fault) for eval_id in asked}}
        blamed = [eval_id for eval_id in asked if len(suspects) > 1 and self._fails_the_session(eval_id)]
        others = [suspect for suspect in suspects if suspect not in asked][:_MOST_OTHER_SUSPECTS]
        is_explained = blamed or any(found[test].status == "fail" and not self._agrees(found[test]) for test in tests)
        if not (is_explained or any(map(self._fails_the_session, others))):
            blamed = asked
        detail = f"the test passed, and the suite then failed: {said}"
        return {**found, **{eval_id: replace(found[eval_id], status="fail", detail=detail) for eval_id in blamed}}

    def _fails_the_session(self, eval_id: str) -> bool:
        """Whether this test makes the suite fail at its end.

        It runs alone if it can, since a companion may be to blame.
        """
        found = self.run([eval_id])
        if found[eval_id].status != "pass":
            found = self.run(self.companions.with_needs([eval_id]))
        return _has_failed(found)


def notices_of(companions: Companions, reference: OriginalResults) -> tuple[Notice, ...]:
    notices = []
    if companions.gated or companions.has_needs:
        message = (
            "Some tests share state, or are judged together when the suite ends, so they were run together. "
            "That takes more runs. To save them, make each test stand alone."
        )
        notices.append(Notice(code="tests-run-together", message=message))
    if _has_failed(reference.results):
        message = (
            "The suite fails at its end on the original prompt, so only the results of single tests count. "
            "Mend that failure to have it count too: "
            f"{reference.results[SESSION].detail}"
        )
        notices.append(Notice(code="suite-verdict-unused", message=message))
    return tuple(notices)


def _has_failed(found: Results) -> bool:
    return SESSION in found and found[SESSION].status == "fail"
