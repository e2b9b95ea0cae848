"""Keep the id of a test whose title holds a time or a random value, and so changes from run to run."""

from collections.abc import Sequence
from os.path import commonprefix

from causeval.model.eval_ids import TITLE_SEPARATOR, name_of
from causeval.text import escaped


class ChangingTitles:
    def __init__(self) -> None:
        self._first: dict[str, Sequence[str]] = {}
        """By file, the ids in its first report. A report also lists the tests that a filter passed over."""
        self._steady_start: dict[str, str] = {}

    def ids_of(self, file: str, reported: Sequence[str]) -> Sequence[str]:
        """A new title takes the id of the one that has gone from its place in the file."""
        first = self._first[file] = self._first.get(file) or reported
        if len(first) != len(reported):
            return reported
        known, present, ids = set(first), set(reported), []
        for old, new in zip(first, reported, strict=True):
            has_changed = old not in present and new not in known
            if has_changed:
                start = commonprefix([self._steady_start.get(old, name_of(old)), name_of(new)])  # noqa: RUF071
                self._steady_start[old] = start[: start.rfind(" ") + 1]
            ids.append(old if has_changed else new)
        return ids

    def filter_for(self, eval_id: str) -> str:
        start = self._steady_start.get(eval_id)
        pattern = escaped(name_of(eval_id)) if start is None else f"{escaped(start)}.*"
        # The tools have joined a test's titles in both ways.
        return pattern.replace(TITLE_SEPARATOR, " (?:> )?")
