"""Which tests promptfoo can be told to run, and what it really runs when asked for them."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from causeval.process import LONGEST_FILTER
from causeval.suites.promptfoo.tests import Cases
from causeval.text import escaped

NO_EVAL = ""
"""Stands for the tests that run with the whole suite but are no evals."""


class Workload:
    def __init__(self, cases: Cases, prompts: int, has_scenarios: bool, has_turns: bool) -> None:
        """Each test runs once for each of the `prompts` that are sent. With `has_turns`, some go on from others."""
        self._cases = cases
        self._has_scenarios = has_scenarios
        self._has_turns = has_turns
        self._runs = Counter({case.id: max(1, case.runs) * prompts for case in cases.by_id.values()})
        self._runs[NO_EVAL] = cases.other_runs * prompts
        self._by_description: defaultdict[str | None, list[str]] = defaultdict(list)
        for case in cases.by_id.values():
            self._by_description[case.description].append(case.id)
        self._has_seen_all = False

    def pattern(self, eval_ids: Sequence[str]) -> str | None:
        """promptfoo selects by description, so this is None for a test without one."""
        descriptions = [self._cases.by_id[eval_id].description for eval_id in eval_ids]
        if not all(descriptions) or len(eval_ids) == len(self._cases.by_id) or self._has_scenarios:
            return None
        pattern = "|".join(escaped(description or "") for description in descriptions)
        return f"^(?:{pattern})$" if len(pattern) < LONGEST_FILTER else None

    def left_to_the_hook(self, eval_ids: Sequence[str]) -> list[str]:
        """The unwanted tests that our extension takes out, where no filter can. It knows them by their vars."""
        if self._has_scenarios or self._cases.unlisted or self.pattern(eval_ids):
            return []
        return [case.id for case in self._cases.by_id.values() if case.values and case.id not in eval_ids]

    def executes(self, eval_ids: Sequence[str]) -> list[str]:
        if self.pattern(eval_ids) is None:
            left_out = set(self.left_to_the_hook(eval_ids))
            return [eval_id for eval_id in self._runs.elements() if eval_id not in left_out]
        descriptions = dict.fromkeys(self._cases.by_id[eval_id].description for eval_id in eval_ids)
        return [
            eval_id
            for name in descriptions
            for eval_id in self._by_description[name]
            for _ in range(self._runs[eval_id])
        ]

    def most_calls(self, eval_id: str) -> int:
        return 1 if eval_id == NO_EVAL else 1 + self._cases.by_id[eval_id].grading_calls

    def is_unsized(self, eval_ids: Sequence[str]) -> bool:
        """Whether the call takes in tests that nobody has counted yet."""
        return bool(self._cases.unlisted) and not self._has_seen_all and self.pattern(eval_ids) is None

    def observe(self, eval_ids: Sequence[str], runs: Mapping[str, int]) -> None:
        """What promptfoo really ran corrects what the config let us foresee."""
        self._runs = self._runs | Counter(runs)
        self._has_seen_all |= self.pattern(eval_ids) is None

    def most_per_request(self) -> tuple[int, int]:
        """The most eval runs, and the most calls, that asking for one eval can add to a call."""
        if not self._cases.by_id:
            return 1, 1
        # Too many descriptions for one filter also take the whole suite, and then share its cost.
        lengths = [len(escaped(case.description or "")) + 1 for case in self._cases.by_id.values()]
        fewest = min(len(lengths), max(1, LONGEST_FILTER // max(lengths)))
        samples = [
            max(ids, key=lambda eval_id: self._runs[eval_id] * self.most_calls(eval_id))
            for ids in self._by_description.values()
        ]
        shared = [(list(self._runs.elements()), 1 if self._needs_whole_suite else fewest)]
        shared += [(self.executes([sample]), 1) for sample in samples if not self._needs_whole_suite]
        runs = max(math.ceil(len(ids) / sharers) for ids, sharers in shared)
        return runs, max(math.ceil(sum(map(self.most_calls, ids)) / sharers) for ids, sharers in shared)

    @property
    def note(self) -> str | None:
        if self._cases.unlisted:
            return "Tests that only promptfoo can list count as one here, so the run can take more. Set --max-calls."
        if self._needs_whole_suite and len(self._cases.by_id) > 1:
            return "With scenarios, conversations or a test with no description or vars, the whole suite may run."
        return None

    @property
    def _needs_whole_suite(self) -> bool:
        nameless = [self._cases.by_id[eval_id] for eval_id in self._by_description.get(None, ())]
        return self._has_scenarios or self._has_turns or not all(case.values for case in nameless)
