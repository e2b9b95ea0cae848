"""A prompt with a rule changed, and the seam through which the verifier gets one."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from causeval.errors import CausevalError
from causeval.model.prompt import PromptTexts
from causeval.model.rules import Rule

_CONTEXT_LINES = 2


class Refusal(CausevalError):
    """A mutation cannot be made cleanly. The rule is indeterminate, for the reason given."""


@dataclass(frozen=True)
class Mutant:
    original: PromptTexts
    texts: PromptTexts

    @property
    def diff(self) -> str:
        changed = [name for name, text in self.texts.items() if text != self.original[name]]
        return "".join(_unified_diff(name, self.original[name], self.texts[name]) for name in changed)


class Mutations(Protocol):
    """The methods that make one mutant raise Refusal when they cannot."""

    original: PromptTexts

    def mutate(self, rule: Rule) -> Mutant:
        """The mutation under test."""

    def remove(self, *rule_ids: str) -> Mutant: ...

    def edit_neutrally(self, number: int) -> Mutant:
        """A change that means nothing, different for each number."""

    def double_spaces(self, rule_id: str) -> Mutant: ...

    def invert(self, rules: Sequence[Rule]) -> dict[str, Mutant]:
        """By rule id, leaving out those that are refused."""


def _unified_diff(name: str, before: str, after: str) -> str:
    name, _, selector = name.partition("::")
    # The lines around a prompt inside another file are not the prompt's, and may hold secrets.
    context = 0 if selector else _CONTEXT_LINES
    if selector and name.lower().endswith(".json"):
        before, after = _within_string(before, after)
    old, new = (text.removeprefix("\ufeff").replace("\r\n", "\n").split("\n") for text in (before, after))
    if old[-1] == new[-1] == "":
        del old[-1], new[-1]
    # difflib is slow on a long prompt, so it sees only the lines around the change.
    skip = max(_common_length(old, new) - _CONTEXT_LINES, 0)
    tail = max(_common_length(old[skip:][::-1], new[skip:][::-1]) - 2 * _CONTEXT_LINES, 0)
    old, new = old[skip : len(old) - tail], new[skip : len(new) - tail]
    lines = [f"--- a/{name}", f"+++ b/{name}"]
    for hunk in difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(context):
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = hunk[0], hunk[-1]
        lines.append(f"@@ -{_range(old_start + skip, old_end + skip)} +{_range(new_start + skip, new_end + skip)} @@")
        for operation, old_from, old_to, new_from, new_to in hunk:
            lines += [(" " if operation == "equal" else "-") + line for line in old[old_from:old_to]]
            lines += ["+" + line for line in new[new_from:new_to] if operation != "equal"]
    return "\n".join(lines) + "\n"


def _within_string(before: str, after: str) -> tuple[str, str]:
    """JSON may be all on one line, so the change is cut out at the nearest quotes. It keeps its line number."""
    head = _common_length(before, after)
    tail = _common_length(before[head:][::-1], after[head:][::-1])
    start = before.rfind('"', 0, head) + 1
    closing = before.find('"', len(before) - tail)
    dropped = len(before) - closing if closing >= 0 else 0
    lines = "\n" * before.count("\n", 0, start)
    return lines + before[start : len(before) - dropped], lines + after[start : len(after) - dropped]


def _common_length(old: Sequence[str], new: Sequence[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (first, second) in pairs if first != second), min(len(old), len(new)))


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"
