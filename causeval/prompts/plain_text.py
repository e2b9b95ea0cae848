"""Prompts that are written in their file just as they are sent: text, Markdown, templates and Prompty."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from causeval.model.prompt import CHARACTER, SKILL_FILE, Passage, PromptFile, Span
from causeval.prompts import signs
from causeval.prompts.includes import AGENT_FILES
from causeval.prompts.reader import Reader

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n.*?^---[ \t]*(?:\r?\n|\Z)", re.DOTALL | re.MULTILINE)
_PROMPT_FOLDER = re.compile(r"(?:^|[/_-])(?:prompts?|prompt[_-]templates|instructions|personas)(?:/|$)")
_DOCUMENTATION = re.compile(r"(?:^|/)(?:docs?|documentation|blog|website|guides?|tutorials?)(?:/|$)")
_ROLE_MARKER = re.compile(
    r"^[ \t]*(?:#[ \t]*)?(system|developer|user|assistant)(?:\[[^\]\n]*\])?[ \t]*:[ \t]*(?:\r?\n|\Z)",
    re.IGNORECASE | re.MULTILINE,
)


class TextReader(Reader):
    def may_hold_prompt(self, path: str, text: str) -> bool:
        file = PurePosixPath(path.lower())
        if file.name in (*AGENT_FILES, SKILL_FILE) or file.suffix in (".prompt", ".prompty"):
            return True
        if front_matter := _FRONT_MATTER.match(text):
            text = text[front_matter.end() :]
        if _PROMPT_FOLDER.search(str(file.parent)) and not _DOCUMENTATION.search(str(file.parent)):
            return signs.is_prose(text) or "{%" in text
        if _DOCUMENTATION.search(str(file.parent)) or ".html" in file.suffixes:
            return False
        if signs.is_system_key(stem := file.name.partition(".")[0]):
            return signs.is_prose(text)
        return signs.opens_as_prompt(text) or (signs.is_prompt_key(stem) and signs.instructs(text))

    def read(self, name: str, text: str) -> PromptFile:
        return PromptFile(name, text, (_verbatim("system", text, 0, len(text)),))


class PromptyReader(TextReader):
    def read(self, name: str, text: str) -> PromptFile:
        return PromptFile(name, text, tuple(_prompty_passages(text)))


def _verbatim(role: str, text: str, start: int, end: int) -> Passage:
    content = text[start:end]
    if "\r" not in content:
        return Passage(role, content, content, range(start, end), range(start + 1, end + 1), Span(start, end))
    return Passage.at(
        role, content, (character.span() for character in CHARACTER.finditer(text, start, end)), Span(start, end)
    )


def _prompty_passages(text: str) -> Iterator[Passage]:
    front_matter = _FRONT_MATTER.match(text)
    role, start = None, front_matter.end() if front_matter else 0
    for marker in _ROLE_MARKER.finditer(text, start):
        if role or text[start : marker.start()].strip():
            yield _verbatim(role or "system", text, start, marker.start())
        role, start = marker[1].lower(), marker.end()
    yield _verbatim(role or "system", text, start, len(text))
