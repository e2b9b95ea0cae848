"""Find in a project's files the rules that the lock holds and a scan does not show.

Such a rule is written in a language that causeval has no reader for, or only a watched run saw that it is sent.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import cache
from os.path import relpath
from pathlib import Path

from causeval.changes.lock.snapshot import as_rule
from causeval.changes.matching import match_rules
from causeval.files import line_of
from causeval.model.lock import LockedRule
from causeval.model.prompt import split_name
from causeval.model.rules import Rule, Source
from causeval.prompts.discovery import files_to_search

# What may come between two words of a rule in source: punctuation, line ends, and the quotes that join strings.
_BETWEEN_WORDS = r"(?:\\[nrt]|[\W_])+"
_SENTENCE = re.compile(r"""\w(?:(?!\\n)[^\n"`.!?]|[.!?](?=\w))*[.!?]?""")
_REWORDING_LIKENESS = 0.7


def unscanned_rules(entries: Sequence[LockedRule], scanned: Sequence[Rule], root: Path) -> list[Rule]:
    """The lock's rules that are in the files but not among the `scanned` rules.

    Their ids continue from the scanned rules. A rule that was reworded comes with its present words.
    """
    by_key = {entry.key: entry for entry in entries}
    missing = match_rules(list(map(as_rule, by_key.values())), scanned).removed
    text_of = cache(lambda path: path.read_text(encoding="utf-8", errors="replace"))
    all_files = cache(lambda: list(files_to_search(root)))
    found = list(scanned)
    for is_exact in (True, False):
        for rule in list(missing):
            own = root / split_name(by_key[rule.id].file)[0]
            # An untrusted branch can write this path into its lock, so only files that a search would read are allowed.
            paths = [own] if own in all_files() else all_files() if " (" in by_key[rule.id].file else []
            places = (place for path in paths for place in _places(rule, relpath(path, root), text_of(path), is_exact))
            taken = {(other.source.file, other.source.line_start, other.quote) for other in found}
            if place := next(
                (place for place in places if (place.file, place.line_start, place.exact_quote) not in taken), None
            ):
                missing.remove(rule)
                key = rule.stable_key if is_exact else f"{rule.stable_key} reworded"
                update = {
                    "id": f"R{max((int(other.id[1:]) for other in found), default=0) + 1:02}",
                    "stable_key": key,
                    "source": place,
                }
                found.append(rule.model_copy(update=update))
    return found[len(scanned) :]


def _places(rule: Rule, name: str, text: str, is_exact: bool) -> Iterator[Source]:
    if is_exact:
        words = _BETWEEN_WORDS.join(map(re.escape, re.findall(r"[^\W_]+", rule.quote)))
        quotes = [(found.start(), rule.quote) for found in re.finditer(words, text)] if words else []
    else:
        sentences = {found[0].strip(): found.start() for found in _SENTENCE.finditer(text)}
        quotes = [
            (sentences[close], close) for close in get_close_matches(rule.quote, sentences, 1, _REWORDING_LIKENESS)
        ]
    for start, quote in quotes:
        line = line_of(text, start)
        yield Source(file=Path(name).as_posix(), line_start=line, line_end=line, exact_quote=quote)
