"""Split a block of prose into sentences, and tell a hard-wrapped line from a finished one."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from statistics import median_low

from causeval.extractor import cues
from causeval.extractor.markup import MASKS
from causeval.model.placeholders import TEMPLATE_TAG
from causeval.model.prompt import Span

_CLOSERS = r"""["'”’)\]*_」』）]*"""
_END = re.compile(rf"(?<![.!?])[.!?]+{_CLOSERS}(?=\s|$)|(?<=[a-z]{{2}})[.!?](?=[A-Z][a-z]+ )|[。！？।]+{_CLOSERS}")
FINISHED = re.compile(rf"[.!?。！？।]{_CLOSERS}\s*$")
ENDS_IN_COLON = re.compile(r"[:：][*_]*\s*$")
_PROSE = re.compile(rf"[^{MASKS}]+")
_ENCLOSED = re.compile(
    TEMPLATE_TAG
    + r""" | `[^`]{1,400}` | \([^()]{1,400}\) | \[[^\[\]]{1,400}\]
    | (?<!\w)"[^"]{1,600}" | “[^“”]{1,600}” | «[^«»]{1,600}» | 「[^「」]{1,400}」 | （[^（）]{1,400}）
    | (?<![\w'])'(?=\w)(?:[^']|(?<=\w)'(?=\w)){1,400}'(?!\w)""",
    re.VERBOSE | re.DOTALL,
)
_NEVER_LAST = re.compile(
    r"""(?:\b(?i:e\.g|i\.e|eg|ie|vs|cf|viz|approx|incl|excl|esp|resp|z\.\ ?b|bzw|ggf|p\.\ ?ej|т\.\ ?е|напр)
    |\b(?:Mr|Mrs|Ms|Dr|Prof|St|Sr|Sra|Mt|Fig|Ex)
    |(?:^|[:.;]\s+)\d{1,2})$""",
    re.VERBOSE,
)
_INITIAL = re.compile(r"[A-Z][a-z]+ [A-Z]$")
_SOMETIMES_LAST = re.compile(
    r"(?:\b(?i:etc|inc|ltd|co|corp|no|nr|min|max|dept|est|ext|tel|sec|art|al|jan|feb|aug|sept?|oct|nov|dec)"
    r"|\b\w\.\w|\.\.)$"
)
_NEXT_CHARACTER = re.compile(r"\s*[*_]*(.?)", re.DOTALL)
_UNFINISHED = re.compile(r"(?:[,，、(/&+]|\w-|\s[-–—])\s*$")
_OPENS_SENTENCE = re.compile(
    r"(?:You|Your|The|This|If|When|No|Never|Always|All|Each|Every|It|We|A|An|Do|Don't|Only|Please)\b(?!-)"
)
_OPENS_RULE = re.compile(r"(?:never|always|do not|don't)\b")
_CANNOT_END = frozenset("a an the your their its and or of than".split())
_SELDOM_ENDS = cues.FUNCTION_WORDS - {"it", "them", "you", "this", "that", "only", "all", "up", "out", "back"}
_WIDE_CHARACTER = re.compile(r"[\u3000-\u9fff\uac00-\ud7af\uff00-\uff60]")
# Lines shorter than this were ended on purpose, unless their grammar or their neighbours say otherwise.
_LONG_LINE = 55


def wrap_width(lines: Sequence[str]) -> int:
    """The usual length of the lines that plainly break a sentence; 0 if the text is not hard-wrapped."""
    lengths = [
        len(line.strip())
        for line, following in pairwise(lines)
        if line.rstrip()[-1:].isalpha() and following.lstrip()[:1].islower() and _END.search(following)
    ]
    return median_low(lengths) if lengths else 0


def continues(opening: str, line: str, below: Sequence[str], width: int) -> bool:
    """Whether the first of the lines `below` continues `line`, in a block whose first character is `opening`.

    In doubt the answer is no: if two rules were joined into one clause, an eval for one rule would cover both.
    """
    line, following = line.strip(), cues.plain(below[0][:200])
    fills_width = width > 0 and width - len(following.partition(" ")[0]) - 5 <= len(line) <= width + 15
    is_labelled = bool(re.match(r"[\w -]{1,30}:\s", following))
    if ENDS_IN_COLON.search(line):
        # A wrapped run of "key: value" pairs can break after any colon.
        is_run_of_pairs = len(line) > _LONG_LINE and line.count(":") > 2
        return is_run_of_pairs or (fills_width and below[0][0].islower() and not (is_labelled or opening.islower()))
    if FINISHED.search(line):
        before_stop = line[-30:].rstrip(".")
        return line.count('"') % 2 == 1 or line.count("“") > line.count("”") or bool(_NEVER_LAST.search(before_stop))
    last_word = line.rpartition(" ")[2]
    if last_word in _CANNOT_END:
        return True
    if opens_sentence(following):
        return False
    if _UNFINISHED.search(line) or line.count("(") > line.count(")"):
        return True
    stops_below = any(_END.search(line) or ENDS_IN_COLON.search(line) for line in below)
    is_long = len(line) + len(_WIDE_CHARACTER.findall(line)) > _LONG_LINE
    if last_word in _SELDOM_ENDS and (stops_below or is_long or not cues.has_verb(following)):
        return True
    if is_labelled and not (fills_width and following[0].islower() and opening.isupper()):
        return False
    if following[:1].islower() and not opening.islower():
        return True
    if following[:1].isupper() and not fills_width and cues.is_imperative(following):
        return False
    # Letter case does not decide here. Wrapped prose reaches a full stop, while a list with one rule on each line does
    # not.
    if not stops_below or _OPENS_RULE.match(following.lower()):
        return False
    if following[:1].islower():
        return is_long or fills_width or not cues.is_imperative(following)
    head = " ".join(following.split()[:3])
    return fills_width or (is_long and not cues.has_modal(head) and not cues.has_verb(head))


def opens_sentence(line: str) -> bool:
    """Whether the line starts with a capital that marks a new sentence, and not a name."""
    return bool(_OPENS_SENTENCE.match(line)) or (line[:1].isupper() and cues.is_imperative(line, strict=True))


def split(text: str, block: Span, unsplittable: Sequence[Span]) -> Iterator[Span]:
    """The sentences of a block. No sentence ends inside the `unsplittable` spans, which are sorted."""
    for piece in _PROSE.finditer(text, *block):
        first, last = (bisect_left(unsplittable, (offset,)) for offset in piece.span())
        nearby = unsplittable[first:last]
        enclosed = sorted([*nearby, *(Span(*found.span()) for found in _ENCLOSED.finditer(text, *piece.span()))])
        reach = [0, *accumulate((span.end for span in enclosed), max)]
        start = piece.start()
        for end in _END.finditer(text, *piece.span()):
            is_enclosed = end.end() < reach[bisect_left(enclosed, (end.end(),))]
            if not is_enclosed and _ends_sentence(text, start, end):
                yield from _trimmed(text, start, end.end())
                start = end.end()
        yield from _trimmed(text, start, piece.end())


def _ends_sentence(text: str, start: int, end: re.Match[str]) -> bool:
    if end[0][0] in "。！？।":
        return True
    before = text[max(start, end.start() - 30) : end.start()].lstrip() + end[0][:-1]
    following = _NEXT_CHARACTER.match(text, end.end())[1]  # type: ignore[index]
    rest = text[end.end() : end.end() + 60]
    if end[0] == "." and _NEVER_LAST.search(before):
        return False
    if (end[0] == "." and _INITIAL.search(before)) or rest[:1].isupper():
        # No sentence ends inside "John F. Kennedy" or "config.Load", but one does in "Vitamin C. Never" and
        # "kind.Never".
        return opens_sentence(rest.lstrip()) or bool(re.search(r"(?:Plan|Option|Tier) .$", before))
    if _OPENS_RULE.match(rest.lstrip()) and end[0] == ".":
        return True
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
