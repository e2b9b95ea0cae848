"""Answer a request with the first pass's reply, where that cannot change a verdict. See docs/cost.md.

A remembered reply is one sample, and it comes from a test that passed. So it is never used to measure how steady a
test is, nor in place of a call whose outcome could differ between the two arms of a trial.
"""

import json
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import takewhile

from causeval.model.prompt import PromptTexts
from causeval.model.runner import Recall
from causeval.prompts.loading import changed_passages
from causeval.prompts.sent.other_callers import OtherCallers
from causeval.relay.calls import Call, RecordedResponse
from causeval.suites.watching.activity import FirstPass
from causeval.suites.watching.rule_texts import RuleTexts
from causeval.text import words_of


class Memory:
    """The old replies that one run may reuse. Each is used once, so a deliberate repeat still goes to the model."""

    def __init__(
        self, first: FirstPass, rules: RuleTexts, others: OtherCallers, prompts: PromptTexts, recall: Recall
    ) -> None:
        self._first, self._rules, self._prompts, self._recall = first, rules, prompts, recall
        self._same: defaultdict[Hashable, list[Call]] = defaultdict(list)
        self._of_other_cases: defaultdict[Hashable, list[Call]] = defaultdict(list)
        self._prompt_words: set[str] = set()
        for calls in _calls_of_passing_tests(first) if recall != "none" else ():
            for call in filter(can_be_recalled, self._allowed(calls, others, recall)):
                self._same[self._key(call)].append(call)

    def add_other_cases(self, calls: Sequence[Call]) -> None:
        """Let the cases that the run did not ask for get their old replies, whatever the prompt says now."""
        for file in self._rules.files:
            edited = [text for _, text in changed_passages(file, self._prompts.get(file.name, file.text))]
            for text in (*(passage.text for passage in file.passages), *edited):
                self._prompt_words.update(words_of(text))
        given = {id(call) for call in calls}
        # A requested case must never get an old reply just because its request looks like another case's.
        wanted_live = {self._key_without_prompt(call) for call in self._first.calls if id(call) not in given}
        for call in filter(can_be_recalled, calls):
            if (key := self._key_without_prompt(call)) not in wanted_live:
                self._of_other_cases[key].append(call)

    def take(self, call: Call) -> RecordedResponse | None:
        alike = self._of_other_cases and self._of_other_cases.get(self._key_without_prompt(call))
        alike = alike or (self._same and self._same.get(self._key(call)))
        return alike.pop(0).response if alike else None

    def _allowed(self, calls: Sequence[Call], others: OtherCallers, recall: Recall) -> Sequence[Call]:
        earlier = earlier_calls(calls, self._rules)
        if recall == "grades":
            return [call for call in calls[len(earlier) :] if others.made(call.request)]
        if recall == "earlier":
            return earlier
        return calls

    def _key(self, call: Call) -> Hashable:
        body = json.dumps(call.sent.body, sort_keys=True)
        return call.caller.test, call.address, re.sub(" +", " ", body) if self._recall == "respaced" else body

    def _key_without_prompt(self, call: Call) -> Hashable:
        """A key without the prompt's words or the assistant's turns, which may hold the live cases' new answers."""
        texts = (
            tuple(word for word in words_of(text.text) if word not in self._prompt_words)
            if text.kind == "system" or self._rules.copies_in(text.text)
            else text.text
            for text in call.sent.texts
            if text.kind != "assistant"
        )
        return call.address, call.sent.model, tuple(filter(None, texts))


def earlier_calls(calls: Sequence[Call], rules: RuleTexts) -> list[Call]:
    """The test's calls that end before any rule is sent, and so are the same on every variant."""
    earlier = list(takewhile(lambda call: not rules.sent_in([call]), calls))
    # If no call holds a rule, an edit may reach any of them in a way that we cannot follow.
    return earlier if len(earlier) < len(calls) else []


def _calls_of_passing_tests(first: FirstPass) -> Iterator[Sequence[Call]]:
    """The calls of the tests that passed. A reply that made a test fail would make it fail every time."""
    passed = [eval_id for eval_id, outcome in first.outcomes.items() if outcome.status == "pass"]
    yield from (first.of(eval_id).calls for eval_id in passed)
    if len(passed) == len(first.outcomes):
        yield first.unowned.calls


def can_be_recalled(call: Call) -> bool:
    """Whether the reply may be reused. Not in a conversation that the provider stores, which would miss this turn."""
    return bool(call.response and not call.fault and not call.sent.body.get("conversation"))
