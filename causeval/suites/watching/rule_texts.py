"""Find a prompt's rules in the requests that an application built from it."""

import html
import re
from collections.abc import Collection, Iterable, Sequence

from causeval.model.prompt import PromptTexts
from causeval.model.rules import Rule, normalise
from causeval.prompts.loading import parse_prompt
from causeval.relay.calls import Call

# A template's placeholder or tag, which the application fills in.
_HOLE = re.compile(
    r"\{\{.*?\}\}|\{%.*?%\}|\$?\{[^{}]*\}|\$\w+|%(?:\(\w+\))?[sdrfv]|<[^<>]*>|\[\[.*?\]\]|\[[A-Z_ ]+\]|__\w+__"
)
# A prompt may travel inside JSON text.
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")
# Chinese and Japanese have no spaces, so each of their characters is a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")


class RuleTexts:
    """Only words count, so wrapping, escaping and markup make no difference."""

    def __init__(self, rules: Sequence[Rule], original: PromptTexts, first_calls: Iterable[Call] = ()) -> None:
        pieces = {rule.id: _pieces_of(rule) for rule in rules}
        self._pieces = {rule_id: each for rule_id, each in pieces.items() if each}
        self._known: dict[str, frozenset[str]] = {}
        self.findable = frozenset(self._pieces)
        """A rule that is all placeholders cannot be recognised."""
        self.findable = self._in_prompt(original)
        self._in_system_texts = self.held_by(text.text for call in first_calls for text in call.sent.of_kind("system"))

    def held_by(self, texts: Iterable[str]) -> frozenset[str]:
        found: set[str] = set()
        for text in texts:
            if text not in self._known:
                self._known[text] = self._find(text)
            found |= self._known[text]
        return frozenset(found)

    def sent_in(self, calls: Iterable[Call]) -> frozenset[str]:
        return self.held_by(text.text for call in calls for text in call.sent.texts)

    def instructing(self, call: Call) -> frozenset[str]:
        """The rules that a request gives as its prompt.

        In a user's message, one rule alone is just a quotation, and so is a rule whose usual place is a system text.
        """
        found = self.held_by(text.text for text in call.sent.of_kind("system", "tool-description"))
        in_user_text = self.held_by(text.text for text in call.sent.of_kind("user")) - self._in_system_texts
        return found | in_user_text if len(in_user_text) > 1 else found

    def missing_from(self, prompts: PromptTexts) -> frozenset[str]:
        return self.findable - self._in_prompt(prompts)

    def _in_prompt(self, prompts: PromptTexts) -> frozenset[str]:
        passages = (each for name, text in prompts.items() for each in parse_prompt(name, text).passages)
        return frozenset().union(*(self._find(passage.text) for passage in passages))

    def _find(self, text: str) -> frozenset[str]:
        words = _words(text)
        return frozenset(rule_id for rule_id in self.findable if _holds(words, self._pieces[rule_id]))


def _pieces_of(rule: Rule) -> list[str]:
    """A placeholder may be filled in right next to a word, so then a piece need not end where a word does."""
    pieces = [_words(each) for each in _HOLE.split(rule.quote)]
    return [each.strip() if len(pieces) > 1 else each for each in pieces if each.strip()]


def _holds(words: str, pieces: Collection[str]) -> bool:
    place = 0
    for piece in pieces:
        place = words.find(piece, place)
        if place < 0:
            return False
        place += len(piece)
    return True


def _words(text: str) -> str:
    text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", html.unescape(text))
    return f" {' '.join(_WORD.findall(normalise(text)))} "
