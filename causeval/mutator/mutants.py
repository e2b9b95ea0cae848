"""Make mutants of one set of prompt files."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from causeval.model.mutant import Mutant
from causeval.model.prompt import PromptFile
from causeval.model.rules import Occurrence
from causeval.mutator.boundary import boundary_edit
from causeval.mutator.removal import removal_spans
from causeval.mutator.rewrite import Edit, rewrite

_CONTEXT_LINES = 2


class Mutator:
    """Its methods raise Refusal when the change cannot be made cleanly."""

    def __init__(self, files: Sequence[PromptFile], occurrences: Mapping[str, Sequence[Occurrence]]) -> None:
        self._files = {file.name: file for file in files}
        self._occurrences = occurrences
        self.original = {file.name: file.text for file in files}

    def remove(self, *rule_ids: str) -> Mutant:
        return self._mutate(rule_ids, lambda text, places: [(span, "") for span in removal_spans(text, places)])

    def shift_boundary(self, rule_id: str) -> Mutant:
        return self._mutate([rule_id], lambda text, places: [boundary_edit(text, each.quote) for each in places])

    def _mutate(self, rule_ids: Sequence[str], edit: Callable[[str, list[Occurrence]], list[Edit]]) -> Mutant:
        places: defaultdict[str, defaultdict[int, list[Occurrence]]] = defaultdict(lambda: defaultdict(list))
        for rule_id in rule_ids:
            for occurrence in self._occurrences[rule_id]:
                places[occurrence.file][occurrence.passage].append(occurrence)
        texts = dict(self.original)
        for name, by_passage in places.items():
            file = self._files[name]
            edits = {index: edit(file.passages[index].text, found) for index, found in by_passage.items()}
            texts[name] = rewrite(file, edits)
        return Mutant(texts, "".join(unified_diff(name, self.original[name], texts[name]) for name in places))


def unified_diff(name: str, before: str, after: str) -> str:
    old, new = (text.removeprefix("\ufeff").replace("\r\n", "\n").split("\n") for text in (before, after))
    if old[-1] == new[-1] == "":
        del old[-1], new[-1]
    # difflib is slow on a long prompt, so it sees only the lines around the change.
    skip = max(_common_length(old, new) - _CONTEXT_LINES, 0)
    tail = max(_common_length(old[skip:][::-1], new[skip:][::-1]) - 2 * _CONTEXT_LINES, 0)
    old, new = old[skip : len(old) - tail], new[skip : len(new) - tail]
    lines = [f"--- a/{name}", f"+++ b/{name}"]
    for hunk in difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(_CONTEXT_LINES):
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = hunk[0], hunk[-1]
        lines.append(f"@@ -{_range(old_start + skip, old_end + skip)} +{_range(new_start + skip, new_end + skip)} @@")
        for operation, old_from, old_to, new_from, new_to in hunk:
            lines += [(" " if operation == "equal" else "-") + line for line in old[old_from:old_to]]
            lines += ["+" + line for line in new[new_from:new_to] if operation != "equal"]
    return "\n".join(lines) + "\n"


def _common_length(old: Sequence[str], new: Sequence[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (first, second) in pairs if first != second), min(len(old), len(new)))


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"
