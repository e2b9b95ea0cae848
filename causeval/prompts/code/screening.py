"""Quick checks of a source file's text, since parsing every file of a large repository would take too long."""

import re
from collections.abc import Iterator

from causeval.prompts import signs

_KEYS = ("prompt", "instruction", "system", "sys_", "preamble", "backstory", "persona", "expected_output", "goal")
_ROLES = ('"user"', "'user'", '"human"', "'human'", "usermessage", "humanmessage", '"developer"', "'developer'")
_OPENINGS = ("you are ", "you're ", "your task is", "your job is", "your role is", "act as a", "你是", "あなたは")
_BUILDS_TEXT = r"""\[\s*\{|"[^"]{0,8}"\.join|'[^']{0,8}'\.join|lambda\b|(?:async\s*)?\([^()]*\)\s*=>\s*(?!void|\w+<)"""
_GIVEN_A_VALUE = re.compile(
    r"""\w*["']?(?:\.\w+)?\s*(?::[\w\[\] |]{1,30}(?==))?(?:\+?=|[:,(])\s*(?:["']?(?:content|parts)["']?\s*[:=]\s*)?"""
    r"""(?:(?:[\w.]*[(\[{]\s*|\#.*\n\s*|\w+:\s*){0,6}?"""
    rf"""(?:(?P<long>{_BUILDS_TEXT}|[\w.]*`|[rf]{{0,2}}(?:"{{3}}|'{{3}}))|[rf]{{0,2}}["'])"""
    r"""|(?:await\s+|self\.|this\.)?(?P<name>[a-z_]\w*))"""
)
_DEFINED = re.compile(r"(?:def|function|const|let) \w*$|@[\w.]*$")
_ENOUGH_WORDS = re.compile(r"[^\n\"' ]* [^\n\" ]+ |\{|[^\x00-\x7f]")
_LOOKBEHIND = 40
# A longer module is searched only for a name that could be a prompt's.
_SHORT_MODULE = 10_000


def shows_sign_of_prompt(path: str, text: str) -> bool:
    lower = text.lower()
    if signs.is_prompt_path(path):
        return True
    for start in _offsets_of(lower, _OPENINGS):
        if signs.opens_as_prompt(text[start : start + 200]):
            return True
    for start in _offsets_of(lower, _KEYS):
        if _DEFINED.search(lower, max(start - _LOOKBEHIND, 0), start) and not lower.startswith("systems", start):
            return True
    values = (
        _GIVEN_A_VALUE.match(lower, start + (lower[start] in "\"'")) for start in _offsets_of(lower, _KEYS + _ROLES)
    )
    return any(value and _could_be_prose(value, lower) for value in values)


def _could_be_prose(value: re.Match[str], text: str) -> bool:
    if name := value["name"]:
        # A parameter that is only passed on cannot lead to a text, but a name that is assigned or imported can.
        return bool(
            re.search(rf"{name}\b(?:\s*(?::[\w\[\] |]+)? =\s*[\w.]*[(\[\"'`]|[^=\n(]*\bfrom [\"'])", text)
            or re.search(rf"import (?:[\w, ]*|[({{][\w,\s]*)\b{name}\b", text)
            or f"def {name}(" in text
            or f"function {name}(" in text
        )
    return bool(value["long"] or _ENOUGH_WORDS.match(text, value.end()))


def _offsets_of(text: str, words: tuple[str, ...]) -> Iterator[int]:
    # This is several times faster than one pattern for all the words.
    for word in words:
        start = text.find(word)
        while start >= 0:
            yield start
            start = text.find(word, start + 1)


def is_worth_following(name: str, text: str) -> bool:
    """Following every name would parse the whole program, so a large module is parsed only if it may hold a prompt."""
    head = name.partition(".")[0]
    if head != "default" and not re.search(rf"\b{re.escape(head)}\b|(?:import|export) \*", text):
        return False
    is_promising = any(part.isupper() or signs.is_prompt_key(part) for part in name.split("."))
    return len(text) < _SHORT_MODULE or is_promising or _is_assigned_text(head, text)


def _is_assigned_text(name: str, text: str) -> bool:
    return bool(re.search(rf"\b{re.escape(name)}\b[\w: ]*=\s*[\w.(]*\s*[\"'`]", text))
