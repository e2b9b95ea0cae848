"""Check that a mutant's edit arrived in the application's requests, and say why it may not have."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from causeval.errors import Fault
from causeval.model.prompt import PromptFile, PromptTexts
from causeval.relay.calls import Call
from causeval.relay.project_use import ProjectUse, loaded_files
from causeval.suites.watching.rule_texts import ChangedPassage, RuleTexts, RuleWords

STILL_SENT = "rule-still-sent"
NO_CALL = Fault(
    "no-model-call",
    "the test called a model in the first pass, and now called none. The likely cause is a cache of answers: "
    "turn it off for the run. A test that checks the prompt's wording before it asks can also stop that early",
)


class _Shape(NamedTuple):
    """The rules that a sent text holds. Unlike the text itself, this does not vary with inputs, dates or documents."""

    kind: str
    copies: frozenset[tuple[RuleWords, int]]

    @property
    def counts(self) -> Counter[RuleWords]:
        return Counter(dict(self.copies))


class Arrival:
    """Checks whether one mutant's edit shows in the requests."""

    def __init__(self, rules: RuleTexts, mutant: PromptTexts) -> None:
        self._rules = rules
        self._changes = [change for change in rules.changes_in(mutant) if change.before - change.after]

    def stale_file(self, calls: Sequence[Call], usual: Sequence[Call]) -> PromptFile | None:
        """A file whose edit is missing from these calls, if any.

        `usual` holds the test's calls on the original prompt.
        """
        if not self._changes:
            return None
        now = self._shapes(calls)
        before = self._shapes(usual) or now
        for change in self._changes:
            carriers = {shape for shape in before if self._must_change(shape, change)}
            # Another agent may say the same, from a file that is not edited. So one changed request is enough.
            is_edited = any(
                new.kind == old.kind and new.counts < old.counts for old in carriers for new in now - before
            )
            if carriers and carriers <= now and not is_edited:
                return change.file
        return None

    def _shapes(self, calls: Iterable[Call]) -> set[_Shape]:
        texts = (text for call in calls for text in call.sent.texts)
        return {_Shape(text.kind, frozenset(self._rules.copies_in(text.text).items())) for text in texts}

    def _must_change(self, shape: _Shape, change: ChangedPassage) -> bool:
        """Whether the text holds more copies of a removed sentence than the mutant could have given it."""
        sent = shape.counts
        lost = (change.before - change.after).keys() & sent.keys()
        # A user or a document may quote a rule.
        is_quotation = shape.kind in ("user", "assistant", "tool-result") and _fit(sent, change.before)[1] <= 0.5
        if not lost or is_quotation:
            return False
        edited = {id(other.passage): other.after for other in self._changes}
        left: Counter[RuleWords] = Counter()
        for passage in (passage for file in self._rules.files for passage in file.passages):
            copies = self._rules.copies_in(passage.text)
            if _fit(sent, copies) >= _fit(sent, change.before):
                left += edited.get(id(passage), copies)
        return any(sent[wording] > left[wording] for wording in lost)


def _fit(sent: Counter[RuleWords], passage: Counter[RuleWords]) -> tuple[int, float]:
    """How likely a passage is to be the source of a sent text: the number and the share of its rules that were sent."""
    shared = len(sent.keys() & passage.keys())
    return shared, shared / max(len(passage), 1)


def still_sent(file: PromptFile, root: Path, uses: Sequence[ProjectUse]) -> Fault:
    path = (root / file.path).resolve()
    if any(use.outside_copy and Path(use.name).resolve() == path for use in uses):
        cause = f"The suite read your own {file.path} by its absolute path. Find it from the code's own folder"
    elif any(use.kind == "hook" for use in uses) and path not in {loaded.resolve() for loaded in loaded_files(uses)}:
        cause = (
            f"The suite did not load {file.path}, so it likely uses an installed copy, a build folder or a server that "
            "was already running. Install with `pip install -e`, or build and start the server in the suite's command"
        )
    else:
        cause = (
            "Likely causes: a cache of prompts, a build folder, an installed copy, a server that was already running, "
            "or a second place that states the rule"
        )
    return Fault(STILL_SENT, f"the mutant's requests still held the rule. {cause}. --sent N edits the requests instead")
