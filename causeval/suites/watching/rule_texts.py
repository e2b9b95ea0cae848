"""Find a prompt's rules in the requests that an application built from it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from causeval.model.placeholders import POSSIBLE
from causeval.model.prompt import Passage, PromptFile, PromptTexts
from causeval.model.rules import Rule, normalise
from causeval.prompts.loading import changed_passages
from causeval.prompts.words import decode
from causeval.relay.calls import Call
from causeval.text import words_of

RuleWords = tuple[str, ...]
"""The pieces of a rule's text between its placeholders. Rules with the same words have equal values."""

# A tag may be a placeholder too.
_PLACEHOLDER = re.compile(rf"{POSSIBLE.pattern}|<[^<>]*>|\[\[.*?\]\]|__\w+__")
# SDKs take "title: The text." out of a docstring, and send the text as the parameter's description.
_PARAMETER = re.compile(r"^(?::param )?[a-z_]\w*(?: \([^()]*\))?:(?= \S+ \S)| [a-z_]\w*:$")


@dataclass(frozen=True)
class ChangedPassage:
    file: PromptFile
    passage: Passage
    before: Counter[RuleWords]
    after: Counter[RuleWords]


class RuleTexts:
    """Finds rules in a text. Only words count, so wrapping, escaping and markup make no difference."""

    def __init__(self, rules: Sequence[Rule], files: Sequence[PromptFile]) -> None:
        self.files = files
        self._rules = [(rule, wording) for rule in rules if (wording := _wording_of(rule))]
        self._wordings = {wording for _, wording in self._rules}
        self._known: dict[str, Counter[RuleWords]] = {}
        self.findable = self.held_by(passage.text for file in files for passage in file.passages)
        """The ids of the rules that can be recognised in a request. A rule that is all placeholders cannot."""

    def copies_in(self, text: str) -> Counter[RuleWords]:
        if text not in self._known:
            self._known[text] = self._count(text)
        return self._known[text]

    def held_by(self, texts: Iterable[str]) -> frozenset[str]:
        held = {wording for text in texts for wording in self.copies_in(text)}
        return frozenset(rule.id for rule, wording in self._rules if wording in held)

    def sent_in(self, calls: Iterable[Call]) -> frozenset[str]:
        return self.held_by(text.text for call in calls for text in call.sent.texts)

    def changes_in(self, mutant: PromptTexts) -> Iterator[ChangedPassage]:
        for file in self.files:
            for passage, edited in changed_passages(file, mutant.get(file.name, file.text)):
                yield ChangedPassage(file, passage, self.copies_in(passage.text), self._count(edited))

    def missing_from(self, mutant: PromptTexts) -> frozenset[str]:
        lost = {(change.file.path, key) for change in self.changes_in(mutant) for key in change.before - change.after}
        return frozenset(
            rule.id
            for rule, wording in self._rules
            if any((source.file, wording) in lost for source in (rule.source, *rule.repeats))
        )

    def _count(self, text: str) -> Counter[RuleWords]:
        words = _words(text)
        return +Counter({wording: _copies(words, wording) for wording in self._wordings})


def _wording_of(rule: Rule) -> RuleWords:
    """Split a rule at its placeholders. A value may touch the next word, so then pieces need not match whole words."""
    pieces = [_words(piece) for piece in _PLACEHOLDER.split(_PARAMETER.sub("", rule.quote))]
    return tuple(piece.strip() if len(pieces) > 1 else piece for piece in pieces if piece.strip())


def _copies(words: str, wording: RuleWords) -> int:
    copies = position = 0
    while True:
        for piece in wording:
            position = words.find(piece, position)
            if position < 0:
                return copies
            position += len(piece.rstrip())
        copies += 1


def _words(text: str) -> str:
    return f" {' '.join(words_of(normalise(decode(text))))} "
