"""Make mutants of one set of prompt files."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from causeval.model.edits import Edit, EditedTexts
from causeval.model.mutant import Mutant, Refusal
from causeval.model.prompt import PromptFile, Span
from causeval.model.rules import Occurrence
from causeval.mutator.diffs import Differ
from causeval.mutator.markup import check_markup
from causeval.mutator.removal import removal_edits
from causeval.mutator.target import Editor, Target
from causeval.mutator.variables import Variables
from causeval.prompts.loading import reader_for

_SPACE_BETWEEN_WORDS = re.compile(r"(?<=\S) (?=\S)")


class Mutator:
    """Makes mutants. Its methods raise Refusal when the change cannot be made cleanly."""

    def __init__(self, files: Sequence[PromptFile], occurrences: Mapping[str, Sequence[Occurrence]]) -> None:
        self._files = {file.name: file for file in files}
        self._differs = {file.name: Differ(file) for file in files}
        self._variables = {file.name: Variables(file) for file in files}
        self._occurrences = occurrences
        self.original = {file.name: file.text for file in files}

    def change(self, rule_id: str, *editors: Editor) -> Mutant:
        """Change a rule with the first editor that does not raise Refusal."""
        for editor in editors[:-1]:
            with suppress(Refusal):
                return self.apply(([rule_id], editor))
        return self.apply(([rule_id], editors[-1]))

    def remove(self, *rule_ids: str) -> Mutant:
        return self.apply((rule_ids, removal_edits))

    def double_spaces(self, *rule_ids: str) -> Mutant:
        return self.apply((rule_ids, _doubled_spaces))

    def apply(self, *changes: tuple[Sequence[str], Editor]) -> Mutant:
        """Make one mutant from several changes. Each change is some rule ids and the editor to apply to those rules."""
        edits: defaultdict[str, defaultdict[int, list[Edit]]] = defaultdict(lambda: defaultdict(list))
        for rule_ids, editor in changes:
            for (name, index), places in self._places_of(rule_ids).items():
                target = Target(self._files[name].passages[index].text, places, self._variables[name])
                edits[name][index] = _joined(edits[name][index], editor(target))
        placed = {name: self._file_edits(name, edits[name]) for name in self._files if name in edits}
        return Mutant(
            EditedTexts(self.original, placed),
            partial(self._diff, placed),
            lambda number, rule_id: self.apply(*changes, ([rule_id], partial(_remark, number))),
        )

    def _places_of(self, rule_ids: Sequence[str]) -> dict[tuple[str, int], list[Occurrence]]:
        """The occurrences of the rules, by file name and passage index."""
        places = defaultdict(list)
        for rule_id in rule_ids:
            for occurrence in self._occurrences[rule_id]:
                places[occurrence.file, occurrence.passage].append(occurrence)
        return places

    def _file_edits(self, name: str, by_passage: dict[int, list[Edit]]) -> list[Edit]:
        file = self._files[name]
        for index, edits in by_passage.items():
            check_markup(file.passages[index].text, edits)
        if placed := reader_for(name).file_edits(file, by_passage):
            return placed
        raise Refusal(f"the change cannot be made without breaking the structure of {name}")

    def _diff(self, placed: Mapping[str, list[Edit]]) -> str:
        return "".join(self._differs[name].diff(edits) for name, edits in placed.items())


def _joined(first: list[Edit], second: list[Edit]) -> list[Edit]:
    if any(one.start < other.end and other.start < one.end for one, _ in first for other, _ in second):
        raise Refusal("two changes fall on the same text")
    return sorted(first + second) if first else second


def _remark(number: int, target: Target) -> list[Edit]:
    end = target.places[0].quote.end
    return [(Span(end - 1, end), f"{target.text[end - 1]} (Note {number}.)")]


def _doubled_spaces(target: Target) -> list[Edit]:
    spaces = (space for place in target.places for space in _SPACE_BETWEEN_WORDS.finditer(target.text, *place.quote))
    return [(Span(*space.span()), "  ") for space in spaces]
