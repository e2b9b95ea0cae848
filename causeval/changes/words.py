"""Compare two wordings, word by word."""

import re
from difflib import SequenceMatcher
from itertools import pairwise

from causeval.model.changes import Words
from causeval.model.rules import normalise
from causeval.redact import redact

# Punctuation inside a word stays there: $1,200.50, don't, e-mail. Chinese and Japanese are split into characters.
_LETTERS = r"[^\s\u3000-\u9fff\uff00-\uffef.,;:!?()\"]+"
_WORD = re.compile(rf"(?:{_LETTERS}(?:[.,:]{_LETTERS})*|\S)\s*")
_DENIES = re.compile(r"never|not|no|cannot|avoid|\w+n't")
_OPPOSITES = [
    (set(one.split()), set(other.split()))
    for one, other in (
        ("above over more longer", "below under less fewer shorter"),
        ("before", "after"),
        ("allow accept approve allowed permitted", "refuse reject deny decline forbid forbidden prohibited"),
        ("include", "exclude omit"),
        ("reveal show", "hide conceal withhold"),
    )
]


def plain_words(text: str) -> list[str]:
    return [word.strip() for word in _WORD.findall(normalise(text)) if re.search(r"\w", word)]


def compare_words(before: str, after: str) -> list[Words]:
    # Redact first: a secret that is separated from "password:" is no longer recognised.
    old, new = _WORD.findall(redact(before)), _WORD.findall(redact(after))
    old_keys, new_keys = ([normalise(word) or word.strip() for word in words] for words in (old, new))
    stretches: list[Words] = []
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old_keys, new_keys).get_opcodes():
        if tag in ("replace", "delete"):
            lost_space = stretches and old[old_start - 1].endswith(" ") and not stretches[-1].text.endswith(" ")
            stretches.append(Words(kind="removed", text=(" " if lost_space else "") + "".join(old[old_start:old_end])))
        if tag != "delete":
            stretches.append(Words(kind="kept" if tag == "equal" else "added", text="".join(new[new_start:new_end])))
    return stretches


def says_the_opposite(before: str, after: str) -> bool:
    """Whether the new wording forbids what the old one ordered, or the reverse. It reads English only."""
    old, new = ([word.replace("’", "'") for word in plain_words(text)] for text in (before, after))
    dropped, gained = set(old) - set(new), set(new) - set(old)
    swaps = sum(
        bool((dropped & one and gained & other) or (dropped & other and gained & one)) for one, other in _OPPOSITES
    )
    old_denials, new_denials = (sum(bool(_DENIES.fullmatch(word)) for word in words) for words in (old, new))
    # "Never share it" may become "Keep it secret", so a negation counts only if the word that it negates has stayed.
    denier, other = (old, new) if old_denials > new_denials else (new, old)
    denied = [word for previous, word in pairwise(denier) if _DENIES.fullmatch(previous)]
    if (old_denials - new_denials) % 2 == 0:
        return swaps == 1
    # "Only if A" and "never unless A" say the same, and so do "under 50" and "not over 50".
    is_restated = swaps or not (dropped | gained).isdisjoint({"only", "unless", "without", "until", "except"})
    return not is_restated and all(word in other for word in denied)
