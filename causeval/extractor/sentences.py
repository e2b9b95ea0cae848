"""Split a block of prose into sentences, and tell a hard-wrapped line from a finished one."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from causeval.extractor import cues
from causeval.extractor.markup import MASKS
from causeval.model.prompt import Span

_CLOSERS = r"""["'”’)\]*_」』）]*"""
_END = re.compile(rf"(?<![.!?])[.!?]+{_CLOSERS}(?=\s|$)|[。！？।]+{_CLOSERS}")
FINISHED = re.compile(rf"[.!?。！？।]{_CLOSERS}\s*$")
ENDS_IN_COLON = re.compile(r"[:：][*_]*\s*$")
_PROSE = re.compile(rf"[^{MASKS}]+")
_ENCLOSED = re.compile(
    r"""`[^`]{1,400}` | \{\{.{0,400}?\}\} | \{%.{0,400}?%\} | \([^()]{1,400}\) | \[[^\[\]]{1,400}\]
    | (?<!\w)"[^"]{1,600}" | “[^“”]{1,600}” | «[^«»]{1,600}» | 「[^「」]{1,400}」 | （[^（）]{1,400}）
    | (?<![\w'])'(?=\w)(?:[^']|(?<=\w)'(?=\w)){1,400}'(?!\w)""",
    re.VERBOSE | re.DOTALL,
)
_NEVER_LAST = re.compile(
    r"""(?:\b(?i:e\.g|i\.e|eg|ie|vs|cf|viz|approx|incl|excl|esp|resp|z\.\ ?b|bzw|ggf|p\.\ ?ej|т\.\ ?е|напр)
    |\b(?:Mr|Mrs|Ms|Dr|Prof|St|Sr|Sra|Mt|Fig|Ex)
    |(?:^|[:.;]\s+)\d{1,2}|[A-Z][a-z]+\ [A-Z](?<!Plan\ .)(?<!Option\ .)(?<!Tier\ .))$""",
    re.VERBOSE,
)
_SOMETIMES_LAST = re.compile(
    r"(?:\b(?i:etc|inc|ltd|co|corp|no|nr|min|max|dept|est|ext|tel|sec|art|al|jan|feb|aug|sept?|oct|nov|dec)"
    r"|\b\w\.\w|\.\.)$"
)
_NEXT_CHARACTER = re.compile(r"\s*[*_]*(.?)", re.DOTALL)
_UNFINISHED = re.compile(r"(?:[,，、(/&+]|\w-|\s[-–—])\s*$")
_OPENS_SENTENCE = re.compile(r"(?:You|Your|The|This|If|When|No|Never|Always|All|Each|Every|It|We|A|An)\b")
# Lines shorter than this were ended on purpose, unless their grammar says otherwise.
_WRAP_WIDTH = 55


def continues(line: str, following: str) -> bool:
    """Whether `following` carries on the block that `line` is in."""
    line, following = line.strip(), following.strip()
    if ENDS_IN_COLON.search(line):
        # A wrapped run of "key: value" pairs can break after any colon.
        return len(line) > _WRAP_WIDTH and line.count(":") > 2
    if _UNFINISHED.search(line) or line.count("(") > line.count(")"):
        return True
    if FINISHED.search(line):
        before_stop = line[-30:].rstrip(".")
        return line.count('"') % 2 == 1 or line.count("“") > line.count("”") or bool(_NEVER_LAST.search(before_stop))
    last_word = line.rpartition(" ")[2]
    is_long = len(line.encode()) > _WRAP_WIDTH
    next_plain = cues.plain(following[:200])
    if last_word in cues.FUNCTION_WORDS - {"it", "them", "you", "this", "that", "only", "all", "up", "out", "back"}:
        return True
    if re.match(r"[\w -]{1,30}:\s", next_plain):
        return False
    starts_command = cues.is_imperative(next_plain) or next_plain.lower().startswith(("never ", "always "))
    if next_plain[:1].islower():
        # In a prompt written all in lower case, a command still starts a new rule.
        return not (starts_command and line[:1].islower() and not is_long and not FINISHED.search(following))
    if starts_command or _OPENS_SENTENCE.match(next_plain):
        return False
    return is_long and (bool(_END.search(following)) or bool(_UNFINISHED.search(following)))


def split(text: str, block: Span, atoms: Sequence[Span]) -> Iterator[Span]:
    """The sentences of a block. `atoms` are sorted spans in which no sentence ends."""
    for piece in _PROSE.finditer(text, *block):
        enclosed = [Span(*found.span()) for found in _ENCLOSED.finditer(text, *piece.span())]
        nearby = atoms[bisect_left(atoms, (piece.start(),)) : bisect_left(atoms, (piece.end(),))]
        inside = {offset for span in (*enclosed, *nearby) for offset in range(span.start + 1, span.end)}
        start = piece.start()
        for end in _END.finditer(text, *piece.span()):
            if end.end() not in inside and _ends_sentence(text, start, end):
                yield from _trimmed(text, start, end.end())
                start = end.end()
        yield from _trimmed(text, start, piece.end())


def _ends_sentence(text: str, start: int, end: re.Match[str]) -> bool:
    if end[0][0] in "。！？।":
        return True
    before = text[max(start, end.start() - 30) : end.start()].lstrip() + end[0][:-1]
    following = _NEXT_CHARACTER.match(text, end.end())[1]  # type: ignore[index]
    if end[0] == "." and _NEVER_LAST.search(before):
        return False
    if end[0] != "." or _SOMETIMES_LAST.search(before):
        return not (following.islower() or following.isdigit() or following in "(-–—")
    return True


def _trimmed(text: str, start: int, end: int) -> Iterator[Span]:
    """Leave out white space, and any emphasis mark whose partner is in another sentence."""
    sentence = text[start:end]
    start += len(sentence) - len(sentence.lstrip(" \t\n>\xa0\u3000"))
    sentence = text[start:end].rstrip()
    for mark in ("**", "__", "*", "_"):
        if sentence.count(mark) % 2 and sentence.startswith(mark):
            start, sentence = start + len(mark), sentence[len(mark) :]
        elif sentence.count(mark) % 2 and sentence.endswith(mark) and FINISHED.search(sentence):
            sentence = sentence[: -len(mark)]
    if any(character.isalnum() for character in sentence):
        yield Span(start, start + len(sentence))
